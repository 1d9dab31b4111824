//! The engine's output. Serialized, each is one line of `--json`.

use std::{fmt, sync::Arc};

use jiff::Timestamp;
use serde::Serialize;

use super::{
    Disposition, Ending, Finding, Moment, Name, ProcessId, Severity, Signal, Source, Subject,
    Supervisor, Unobserved, Verdict, process::pid, time::utc,
};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Update {
    Ready {
        /// The version of the JSON output.
        schema: u32,
        #[serde(flatten)]
        ready: Ready,
    },
    Signal(SignalLine),
    /// An early warning, and provisional.
    Finding(Box<Alert>),
    /// How an open stop stands. For a live view; it is no line.
    #[serde(skip)]
    Progress(Arc<Verdict>),
    /// The stop with this id has proved to be no target's, and gets no verdict.
    #[serde(skip)]
    Withdrawn(u64),
    /// The last word on a stop.
    Stop(Arc<Verdict>),
    Lost {
        #[serde(serialize_with = "utc")]
        time: Timestamp,
        events: u64,
        /// How many of them a verdict may depend on.
        critical: u64,
    },
    /// Stops under this supervisor lack their names, their grace and their stop signal.
    Unreached {
        #[serde(serialize_with = "utc")]
        time: Timestamp,
        supervisor: Supervisor,
        reason: Name,
    },
    Reached {
        #[serde(serialize_with = "utc")]
        time: Timestamp,
        supervisor: Supervisor,
    },
    Summary(Summary),
}

/// No targets, in words.
pub const WHOLE_HOST: &str = "whole host";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Ready {
    #[serde(serialize_with = "utc")]
    pub time: Timestamp,
    pub host: Name,
    /// The kernel's id for this boot.
    pub boot: Name,
    pub kernel: Name,
    /// The targets, in words.
    pub watching: Name,
    /// The supervisors that have services here and did not answer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unreached: Vec<Supervisor>,
    /// When the run began, if a capture takes it up later than that.
    #[serde(skip)]
    pub began: Option<Moment>,
    /// How long the host had been suspended by then. A process's start counts that time.
    #[serde(skip)]
    pub suspended_us: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unobserved: Option<Unobserved>,
}

/// A signal and what became of it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SignalLine {
    #[serde(serialize_with = "utc")]
    pub time: Timestamp,
    pub signal: Signal,
    #[serde(flatten)]
    pub from: Source,
    pub to: Peer,
    pub disposition: Disposition,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Peer {
    #[serde(rename = "pid", serialize_with = "pid")]
    pub id: ProcessId,
    pub name: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ns_pid: Option<u32>,
    /// Set where the captures of several hosts are shown together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Name>,
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(host) = &self.host {
            write!(f, "{host}: ")?;
        }
        write!(f, "{} ({})", self.name, self.id.pid)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Alert {
    pub stop: u64,
    #[serde(serialize_with = "utc")]
    pub time: Timestamp,
    #[serde(flatten)]
    pub finding: Finding,
    pub process: Subject,
}

/// Counts of final findings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Summary {
    pub stops: u64,
    pub errors: u64,
    pub warnings: u64,
    pub lost: u64,
    /// How many of the lost events a verdict may depend on.
    #[serde(skip)]
    pub lost_critical: u64,
    /// The stops that were still running when observation ended.
    #[serde(skip)]
    pub undecided: u64,
    /// The stops whose verdicts may be wrong.
    #[serde(skip)]
    pub uncertain: u64,
}

impl Summary {
    /// Counts a final verdict or a loss.
    pub fn add(&mut self, update: &Update) {
        match update {
            Update::Stop(verdict) => self.count(verdict),
            Update::Lost { events, critical, .. } => {
                self.lost = self.lost.saturating_add(*events);
                self.lost_critical = self.lost_critical.saturating_add(*critical);
            }
            _ => {}
        }
    }

    pub fn count(&mut self, verdict: &Verdict) {
        self.stops += 1;
        self.undecided += u64::from(verdict.ending == Ending::Running);
        self.uncertain += u64::from(verdict.uncertain);
        self.count_findings(&verdict.findings);
    }

    pub fn count_findings(&mut self, findings: &[Finding]) {
        for finding in findings {
            match finding.severity {
                Severity::Error => self.errors += 1,
                Severity::Warning => self.warnings += 1,
                Severity::Note => {}
            }
        }
    }
}
