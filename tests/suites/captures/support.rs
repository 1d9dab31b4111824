//! Making captures, and reading them back.

use std::process::ExitStatus;

use serde::Deserialize;
use serde_json::Value;
use signal_trace_tests::{
    Finished, Lab, Process, Report, Signal,
    report::{Stop, Summary},
};

/// A server that stops with a warning, and the verdict on it.
pub const DIRTY: &str = "server --exit 1";
pub const DIRTY_VERDICT: &str = "failed, warning dirty-exit";
/// A server that survives any flood.
pub const SINK: &str = "server --handler ignore --signal USR1 --signal TERM";

/// The document of `report --format json`.
#[derive(Deserialize, Debug)]
pub struct Postmortem {
    pub coverage: Vec<Period>,
    pub gaps: Vec<Gap>,
    pub notices: Vec<String>,
    pub summary: Summary,
    pub stops: Vec<Stop>,
}

#[derive(Deserialize, Debug)]
pub struct Period {
    pub host: String,
    pub from: String,
    pub to: String,
    pub ending: String,
    pub thinned: Option<Thinned>,
}

#[derive(Deserialize, Debug)]
pub struct Thinned {
    pub stops: u64,
}

#[derive(Deserialize, Debug)]
pub struct Gap {
    pub from: String,
    pub to: String,
    pub reboot: bool,
}

impl Postmortem {
    /// The processes with a stop, in the order in which they were asked.
    pub fn pids(&self) -> Vec<i32> {
        let mut stops: Vec<_> = self.stops.iter().collect();
        stops.sort_by_key(|stop| &stop.time);
        stops.iter().map(|stop| stop.process.pid).collect()
    }

    #[track_caller]
    pub fn verdict(&self, pid: i32) -> String {
        let stop = self.stops.iter().find(|stop| stop.process.pid == pid);
        stop.unwrap_or_else(|| panic!("no stop of {pid} in {self:?}")).verdict()
    }

    pub fn endings(&self) -> Vec<&str> {
        self.coverage.iter().map(|period| period.ending.as_str()).collect()
    }

    #[track_caller]
    pub fn assert_notice(&self, text: &str) {
        assert!(self.notices.iter().any(|notice| notice.contains(text)), "{:?}", self.notices);
    }
}

pub trait Captures {
    /// The command line that records all that is in the lab.
    fn record_line(&self, options: &str) -> String;

    /// Records while `scene` plays.
    fn record<T>(&self, options: &str, scene: impl FnOnce() -> T) -> T;

    /// Starts a server and stops it, and returns its pid.
    fn stop(&self, server: &str) -> i32;

    /// Makes 101 healthy stops.
    fn stop_crowd(&self);

    fn attempt(&self, arguments: &str) -> Finished;

    fn replay(&self, arguments: &str) -> Report;

    fn postmortem(&self, arguments: &str) -> Postmortem;

    /// Copies a capture with one field of its header changed.
    fn edit_header(&self, from: &str, to: &str, field: &str, value: impl Into<Value>);
}

impl Captures for Lab {
    fn record_line(&self, options: &str) -> String {
        format!("./signal-trace record --cgroup {} {options}", self.cgroup().path().display())
    }

    fn record<T>(&self, options: &str, scene: impl FnOnce() -> T) -> T {
        let mut recorder = self.start(&self.record_line(options));
        let result = scene();
        assert!(recorder.terminate().success());
        result
    }

    fn stop(&self, server: &str) -> i32 {
        let mut server = self.start(server);
        server.terminate();
        server.pid()
    }

    fn stop_crowd(&self) {
        let mut server = self.start("server --workers 100 --worker-drain 1ms");
        (0..100).for_each(|_| server.expect("ready"));
        server.terminate();
    }

    #[track_caller]
    fn attempt(&self, arguments: &str) -> Finished {
        self.command(&format!("signal-trace {arguments}")).finish()
    }

    #[track_caller]
    fn replay(&self, arguments: &str) -> Report {
        Report::parse(&self.attempt(&format!("replay --json {arguments}")).success())
    }

    #[track_caller]
    fn postmortem(&self, arguments: &str) -> Postmortem {
        let document = self.attempt(&format!("report --format json {arguments}")).success();
        serde_json::from_str(&document).expect("a JSON report")
    }

    fn edit_header(&self, from: &str, to: &str, field: &str, value: impl Into<Value>) {
        let capture = self.read(from);
        let (header, events) = capture.split_once('\n').expect("a header");
        let mut header: Value = serde_json::from_str(header).expect("JSON");
        header[field] = value.into();
        self.write(to, &format!("{header}\n{events}"));
    }
}

/// A lab whose `c.jsonl` holds a dirty stop and then a clean one, with their pids.
pub fn sample() -> (Lab, [i32; 2]) {
    let lab = Lab::open();
    let pids = lab.record("-o c.jsonl", || [DIRTY, "server"].map(|server| lab.stop(server)));
    (lab, pids)
}

pub fn kill(process: &mut Process) -> ExitStatus {
    process.signal(Signal::SIGKILL);
    process.wait()
}

/// One round of a flood.
pub fn burst(process: &Process, signal: Signal) {
    (0..500).for_each(|_| process.signal(signal));
}
