//! Many stops, in a flood and all at once.

use std::fs;

use signal_trace_tests::{
    Signal::{SIGCONT, SIGKILL, SIGTERM},
    pause, until,
};

use crate::support::{Storm, Tally};

/// The time to react leaves room for a process that a flood starves.
const OPTIONS: &str = "--react 3s --grace 10m";

/// The kinds that end by themselves at SIGTERM.
const ENDING: [(&str, &str); 4] = [
    ("drains", "drained"),
    ("fails", "failed, warning dirty-exit"),
    ("crashes", "crashed, error crashed-in-drain"),
    ("bare", "terminated, note no-drain"),
];

fn ignores_sigterm(pid: i32) -> bool {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("the process exists");
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:\t"));
    u64::from_str_radix(mask.expect("a mask"), 16).expect("hex") & 1 << (SIGTERM as u32 - 1) != 0
}

fn a_thousand_stops_in_a_flood_of(signal: &str) {
    let mut expected = ENDING.map(|(kind, verdict)| (kind, verdict, 200)).to_vec();
    expected.push(("ignores", "killed, error stop-ignored", 100));
    expected.push(("swallows", "killed, error drain-cut-short, error swallowed-repeat", 100));
    let mut storm = Storm::open();
    storm.order("crowd sink 4");
    for (kind, _, count) in &expected {
        storm.order(&format!("crowd {kind} {count}"));
    }
    let crowds: Vec<_> = expected.iter().map(|(kind, ..)| storm.lab.all_called(kind)).collect();
    let (stubborn, swallowing) = (crowds[4..].concat(), &crowds[5]);
    let (tool, json) = storm.watch(OPTIONS);
    let tally = Tally::begin(json);

    storm.order(&format!("flood {signal} --to sink"));
    for crowd in &crowds {
        pause("100ms");
        storm.send(SIGTERM, crowd);
    }
    until("the first SIGTERM to be taken", || swallowing.iter().copied().all(ignores_sigterm));
    // Any sooner, and the second would be a duplicate.
    pause("200ms");
    storm.send(SIGTERM, swallowing);
    // A SIGKILL any sooner would leave no time to react.
    pause("3200ms");
    storm.send(SIGKILL, &stubborn);
    for (kind, ..) in &expected {
        storm.await_none(kind);
    }
    storm.order("calm");

    let tally = Tally::end(tool, tally);
    tally.assert_verdicts(&expected);
    // The kernel sent a SIGSEGV for each crash.
    tally.assert_counts(storm.sent() + crowds[2].len());
}

#[test]
fn a_flood_of_sigusr1_costs_no_verdict_and_every_signal_is_counted() {
    a_thousand_stops_in_a_flood_of("SIGUSR1");
}

#[test]
fn nor_does_a_flood_of_sigterm() {
    a_thousand_stops_in_a_flood_of("SIGTERM");
}

#[test]
fn five_thousand_stops_at_once_lose_nothing() {
    let mut storm = Storm::open();
    for (kind, _) in ENDING {
        storm.order(&format!("crowd {kind} 1250"));
    }
    let crowds = ENDING.map(|(kind, _)| storm.lab.all_called(kind));
    let (tool, json) = storm.watch(OPTIONS);
    let tally = Tally::begin(json);

    // The worst that 5,000 runnable processes can do to the tool is to leave it no time at all.
    tool.suspend();
    storm.send(SIGTERM, &crowds.concat());
    for (kind, _) in ENDING {
        storm.await_none(kind);
    }
    tool.signal(SIGCONT);

    let tally = Tally::end(tool, tally);
    assert_eq!(tally.report.lost, 0);
    tally.assert_verdicts(&ENDING.map(|(kind, verdict)| (kind, verdict, 1_250)));
    tally.assert_counts(storm.sent() + crowds[2].len());
}

#[test]
fn a_name_finds_all_its_processes_in_a_crowd() {
    let mut storm = Storm::open();
    storm.order("crowd drains 500");
    storm.order("crowd bare 500");
    let (tool, json) = storm.watch("--name drains");
    let tally = Tally::begin(json);
    for kind in ["bare", "drains"] {
        storm.send(SIGTERM, &storm.lab.all_called(kind));
        storm.await_none(kind);
    }
    Tally::end(tool, tally).assert_verdicts(&[("drains", "drained", 500)]);
}
