//! What the engine concludes about one stop.

use std::{fmt, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Disposition, Exit, Moment, Name, ProcessId, Runtime, Sample, Signal, Source,
    process::pid,
    time::{seconds, utc},
};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Verdict {
    pub id: u64,
    /// When the stop began.
    #[serde(serialize_with = "utc")]
    pub time: Timestamp,
    #[serde(skip)]
    pub began: Moment,
    pub host: Name,
    /// The kernel's id for the boot.
    pub boot: Name,
    pub process: Subject,
    pub ending: Ending,
    pub exit: Option<Exit>,
    /// From the first request to the exit, or to the last moment it was known to run.
    #[serde(rename = "drain_s", serialize_with = "seconds")]
    pub drain: Duration,
    pub grace: Grace,
    pub signals: Vec<Step>,
    /// Signals left out of a long timeline.
    #[serde(skip_serializing_if = "is_default")]
    pub signals_omitted: u64,
    /// The worst first.
    pub findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample: Option<Snapshot>,
    /// Events were lost that may have belonged to this stop.
    #[serde(skip_serializing_if = "is_default")]
    pub uncertain: bool,
}

impl Verdict {
    /// When it exited, or was last known to run.
    #[must_use]
    pub fn ended(&self) -> Timestamp {
        self.time.checked_add(self.drain).unwrap_or(self.time)
    }

    /// Whether it has an error or a warning.
    #[must_use]
    pub fn is_bad(&self) -> bool {
        self.findings.first().is_some_and(Finding::is_bad)
    }

    /// False for a SIGKILL with no request before it, which has no drain to speak of.
    #[must_use]
    pub fn was_asked(&self) -> bool {
        self.signals.first().is_some_and(|first| first.role != Role::Kill)
    }

    /// The severity of its worst finding.
    #[must_use]
    pub fn severity(&self) -> Option<Severity> {
        self.findings.first().map(|finding| finding.severity)
    }
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The process that a verdict is about.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Subject {
    #[serde(rename = "pid", serialize_with = "pid")]
    pub id: ProcessId,
    pub name: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ns_pid: Option<u32>,
    pub uid: u32,
    /// The program and its script; under `--args`, the whole command line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<Name>,
    /// The script, or else the program, by its whole name.
    #[serde(skip)]
    pub title: Name,
    #[serde(skip)]
    pub program: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime: Option<Runtime>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cgroup: Option<Name>,
    /// Set where the captures of several hosts are shown together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Name>,
    /// Whether its cgroup and its ancestors are known.
    #[serde(skip)]
    pub is_placed: bool,
    /// The master of a worker.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "master")]
    pub master: Option<ProcessId>,
}

#[expect(clippy::ref_option, reason = "serde passes fields by reference")]
fn master<S: serde::Serializer>(master: &Option<ProcessId>, to: S) -> Result<S::Ok, S::Error> {
    master.map(|id| id.pid).serialize(to)
}

impl Subject {
    /// All that it can be called by.
    #[must_use]
    pub fn names(&self) -> Vec<&Name> {
        [&self.name, &self.title].into_iter().chain(&self.program).collect()
    }

    /// Its title, after its host where there are several.
    #[must_use]
    pub fn label(&self) -> String {
        self.host
            .as_ref()
            .map_or_else(|| self.title.to_string(), |host| format!("{host}: {}", self.title))
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.label(), self.id.pid)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Ending {
    Running,
    Unknown,
    OomKilled,
    Killed,
    Crashed,
    Aborted,
    Terminated,
    Drained,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Grace {
    #[serde(rename = "seconds", serialize_with = "seconds")]
    pub period: Duration,
    pub source: GraceSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum GraceSource {
    Flag,
    Observed,
    Assumed,
}

/// A signal in a stop's timeline.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Step {
    #[serde(serialize_with = "utc")]
    pub time: Timestamp,
    #[serde(skip)]
    pub at: Moment,
    pub signal: Signal,
    #[serde(flatten)]
    pub from: Source,
    pub disposition: Disposition,
    pub role: Role,
}

/// The part that a signal plays in a stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    /// The first request.
    Request,
    /// The process sent it to itself.
    Echo,
    /// An earlier request, come again by another road.
    Duplicate,
    /// Someone asked again.
    Repeat,
    /// The SIGKILL that ended it.
    Kill,
    Other,
}

/// A sample and its age.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Snapshot {
    #[serde(serialize_with = "utc")]
    pub time: Timestamp,
    #[serde(skip)]
    pub at: Moment,
    #[serde(flatten)]
    pub sample: Sample,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    #[serde(rename = "name")]
    pub kind: FindingKind,
    pub severity: Severity,
    /// The evidence, in a sentence. Names in it are already safe to show.
    pub message: String,
}

impl Finding {
    /// Whether it is an error or a warning.
    #[must_use]
    pub fn is_bad(&self) -> bool {
        self.severity > Severity::Note
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Note,
    Warning,
    Error,
}

/// The findings by name. The [catalog](crate::catalog) says what each means.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum FindingKind {
    SwallowedRepeat,
    StopIgnored,
    StopBlocked,
    GraceOverrun,
    DrainCutShort,
    NotForwarded,
    AbortedByDuplicate,
    DiedOnReload,
    OomKilled,
    CrashedInDrain,
    Unkillable,
    WorkDropped,
    NearMiss,
    DirtyExit,
    NoDrain,
    AbortLooksClean,
    KilledWithoutWarning,
    NeedsThirdSignal,
    StillAccepting,
    InterruptDiffers,
    Daemonized,
    NotExercised,
}
