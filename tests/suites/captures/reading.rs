//! Captures that passed through other hands, and files that are none.

use std::fs;

use signal_trace_tests::Lab;

use crate::support::{Captures as _, sample};

/// Asserts that a capture reads the same, and with no notice, once `change` has made its new bytes.
#[track_caller]
fn assert_reads_the_same<B: AsRef<[u8]>>(change: impl FnOnce(&Lab, String) -> B) {
    let (lab, _) = sample();
    fs::write(lab.directory().join("copy"), change(&lab, lab.read("c.jsonl"))).expect("a copy");
    for command in ["replay --json", "report --format json"] {
        let copy = lab.attempt(&format!("{command} copy"));
        assert_eq!(copy.stderr, "");
        assert_eq!(copy.success(), lab.attempt(&format!("{command} c.jsonl")).success());
    }
}

#[test]
fn crlf() {
    assert_reads_the_same(|_, text| text.replace('\n', "\r\n"));
}

#[test]
fn a_byte_order_mark() {
    assert_reads_the_same(|_, text| format!("\u{feff}{text}"));
}

#[test]
fn utf16() {
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_reads_the_same(|_, text| {
            let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
            text.encode_utf16().flat_map(bytes).collect::<Vec<_>>()
        });
    }
}

#[test]
fn blank_lines() {
    assert_reads_the_same(|_, text| format!("\n{}", text.replace('\n', "\n\n \t\n")));
}

#[test]
fn no_last_newline() {
    assert_reads_the_same(|_, text| text.trim_end().to_owned());
}

#[test]
fn reordered_keys() {
    assert_reads_the_same(|lab, _| lab.run("jq --compact-output --sort-keys . c.jsonl"));
}

#[test]
fn keys_of_a_later_release() {
    assert_reads_the_same(|lab, _| lab.run("jq -c '.novel = {list: [1]}' c.jsonl"));
}

#[test]
fn a_file_given_twice_counts_once() {
    let (lab, pids) = sample();
    lab.run("zstd c.jsonl");
    assert_eq!(lab.postmortem("c.jsonl c.jsonl.zst ./c.jsonl").pids(), pids);
}

#[test]
fn of_two_copies_the_whole_one_is_read() {
    let (lab, pids) = sample();
    lab.run("sh -c 'zstd -19 c.jsonl && head -n -2 c.jsonl > early.jsonl'");
    let postmortem = lab.postmortem("early.jsonl c.jsonl.zst");
    assert_eq!(postmortem.endings(), ["asked"]);
    assert_eq!(postmortem.verdict(pids[1]), "drained");
}

#[test]
fn what_is_no_capture_is_named() {
    let (lab, _) = sample();
    lab.write("prose", "Dear all,\n");
    lab.write("other", "{\"level\":\"info\"}\n");
    lab.write("empty", "");
    lab.write("lines", &lab.run("signal-trace replay --json c.jsonl"));
    lab.write("document", &lab.run("signal-trace report --format json c.jsonl"));
    lab.write("pretty", &lab.run("jq . c.jsonl"));
    lab.write("headless", &lab.run("tail -n +2 c.jsonl"));
    lab.edit_header("c.jsonl", "future", "version", 2);
    lab.run("mkdir bare");
    for (file, cause) in [
        ("prose", "not a signal-trace capture"),
        ("other", "not a signal-trace capture"),
        ("server", "not a signal-trace capture"),
        ("empty", "is empty"),
        ("lines", "--json output"),
        ("pretty", "jq -c"),
        ("headless", "header line is missing"),
        ("future", "version 2"),
        ("bare", "holds no capture"),
        ("absent", "No such file"),
        ("document", "report"),
    ] {
        for command in ["replay --json", "report"] {
            let run = lab.attempt(&format!("{command} c.jsonl {file}"));
            run.refused(&format!("{file}: "));
            run.refused(cause);
            assert_eq!(run.stdout, "");
        }
    }
}

#[test]
fn gzip() {
    assert_reads_the_same(|lab, _| {
        lab.run("gzip --keep c.jsonl");
        fs::read(lab.directory().join("c.jsonl.gz")).expect("the gzip file")
    });
}

#[test]
fn an_archive_is_named() {
    let (lab, _) = sample();
    lab.run("zstd c.jsonl");
    for (pack, cause) in [
        ("tar -c c.jsonl", "a tar archive; unpack it first, with `tar -xf`"),
        ("tar -c c.jsonl.zst", "a tar archive"),
        ("tar -cz c.jsonl.zst", "a tar archive"),
        ("tar -c c.jsonl | zstd", "a tar archive"),
        ("zip -q - c.jsonl", "a zip archive"),
        ("zip -q0 - c.jsonl.zst", "a zip archive"),
        ("xz <c.jsonl", "an xz file"),
        ("bzip2 <c.jsonl", "a bzip2 file"),
    ] {
        lab.run(&format!("sh -c '{pack} >packed'"));
        lab.attempt("report packed").refused(cause);
    }
}

#[test]
fn a_log_is_named_with_a_remedy_that_works() {
    let (lab, pids) = sample();
    let strip = "sed -n 's/^[^{]*{/{/p'";
    for (wrap, remedy) in [
        ("sed 's|^|[pod/trace-x7/recorder] |' c.jsonl", strip),
        ("sed 's|^|2027-01-02T14:00:05.123456789Z |' c.jsonl", strip),
        ("(echo ready; cat c.jsonl) | sed 's|^|Jan 02 14:00:05 web-1 trace[7]: |'", strip),
        ("(echo ready; cat c.jsonl)", "grep '^{'"),
        (r#"jq -cR '{log: (. + "\n")}' c.jsonl"#, "jq -j .log"),
        ("jq -cR '{MESSAGE: .}' c.jsonl", "jq -r .MESSAGE"),
    ] {
        lab.write("wrap.sh", &format!("{wrap} >log; {remedy} <log >mended"));
        lab.run("sh -e wrap.sh");
        lab.attempt("report log").refused(&format!("`{remedy}`"));
        assert_eq!(lab.postmortem("mended").pids(), pids, "{wrap}");
    }
}

/// Asserts that line 2 of a file is refused, at little cost.
#[track_caller]
fn assert_refused_cheaply(lab: &Lab, file: &str) {
    let run = lab.command(&format!("time -q -o cost -f '%M %U %S' signal-trace report {file}"));
    run.finish().refused("line 2 is longer than the limit of 1 MiB");
    let cost = lab.read("cost");
    let cost: Vec<f64> = cost.split_whitespace().map(|n| n.parse().expect("a number")).collect();
    assert!(cost[0] < 64.0 * 1024.0, "a peak of {} KiB", cost[0]);
    assert!(cost[1] + cost[2] < 1.0, "{cost:?} seconds of CPU");
}

#[test]
fn a_huge_line_is_refused() {
    let (lab, _) = sample();
    lab.run("sh -c 'head -1 c.jsonl > huge && truncate -s 4G huge'");
    assert_refused_cheaply(&lab, "huge");
}

#[test]
fn a_huge_line_is_refused_when_compressed() {
    let (lab, _) = sample();
    lab.run("sh -c 'head -1 c.jsonl | zstd > head.zst; head -c 32M /dev/zero | zstd > 32M.zst'");
    lab.run(&format!("sh -c 'cat head.zst {} > huge.zst'", "32M.zst ".repeat(256)));
    assert_refused_cheaply(&lab, "huge.zst");
}
