//! What the engine concludes about one stop.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::{
    Clients, Disposition, Exit, Fault, Finding, Moment, Name, Sample, Severity, Signal, Source,
    Subject, Supervisor, TimedLook,
    time::{Brief, optional_seconds, seconds, utc},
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
    /// How long it had run when the stop began, if that is known.
    #[serde(skip)]
    pub age: Option<Duration>,
    pub ending: Ending,
    pub exit: Option<Exit>,
    /// From the first request to the exit, or to the last moment it was known to run.
    #[serde(rename = "drain_s", serialize_with = "seconds")]
    pub drain: Duration,
    pub grace: Grace,
    /// How much of a grace it needed, if that is known.
    #[serde(skip)]
    pub grace_needed: Option<Duration>,
    /// When its unit began to stop, which is before any signal where there is an `ExecStop`.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "optional_utc")]
    pub stopping_since: Option<Timestamp>,
    /// A stop with no signal begins with its unit's stop command, which JSON leaves out.
    #[serde(serialize_with = "real_signals")]
    pub signals: Vec<Step>,
    /// Signals left out of a long timeline.
    #[serde(skip_serializing_if = "is_default")]
    pub signals_omitted: u64,
    /// The worst first.
    pub findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample: Option<Snapshot>,
    /// `None` if it closed no TCP listener and no accepted connection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clients: Option<Box<Clients>>,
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

    /// Whether a finding calls for the looks into its drain. A healthy stop keeps none.
    #[must_use]
    pub fn keeps_looks(&self) -> bool {
        self.findings.iter().any(|it| it.is_bad() || it.kind.severity == Severity::Error)
    }

    #[must_use]
    pub fn look(&self) -> Option<&TimedLook> {
        self.sample.as_ref()?.look.as_deref()
    }

    /// False for a SIGKILL with no request before it, which has no drain to speak of.
    #[must_use]
    pub fn was_asked(&self) -> bool {
        self.signals.first().is_some_and(|first| first.role != Role::Kill)
    }

    #[must_use]
    pub fn faults(&self) -> Vec<Fault<'_>> {
        Fault::among(&self.findings, self.process.id.pid)
    }

    /// The cause of its worst finding, or else that finding itself.
    #[must_use]
    pub fn chief_finding(&self) -> Option<&Finding> {
        self.faults().first().map(|fault| fault.cause)
    }

    /// The severity of its worst finding.
    #[must_use]
    pub fn severity(&self) -> Option<Severity> {
        self.findings.first().map(|finding| finding.severity)
    }
}

#[expect(clippy::ref_option, reason = "serde passes fields by reference")]
pub(super) fn optional_utc<S: serde::Serializer>(
    time: &Option<Timestamp>,
    to: S,
) -> Result<S::Ok, S::Error> {
    match time {
        Some(time) => utc(time, to),
        None => to.serialize_none(),
    }
}

fn real_signals<S: serde::Serializer>(steps: &[Step], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(steps.iter().filter(|step| step.signal != Signal::STOP_COMMAND))
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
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

impl Ending {
    /// Whether the process took all the time that it wanted, and was seen to.
    #[must_use]
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Terminated | Self::Drained | Self::Failed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Grace {
    /// `None` where the supervisor waits for ever.
    #[serde(rename = "seconds", serialize_with = "optional_seconds")]
    pub period: Option<Duration>,
    pub source: GraceSource,
    /// When it began to run. A supervisor counts from its own request, and afresh for each phase.
    #[serde(skip)]
    pub began: Moment,
    /// From then to the exit, or to the last moment at which the process was known to run.
    #[serde(rename = "used_s", serialize_with = "seconds")]
    pub used: Duration,
    /// Where the supervisor's kill came before its setting was up.
    #[serde(rename = "killed_after_s", serialize_with = "optional_seconds")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub killed_after: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lead: Option<Lead>,
}

/// The part of a pod's grace that was gone when the kubelet asked a container to stop.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Lead {
    pub cause: LeadCause,
    #[serde(skip)]
    pub began: Moment,
    #[serde(rename = "seconds", serialize_with = "seconds")]
    pub lasted: Duration,
    /// What the kubelet left for the drain. It counts only whole seconds as spent.
    #[serde(rename = "left_s", serialize_with = "seconds")]
    pub left: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum LeadCause {
    /// Its preStop hook ran.
    Hook,
    /// It waited for the pod's other containers to exit, as a native sidecar does.
    Turn,
}

/// "Its preStop hook had taken 12s, which left 8s."
impl std::fmt::Display for Lead {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let what = match self.cause {
            LeadCause::Hook => "Its preStop hook",
            LeadCause::Turn => "The wait for its pod's other containers",
        };
        write!(f, "{what} had taken {}, which left {}.", Brief(self.lasted), Brief(self.left))
    }
}

impl Grace {
    /// A process that outlives its deadline by this much is unlikely to be killed for it.
    const LONG_OVERDUE: Duration = Duration::from_mins(10);

    #[must_use]
    pub fn deadline(self) -> Option<Moment> {
        self.period.map(|period| self.began + period)
    }

    /// The share of a known grace that is used.
    #[must_use]
    pub fn share_used(self) -> Option<f64> {
        self.known().filter(|period| !period.is_zero()).map(|it| self.used.div_duration_f64(it))
    }

    #[must_use]
    pub fn is_long_overdue(self) -> bool {
        self.period.is_some_and(|period| self.used.saturating_sub(period) >= Self::LONG_OVERDUE)
    }

    /// Its period, if that was set and not merely observed or assumed.
    #[must_use]
    pub fn known(self) -> Option<Duration> {
        self.period.filter(|_| !matches!(self.source, GraceSource::Observed | GraceSource::Assumed))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum GraceSource {
    Flag,
    Config,
    Observed,
    Assumed,
    #[serde(untagged)]
    #[strum(transparent)]
    Set(Supervisor),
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

/// "SIGTERM from systemd (1)".
impl std::fmt::Display for Step {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} from {}", self.signal, self.from)
    }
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
    /// The SIGKILL that ended it, or the abort that its supervisor sent to end it.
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
    /// The last look into it. Like the next, it is kept only where [`Verdict::keeps_looks`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub look: Option<Box<TimedLook>>,
    /// The first look after it was asked again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub look_at_repeat: Option<Box<TimedLook>>,
}
