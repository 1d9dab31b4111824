//! Any user can choose a process's name, and it must stay text.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt as _};

use signal_trace_tests::{Lab, Process, Report, programs};

const NAMES: [&[u8]; 8] = [
    b"a\x1b[2J\x1b]0;x\x07",
    b"b\nFORGED",
    b"c\r\t\x08\x7f",
    "d\u{202e}gpj\u{2066}".as_bytes(),
    "e\u{9b}2J\u{2028}".as_bytes(),
    b"f\xff\xfe\xc3",
    b"g\"},\\\") 1 (",
    // The kernel cuts this in the middle of a character.
    "hh\u{1f980}\u{1f980}\u{1f980}\u{1f980}".as_bytes(),
];

/// The output of a run in which a process of each name fails to stop cleanly.
fn stop_them_all(options: &str) -> String {
    let lab = Lab::open();
    let mut processes = NAMES.map(OsStr::from_bytes).map(|name| {
        lab.link(programs::fixture(), name);
        lab.program(name).with(|command| command.args(["--exit", "1"])).start()
    });
    let pids = processes.each_ref().map(Process::pid).map(|pid| pid.to_string());
    let (targets, pids) = (pids.join(" --pid "), pids.join(" "));
    let output =
        lab.run(&format!("signal-trace {options} --react 10s --pid {targets} -- kill {pids}"));
    assert!(processes.iter_mut().all(|process| process.wait().code() == Some(1)));
    output
}

#[track_caller]
fn assert_inert(output: &str) {
    let acts = |letter: char| {
        letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    for line in output.split('\n') {
        assert!(!line.contains(acts) && !line.starts_with("FORGED"), "{line:?}");
    }
}

#[test]
fn in_json() {
    let output = stop_them_all("--json --args");
    assert_inert(&output);
    let stops = Report::parse(&output).stops;
    let mut initials: Vec<_> = stops.iter().map(|stop| stop.process.name.as_bytes()[0]).collect();
    initials.sort_unstable();
    assert_eq!(initials, NAMES.map(|name| name[0]));
    assert!(stops.iter().all(|stop| stop.verdict() == "failed, warning dirty-exit"));
}

#[test]
fn in_plain_lines() {
    let output = stop_them_all("--plain --args");
    assert_inert(&output);
    assert!(output.matches("dirty-exit").count() >= NAMES.len(), "{output}");
}
