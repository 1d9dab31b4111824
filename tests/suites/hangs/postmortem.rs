//! Records a stop that hangs, as a supervisor would see it through, and reads the capture.

use serde_json::Value;
use signal_trace_tests::{Lab, Process, Signal, Trace, send, until};

use crate::support::SECRET;

pub const CAPTURE: &str = "night.jsonl";
/// The lines after a stop's first signal in which its report must give the answer.
const FIRST_FEW: usize = 6;

pub struct Postmortem {
    /// The text report.
    pub report: String,
    /// The process's `stop` line.
    pub stop: Value,
}

/// Starts to record a process, with two seconds of grace.
pub fn record(lab: &Lab, pid: i32) -> Trace {
    lab.watch(&format!("--grace 2s --pid {pid} --record {CAPTURE} --force"))
}

/// The looks into a process that the capture has by now.
pub fn looks(lab: &Lab, pid: i32) -> Vec<Value> {
    let capture = lab.read(CAPTURE);
    let lines = capture.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines.filter(|line| line["type"] == "look" && line["process"]["pid"] == pid).collect()
}

impl Postmortem {
    /// Sends SIGTERM, and SIGKILL after the grace.
    pub fn of(lab: &Lab, process: &Process) -> Self {
        let trace = record(lab, process.pid());
        process.signal(Signal::SIGTERM);
        Self::after(lab, trace, process.pid())
    }

    /// The same for a process that has been asked. On a busy machine its looks can be late.
    pub fn after(lab: &Lab, mut trace: Trace, pid: i32) -> Self {
        trace.finding("grace-overrun");
        until("two looks", || looks(lab, pid).len() >= 2);
        send(Signal::SIGKILL, pid);
        trace.stop(pid);
        let live = stops(&trace.end().lines.join("\n"));
        assert_eq!(stops(&lab.replay_unprivileged(CAPTURE)), live, "the replay differs");
        assert!(!lab.read(CAPTURE).contains(SECRET), "a value is in the capture");
        let report = lab.run(&format!("signal-trace report {CAPTURE}"));
        println!("{report}");
        let stop = live.into_iter().find(|stop| stop["process"]["pid"] == pid).expect("its stop");
        Self { report, stop }
    }

    /// Asserts that the first few lines of evidence have each of these.
    #[track_caller]
    pub fn leads_with(&self, texts: &[&str]) -> &Self {
        let heading = format!("({}) on ", self.stop["process"]["pid"]);
        let lines = self.report.lines().skip_while(|line| !line.contains(&heading)).skip(2);
        let evidence = lines.take(FIRST_FEW).flat_map(str::split_whitespace);
        assert_has(&evidence.collect::<Vec<_>>().join(" "), texts);
        self
    }

    /// Asserts that the message of its overrun has each of these.
    #[track_caller]
    pub fn reads(&self, texts: &[&str]) -> &Self {
        assert_has(self.overrun("message"), texts);
        self
    }

    #[track_caller]
    pub fn advises(&self, texts: &[&str]) -> &Self {
        assert_has(self.overrun("fix"), texts);
        self
    }

    fn overrun(&self, field: &str) -> &str {
        let mut findings = self.stop["findings"].as_array().into_iter().flatten();
        let overrun = findings.find(|it| it["name"] == "grace-overrun").expect("an overrun");
        overrun[field].as_str().expect("text")
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in: {text}");
    }
}

fn stops(lines: &str) -> Vec<Value> {
    let lines = lines.lines().map(|line| serde_json::from_str::<Value>(line).expect("JSON"));
    lines.filter(|line| line["type"] == "stop").collect()
}
