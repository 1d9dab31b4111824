//! A killed recorder, a full disk and a damaged line cost little, and never go unmentioned.

use signal_trace_tests::{Lab, Signal, pause, until};

use crate::support::{Captures as _, DIRTY, DIRTY_VERDICT, SINK, burst, kill, sample};

fn survives_sigkill(capture: &str, options: &str) {
    let lab = Lab::open();
    let mut recorder = lab.start(&lab.record_line(&format!("-o {capture} {options}")));
    let draining = lab.start("server --drain forever");
    draining.signal(Signal::SIGTERM);
    let pid = lab.stop(DIRTY);
    pause("1s");
    kill(&mut recorder);

    let postmortem = lab.postmortem(capture);
    assert_eq!(postmortem.verdict(pid), DIRTY_VERDICT);
    assert_eq!(postmortem.verdict(draining.pid()), "running");
    assert_eq!(postmortem.endings(), ["cut"]);
    let replay = lab.attempt(&format!("replay {capture}"));
    assert!(replay.status.success() && replay.stderr.contains("killed"), "{replay:#?}");
}

#[test]
fn sigkill_costs_a_file_a_second_at_most() {
    survives_sigkill("c.jsonl", "");
}

#[test]
fn sigkill_costs_a_compressed_file_a_second_at_most() {
    survives_sigkill("c.jsonl.zst", "");
}

#[test]
fn sigkill_costs_a_folder_a_second_at_most() {
    survives_sigkill("folder", "--keep 1M");
}

fn survives_a_full_disk(capture: &str) {
    let lab = Lab::open();
    let record = lab.record_line(&format!("-o disk/{capture}"));
    let mount = "mkdir disk && mount -t tmpfs -o size=64k tmpfs disk";
    lab.write("job.sh", &format!("{mount} && {record}; status=$?; cp -r disk/* .; exit $status"));
    let mut recorder = lab.start("unshare --mount sh job.sh");
    let pid = lab.stop(DIRTY);
    let sink = lab.start(SINK);
    until("the disk to fill", || {
        burst(&sink, Signal::SIGUSR1);
        recorder.ended().is_some()
    });
    assert_eq!(recorder.wait().code(), Some(2));
    let said = recorder.output.text();
    let names_both = |line: &str| line.contains(capture) && line.contains("No space left");
    assert!(said.lines().any(names_both), "{said}");

    let postmortem = lab.postmortem(capture);
    assert_eq!(postmortem.verdict(pid), DIRTY_VERDICT);
    assert_eq!(postmortem.endings(), ["cut"]);
}

#[test]
fn a_full_disk_leaves_a_readable_file() {
    survives_a_full_disk("c.jsonl");
}

#[test]
fn a_full_disk_leaves_a_readable_compressed_file() {
    survives_a_full_disk("c.jsonl.zst");
}

#[test]
fn a_damaged_line_is_named_and_skipped() {
    let (lab, pids) = sample();
    lab.run("sed -i '2i {\"type\":\"sig' c.jsonl");
    let postmortem = lab.postmortem("c.jsonl");
    postmortem.assert_notice("c.jsonl: line 2 is damaged");
    assert_eq!(postmortem.pids(), pids);
    let replay = lab.attempt("replay c.jsonl");
    assert!(replay.status.success() && replay.stderr.contains("line 2"), "{replay:#?}");
    lab.attempt("report c.jsonl --fail-on error").refused("lost");
}

#[test]
fn a_damaged_exit_raises_no_false_overrun() {
    let lab = Lab::open();
    lab.record("-o c.jsonl --grace 2s", || {
        lab.stop("server");
        pause("2500ms");
    });
    lab.run("sed -i '/\"type\":\"exit\"/s/{/#/' c.jsonl");
    let postmortem = lab.postmortem("c.jsonl");
    postmortem.assert_notice("damaged");
    assert_eq!(postmortem.summary.errors, 0, "{postmortem:#?}");
}

#[test]
fn a_cut_copy_opens_with_a_notice() {
    let (lab, [pid, _]) = sample();
    lab.run("truncate -s -10 c.jsonl");
    let postmortem = lab.postmortem("c.jsonl");
    postmortem.assert_notice("cut short");
    assert_eq!(postmortem.verdict(pid), DIRTY_VERDICT);
    assert_eq!(postmortem.endings(), ["cut"]);
}

#[test]
fn a_wrong_time_raises_no_silent_overrun() {
    let (lab, [pid, _]) = sample();
    let an_hour_late = r#"if .type == "delivery" then .at += 3600000000 else . end"#;
    lab.write("copy", &lab.run(&format!("jq -c '{an_hour_late}' c.jsonl")));
    let postmortem = lab.postmortem("copy");
    let is_right = postmortem.verdict(pid) == DIRTY_VERDICT;
    assert!(is_right || !postmortem.notices.is_empty(), "{postmortem:#?}");
}
