//! The guest, and the one trace of all of it that most tests share: a start is slow under emulation.

use std::{
    fmt::Display,
    path::Path,
    sync::{LazyLock, Mutex, PoisonError},
};

use signal_trace_tests::{
    Lab, Report, Trace, eventually,
    report::{Severity, Stop},
};

/// In the environment of every service, and never to be in any output.
pub const SECRET: &str = "correct-horse-battery";

/// The user who is not root.
pub const TESTER: u32 = 1000;

/// Where the shipped unit and pod record.
pub const RECORDINGS: &str = "/var/log/signal-trace";

/// Where the shared trace records.
pub const CAPTURE: &str = "/var/tmp/whole-host.jsonl";

static WHOLE_HOST: LazyLock<(Lab, Mutex<Trace>)> = LazyLock::new(|| {
    let lab = lab();
    let trace = Mutex::new(lab.watch(&format!("--record {CAPTURE}")));
    (lab, trace)
});

/// Every test begins here, so that none can touch the supervisors of a real host.
pub fn lab() -> Lab {
    assert!(Path::new("/opt/guest/run.sh").exists(), "these tests need `cargo xtask vm`");
    Lab::open()
}

/// Does what takes seconds under emulation, when no other test does. Side by side it is no faster,
/// and keeps the supervisors from answering the tool.
pub fn in_turn<T>(work: impl FnOnce() -> T) -> T {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    work()
}

/// Starts the shared trace, unless it runs already.
pub fn trace() {
    LazyLock::force(&WHOLE_HOST);
}

/// Looks at what the shared trace has reported so far.
fn look<T>(at: impl FnOnce(&Report) -> T) -> T {
    at(WHOLE_HOST.1.lock().unwrap_or_else(PoisonError::into_inner).so_far())
}

#[track_caller]
fn wait_for<T>(what: impl Display, probe: impl Fn(&Report) -> Option<T>) -> T {
    eventually(what, || look(&probe))
}

/// Waits for the verdict on a process.
#[track_caller]
pub fn stop_of(pid: i32) -> Stop {
    let stop = wait_for(format_args!("the stop of {pid}"), |report| {
        report.stops.iter().find(|stop| stop.process.pid == pid).cloned()
    });
    assert_eq!(look(|report| report.lost), 0, "lost events");
    assert!(!lines_about(pid).concat().contains(SECRET), "the environment of {pid} shows");
    stop
}

/// Waits for the early warning of a finding about a process.
#[track_caller]
pub fn await_finding(pid: i32, severity: Severity, name: &str) {
    wait_for(format_args!("{name} of {pid}"), |report| {
        let mut named =
            report.findings.iter().filter(|it| it.name == name && it.severity == severity);
        named.any(|finding| finding.process.as_ref().is_some_and(|it| it.pid == pid)).then_some(())
    });
}

/// The lines of the shared trace that mention a process, if there is such a trace.
pub fn lines_about(pid: i32) -> Vec<String> {
    let mention = format!(r#""pid":{pid},"#);
    let mentions = |line: &&String| line.contains(&mention);
    let lines = |_| look(|report| report.lines.iter().filter(mentions).cloned().collect());
    LazyLock::get(&WHOLE_HOST).map(lines).unwrap_or_default()
}

/// A stop's grace, such as `30 s by systemd`.
pub fn grace(stop: &Stop) -> String {
    let grace = stop.grace.as_ref().expect("a grace");
    let seconds = grace.seconds.map_or("no limit".into(), |seconds| format!("{seconds} s"));
    format!("{seconds} by {}", grace.source)
}

/// How much of the grace was used before the signal, in seconds.
pub fn lead(stop: &Stop) -> f64 {
    let used = stop.grace.as_ref().and_then(|grace| grace.used_s).expect("the grace used");
    (used - stop.drain_s.expect("a drain")).round()
}

/// A stop's signals, each as `SIGTERM request`, without the SIGCONT that systemd adds to its own.
pub fn roles(stop: &Stop) -> Vec<String> {
    let signals = stop.signals.iter().filter(|sent| sent.signal != "SIGCONT");
    signals.map(|sent| format!("{} {}", sent.signal, sent.role.as_ref().expect("a role"))).collect()
}
