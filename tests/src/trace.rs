//! A run of the tool with `--json`.

use std::fmt::Display;

use crate::{
    Output, Process, Report, Signal, eventually,
    report::{Finding, Stop},
};

/// The tool, running, and what it has reported so far.
pub struct Trace {
    /// The tool's process. Its output is the tool's standard error, and so that of a `CMD`.
    pub tool: Process,
    json: Output,
    report: Report,
}

impl Trace {
    #[track_caller]
    pub(crate) fn new(tool: Process, json: Output) -> Self {
        let mut trace = Self { tool, json, report: Report::default() };
        trace.wait_for("the ready line", |report| report.ready.clone());
        trace
    }

    /// Waits until `probe` finds something in the report.
    #[track_caller]
    pub fn wait_for<T>(&mut self, what: impl Display, probe: impl Fn(&Report) -> Option<T>) -> T {
        eventually(&what, || {
            let ended = self.tool.ended();
            self.read();
            let found = probe(&self.report);
            if let (None, Some(status)) = (&found, ended) {
                panic!("the tool ended ({status}) before {what}");
            }
            found
        })
    }

    /// What it has reported by now.
    pub fn so_far(&mut self) -> &Report {
        self.read();
        &self.report
    }

    /// Waits for the early warning of a finding.
    #[track_caller]
    pub fn finding(&mut self, name: &str) -> Finding {
        self.wait_for(format_args!("the finding {name}"), |report| {
            report.findings.iter().find(|finding| finding.name == name).cloned()
        })
    }

    /// Waits for the verdict on a process.
    #[track_caller]
    pub fn stop(&mut self, pid: i32) -> Stop {
        self.wait_for(format_args!("the stop of {pid}"), |report| {
            report.stops.iter().find(|stop| stop.process.pid == pid).cloned()
        })
    }

    /// Ends the run with SIGINT, which must succeed.
    #[track_caller]
    pub fn end(self) -> Report {
        self.tool.signal(Signal::SIGINT);
        self.ends_with(0)
    }

    /// Waits for the run to end by itself, with this exit status.
    #[track_caller]
    pub fn ends_with(mut self, status: i32) -> Report {
        let ended = self.tool.wait();
        assert_eq!(ended.code(), Some(status), "the tool's {ended}");
        self.read();
        self.report.assert_whole();
        self.report
    }

    fn read(&mut self) {
        for line in self.json.new_lines() {
            self.report.add(line);
        }
    }
}
