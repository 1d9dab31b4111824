//! Who sent a signal: a process, or the kernel for some cause.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer, ser::SerializeMap as _};

use super::{Moment, Name, ProcessId, process::pid};

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Process(Sender),
    Kernel(Cause),
}

impl Source {
    #[must_use]
    pub fn sender(&self) -> Option<&Sender> {
        match self {
            Self::Process(sender) => Some(sender),
            Self::Kernel(_) => None,
        }
    }

    /// Whether `process` sent it.
    #[must_use]
    pub fn is(&self, process: ProcessId) -> bool {
        self.sender().is_some_and(|sender| sender.id == process)
    }

    /// Whether one party sent both, by itself or through short-lived helpers such as `kill`.
    #[must_use]
    pub fn is_same_party(&self, other: &Self) -> bool {
        let (Some(one), Some(other)) = (self.sender(), other.sender()) else {
            return false;
        };
        // Senders outside the tool's namespace cannot be told apart.
        one.id.pid == other.id.pid || one.party().any(|pid| other.party().any(|other| other == pid))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Process(sender) if sender.id.pid == 0 => {
                f.write_str("outside this pid namespace")
            }
            Self::Process(sender) => {
                write!(f, "{} ({}", sender.name, sender.id.pid)?;
                if let Some(name) = &sender.run_by {
                    write!(f, ", run by {name}")?;
                }
                f.write_str(")")
            }
            Self::Kernel(cause) => cause.fmt(f),
        }
    }
}

/// Serializes as the fields `from` and, for the kernel, `cause`.
impl Serialize for Source {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("from", &self.sender())?;
        if let Self::Kernel(cause) = self {
            map.serialize_entry("cause", <&str>::from(cause))?;
        }
        map.end()
    }
}

/// A process that sent a signal.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Sender {
    #[serde(rename = "pid", serialize_with = "pid")]
    pub id: ProcessId,
    pub name: Name,
    pub uid: u32,
    /// For a go-between such as `kill` or `runc`, or a process that had only just started: its
    /// nearest ancestor that is no go-between.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_by: Option<Name>,
    /// If it had only just started, its ancestors up to the first that had not; then zeros.
    #[serde(skip)]
    pub behind: [u32; 4],
    #[serde(skip)]
    pub parent: u32,
    /// The last request that it was sent itself.
    #[serde(skip)]
    pub asked: Option<Asked>,
}

impl Sender {
    /// Whether it had only just started, as a command that is run to send one signal has.
    #[must_use]
    pub fn is_short_lived(&self) -> bool {
        self.behind[0] != 0
    }

    fn party(&self) -> impl Iterator<Item = u32> {
        [self.id.pid].into_iter().chain(self.behind).filter(|pid| *pid != 0)
    }
}

/// When a process was sent a request.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Asked {
    pub at: Moment,
    /// When the first request in its chain of relays was sent.
    pub origin: Moment,
}

/// Why the kernel sent a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Cause {
    Terminal,
    Timer,
    /// With the limit that the victim's cgroup had reached, in bytes. With none, the host ran out.
    Oom(Option<u64>),
    ParentDeath,
    NamespaceExit,
    Fault,
    Child,
    Io,
    CpuLimit,
    Kernel,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Terminal => "the terminal",
            Self::Timer => "a timer",
            Self::Oom(_) => "the OOM killer",
            Self::ParentDeath => "its parent's death",
            Self::NamespaceExit => "the exit of its namespace's PID 1",
            Self::Fault => "a fault",
            Self::Child => "a child",
            Self::Io => "an I/O event",
            Self::CpuLimit => "its CPU time limit",
            Self::Kernel => "the kernel",
        })
    }
}
