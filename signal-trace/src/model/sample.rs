//! What procfs says about a process: the evidence for why a drain is stuck.

use serde::{Deserialize, Serialize};

use super::{Name, ProcessId, Program, SignalSet, is_default};

/// A wish of the engine's: that a process be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Probe {
    pub process: ProcessId,
    /// Whether threads, sockets and children are wanted as well as signals.
    pub deep: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    /// The process has exited.
    Gone,
    Alive(Box<Sample>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Sample {
    pub pending: SignalSet,
    /// Blocked in every thread.
    #[serde(skip)]
    pub blocked: SignalSet,
    #[serde(skip)]
    pub ignored: SignalSet,
    #[serde(skip)]
    pub caught: SignalSet,
    /// Set in a deep sample, like the fields below.
    #[serde(skip)]
    pub program: Option<Program>,
    /// Threads that are doing the same, the largest group first.
    pub threads: Vec<Threads>,
    /// Addresses, and the paths of Unix sockets.
    pub listening: Vec<Name>,
    /// Open TCP connections. `None` if its descriptors could not be read.
    pub connections: Option<u32>,
    /// Its own or a descendant's.
    #[serde(skip)]
    pub network: Network,
    #[serde(serialize_with = "outlines")]
    pub children: Vec<Child>,
    /// It has too many descendants to search, and one that was left out may be a server.
    #[serde(skip)]
    pub partial: bool,
    #[serde(skip)]
    pub pipes: Pipes,
    /// How long the host has been suspended since it booted. A process's start counts that
    /// time, and a [`Moment`](super::Moment) does not.
    #[serde(skip)]
    pub suspended_us: u64,
}

/// The JSON output leaves out what only the judge needs to know of a child.
fn outlines<S: serde::Serializer>(children: &[Child], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(children.iter().map(|child| Child {
        start: 0,
        pipes: Pipes::default(),
        ..child.clone()
    }))
}

impl Sample {
    /// Whether any thread is in `state`.
    #[must_use]
    pub fn has(&self, state: ThreadState) -> bool {
        self.threads.iter().any(|threads| threads.state == state)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Threads {
    pub state: ThreadState,
    /// The kernel function that they wait in.
    pub wait: Option<Name>,
    pub count: u32,
}

impl Threads {
    #[must_use]
    pub fn is_in_sigwait(&self) -> bool {
        self.wait.as_ref().is_some_and(|wait| wait.raw().contains("sigtimedwait"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ThreadState {
    Running,
    Sleeping,
    Uninterruptible,
    Stopped,
    /// Held by a debugger.
    Traced,
    /// Held by a cgroup freezer.
    Frozen,
    /// Releasing its memory and files.
    Exiting,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Child {
    pub pid: u32,
    pub name: Name,
    /// Its own or a descendant's.
    pub network: Network,
    /// As in a [`ProcessId`], but only to the clock tick.
    #[serde(default, skip_serializing_if = "is_default")]
    pub start: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pipes: Pipes,
}

/// The inodes of the pipes that are a process's standard input and output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pipes {
    pub input: Option<u64>,
    pub output: Option<u64>,
}

impl Pipes {
    #[must_use]
    pub fn feeds(self, reader: Self) -> bool {
        self.output.is_some() && self.output == reader.input
    }
}

/// The most that a process does with TCP or UDP.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Network {
    #[default]
    None,
    Client,
    Server,
}
