//! Processes: who they are, what they run, and how they exit.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize, Serializer, ser::SerializeMap as _};

use super::{Name, Service, Signal, Source, Terms};

/// A pid is reused; a pid with its start time is not.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct ProcessId {
    /// In the tool's namespace, and 0 for a process outside it.
    pub pid: u32,
    /// Microseconds from boot to its fork.
    pub start: u64,
}

/// The receiver of a signal, as it was at that moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Process {
    pub id: ProcessId,
    pub name: Name,
    /// Its pid inside its container.
    pub ns_pid: Option<u32>,
    pub uid: u32,
    pub parent: ProcessId,
    /// Only good for comparing.
    pub session: u32,
    /// The command, a `--pid`, the topmost match of a `--name`, its service's main process, or
    /// a process manager's child.
    pub main: bool,
    /// Forked, without an exec, by a parent that still runs.
    pub forked: bool,
    /// Given with a signal that may begin a stop, and with its first if the kernel has room to spare.
    pub lineage: Option<Arc<Lineage>>,
    /// Given with its lineage, and with any signal that can begin or end a stop.
    pub service: Option<Arc<Service>>,
}

/// Where a process belongs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lineage {
    /// From its parent up.
    pub ancestors: Vec<Ancestor>,
    /// Its paths, other than the root, in the unified hierarchy and in version 1's for memory.
    pub cgroups: Vec<Name>,
    /// Its working folder, from its own root. Given only with a signal that may begin a stop.
    #[serde(skip_serializing_if = "super::is_default")]
    pub cwd: Option<Name>,
    /// There was no room for its further ancestors.
    #[serde(skip_serializing_if = "super::is_default")]
    pub more_ancestors: bool,
    /// There was no room for one of its paths.
    #[serde(skip_serializing_if = "super::is_default")]
    pub more_cgroups: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ancestor {
    pub pid: u32,
    pub name: Name,
}

impl Process {
    /// Takes what a supervisor has said of its service.
    pub fn join(&mut self, service: Arc<Service>) {
        self.main |= service.is_main(self.id.pid, self.ns_pid);
        self.service = Some(service);
    }

    #[must_use]
    pub fn terms(&self) -> Option<&Terms> {
        self.service.as_ref()?.terms.as_ref()
    }

    /// From its parent up, as far as they are known.
    #[must_use]
    pub fn ancestors(&self) -> &[Ancestor] {
        self.lineage.as_ref().map_or(&[], |lineage| &lineage.ancestors)
    }

    /// Whether its unit is known to have been running as usual `at` that moment.
    #[must_use]
    pub fn was_active(&self, at: super::Moment) -> bool {
        self.terms().and_then(|terms| terms.active.as_ref()).is_some_and(|span| span.contains(&at))
    }

    /// Whether `source` is its service's supervisor.
    #[must_use]
    pub fn is_supervised_by(&self, source: &Source) -> bool {
        let both = self.service.as_ref().zip(source.sender());
        both.is_some_and(|(service, sender)| service.supervisor.acts_through(sender))
    }

    /// The name that people know it by: the script's, or the kernel's made whole.
    #[must_use]
    pub fn title<'a>(&'a self, program: Option<&'a Program>) -> &'a Name {
        match program {
            Some(Program { script: Some(script), .. }) => script,
            Some(program) if self.name.may_be_cut_from(program.name.raw()) => &program.name,
            _ => &self.name,
        }
    }

    #[must_use]
    pub fn runtime(&self, program: Option<&Program>) -> Option<Runtime> {
        let read = program.and_then(|program| program.runtime);
        read.or_else(|| super::interpreter::runtime_of(self.name.raw()))
    }

    /// Whether it is PID 1 of its namespace.
    #[must_use]
    pub fn is_init(&self) -> bool {
        self.ns_pid.unwrap_or(self.id.pid) == 1
    }

    /// Whether its master may retire it as it pleases.
    #[must_use]
    pub fn is_worker(&self) -> bool {
        self.forked && !self.main
    }
}

pub(super) fn pid<S: Serializer>(id: &ProcessId, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_u32(id.pid)
}

/// How a process exited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(u8),
    Signal { signal: Signal, core: bool },
}

impl Exit {
    #[must_use]
    pub fn from_wait_status(status: u32) -> Self {
        let [low, code, ..] = status.to_le_bytes();
        match Signal::new(low & 0x7f) {
            Some(signal) => Self::Signal { signal, core: low & 0x80 != 0 },
            None => Self::Code(code),
        }
    }

    #[must_use]
    pub fn signal(self) -> Option<Signal> {
        match self {
            Self::Signal { signal, .. } => Some(signal),
            Self::Code(_) => None,
        }
    }

    /// The status as a shell shows it.
    #[must_use]
    pub fn status(self) -> u8 {
        match self {
            Self::Code(code) => code,
            Self::Signal { signal, .. } => 128 + signal.number(),
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited {code}"),
            Self::Signal { signal, core: false } => write!(f, "died of {signal}"),
            Self::Signal { signal, core: true } => write!(f, "died of {signal} and dumped core"),
        }
    }
}

impl Serialize for Exit {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(Some(3))?;
        map.serialize_entry("code", &self.signal().is_none().then(|| self.status()))?;
        map.serialize_entry("signal", &self.signal())?;
        map.serialize_entry("core", &matches!(self, Self::Signal { core: true, .. }))?;
        map.end()
    }
}

/// What a process runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Program {
    /// The executable's file name.
    pub name: Name,
    /// The script or module that an interpreter was given.
    pub script: Option<Name>,
    /// The folder of its script, as it was given: that may be from its working folder, or none.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub folder: Option<Name>,
    /// It may have a script, which lay beyond what was read or could be an option's value.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub script_unknown: bool,
    /// The whole command line, under `--args`.
    pub line: Option<Name>,
    pub runtime: Option<Runtime>,
    /// Its script, or else its executable, is in a directory that the distribution fills.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub packaged: bool,
}

/// What a program is written in, which decides the fix.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
pub enum Runtime {
    Go,
    Rust,
    Python,
    Node,
    #[strum(to_string = "JVM")]
    #[value(alias = "java")]
    Jvm,
    #[strum(to_string = "shell")]
    Shell,
    C,
}
