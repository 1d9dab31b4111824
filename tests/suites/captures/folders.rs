//! Nothing in a folder is passed over in silence.

use signal_trace_tests::Lab;

use crate::{support::Captures as _, written::Written};

fn save(lab: &Lab, pid: i32, name: &str) {
    let time = format!("2027-01-02T10:{pid}:00Z");
    Written::new(&format!("a{pid}"), 0, &time).stop(1, pid).end(5).save(lab, name);
}

#[test]
fn a_capture_is_found_by_its_content() {
    let lab = Lab::open();
    lab.run("mkdir -p folder/old/older");
    let names = ["a.jsonl", "b.jsonl.zst", "c.zst", "renamed.bak", ".hidden", "old/older/d.zst"];
    for (pid, name) in (10..).zip(names) {
        save(&lab, pid, &format!("folder/{name}"));
    }
    save(&lab, 16, "elsewhere");
    lab.run("gzip folder/a.jsonl folder/b.jsonl.zst");
    lab.run("ln -s ../elsewhere folder/link");
    let postmortem = lab.postmortem("folder");
    assert_eq!(postmortem.pids(), [10, 11, 12, 13, 14, 15, 16]);
    assert_eq!(postmortem.notices, [""; 0]);
}

#[test]
fn what_is_not_read_is_named() {
    let lab = Lab::open();
    lab.run("mkdir folder");
    save(&lab, 10, "folder/good");
    save(&lab, 11, "folder/packed");
    let others = "xz packed; mkfifo fifo; ln -s . loop; ln -s self self; truncate -s 64G huge";
    lab.run(&format!("sh -ec 'cd folder; {others}'"));
    let postmortem = lab.postmortem("folder");
    assert_eq!(postmortem.pids(), [10]);
    for notice in [
        "packed.xz: this is an xz file",
        "fifo: it is not a regular file",
        "loop: it is a link to a folder",
        "self: Too many levels",
        "huge: line 1 is longer",
    ] {
        postmortem.assert_notice(notice);
    }
}

#[test]
fn a_crowd_of_other_files_is_counted_and_hides_no_broken_capture() {
    let lab = Lab::open();
    lab.run("mkdir folder");
    save(&lab, 10, "folder/good");
    for name in (0..25).map(|number| format!("{number}.log")).chain(["z.jsonl".into()]) {
        lab.write(&format!("folder/{name}"), "prose\n");
    }
    let postmortem = lab.postmortem("folder");
    postmortem.assert_notice("z.jsonl");
    postmortem.assert_notice("15 more files");
    assert_eq!(postmortem.notices.len(), 12);
}
