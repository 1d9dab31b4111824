//! The progress bar of a long read.

use signal_trace_tests::Lab;

use crate::support::{Captures as _, DIRTY, sample};

/// The blank lines overfill the pipe, so the second of waiting begins only once the read has.
const SLOW_READ: &str = "{ head -1 slow; yes '' | head -500000; sleep 1; tail -n +2 slow; } |
    signal-trace report c.jsonl - -o report.txt";

fn prepare() -> Lab {
    let (lab, _) = sample();
    lab.record("-o slow", || lab.stop(DIRTY));
    lab.write("read.sh", SLOW_READ);
    lab
}

#[test]
fn it_shows_on_a_terminal() {
    let lab = prepare();
    let mut read = lab.command("sh read.sh").on_terminal(80, 24).spawn();
    assert!(read.wait().success());
    read.expect("reading");
    assert!(lab.read("report.txt").starts_with("COVERAGE"));
}

#[test]
fn it_stays_out_of_a_log() {
    let lab = prepare();
    let read = lab.command("sh read.sh").finish();
    assert_eq!(read.stderr, "");
    assert_eq!(read.success(), "");
}
