//! A lab with a network of its own, and a trace of all that runs in it.

use signal_trace_tests::{Lab, Report, Trace, report::Stop};

pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/clients");

const FINDINGS: [&str; 3] = ["requests-cut", "connections-refused", "dependency-stopped-first"];

pub fn watched_lab() -> (Lab, Trace) {
    let lab = Lab::open();
    let cgroup = lab.cgroup().path().display().to_string();
    let trace = lab.watch(&format!("--cgroup {cgroup} --record capture.jsonl"));
    lab.enter_new_network();
    (lab, trace)
}

/// The clients that the tool holds a stop to have failed.
pub fn failed(stop: &Stop) -> usize {
    stop.clients.requests_cut + stop.clients.connections_refused
}

/// Asserts that a count is within a tenth of the clients' own, which is no small one.
#[track_caller]
pub fn assert_agrees(counted: usize, seen: usize) {
    println!("counted {counted} of {seen}");
    assert!(seen >= 10 && counted.abs_diff(seen) * 10 <= seen, "counted {counted} of {seen}");
}

/// Ends a run, in which nothing may have been raised about clients, even for a while.
#[track_caller]
pub fn assert_no_alarm(trace: Trace) -> Report {
    let report = trace.end();
    let alarms: Vec<_> =
        report.findings.iter().filter(|it| FINDINGS.contains(&&*it.name)).collect();
    assert!(alarms.is_empty(), "{alarms:#?}");
    report
}
