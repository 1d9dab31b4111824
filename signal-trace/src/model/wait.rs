//! What a thread waits for.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Connections, Flow, Name, Party, is_default};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "for", rename_all = "kebab-case")]
pub enum Wait {
    /// It is running, or only waits for a core.
    Nothing,
    /// A sleep.
    Time,
    /// A mutex, a monitor or a semaphore.
    Lock {
        /// The thread that has it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        holder: Option<Name>,
    },
    #[expect(clippy::enum_variant_names, reason = "it is Go's own name")]
    WaitGroup,
    ChannelReceive,
    ChannelSend,
    /// Any of several channels.
    Select,
    /// A condition variable, an event or a latch.
    Condition,
    Queue,
    Future,
    /// The end of another thread.
    Thread,
    /// The program has ended, and its runtime waits for the threads that are no daemons.
    NonDaemonThreads,
    ShutdownHooks,
    /// A futex of which no more is known.
    Futex,
    Signal,
    /// A read, a write or a poll.
    Io {
        on: Vec<Resource>,
    },
    /// An `epoll`, less the loop's own plumbing.
    EventLoop {
        on: Vec<Resource>,
        #[serde(default, skip_serializing_if = "is_default")]
        timer: bool,
        /// These are all that keeps it alive, and it ends without them.
        #[serde(default, skip_serializing_if = "is_default")]
        exact: bool,
    },
    FileLock {
        path: Name,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        holder: Option<Party>,
    },
    Child {
        children: Vec<Party>,
    },
    /// Something else, in this function of the kernel.
    Kernel {
        function: Name,
    },
    #[default]
    #[serde(other)]
    Unknown,
}

/// What a descriptor, or several that are alike, leads to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Resource {
    Connections(Connections),
    Listener {
        address: Name,
    },
    /// Or a pair of sockets.
    Pipe {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        process: Option<Party>,
    },
    File {
        path: Name,
    },
    Child {
        process: Party,
    },
    /// Something else that an event loop has, in words.
    Handle {
        what: Name,
    },
    #[serde(other)]
    Other,
}

impl Wait {
    pub fn resources(&self) -> &[Resource] {
        match self {
            Self::Io { on } | Self::EventLoop { on, .. } => on,
            _ => &[],
        }
    }

    pub fn connections(&self) -> impl Iterator<Item = &Connections> {
        let resources = self.resources().iter();
        resources.filter_map(|it| if let Resource::Connections(it) = it { Some(it) } else { None })
    }

    /// How likely it is to be what holds a drain up, from 0 for a wait that any idle thread has.
    #[must_use]
    pub fn weight(&self) -> u8 {
        match self {
            Self::Nothing
            | Self::Lock { .. }
            | Self::FileLock { .. }
            | Self::ChannelSend
            | Self::Child { .. } => 2,
            Self::Io { on } | Self::EventLoop { on, .. } => {
                2 * u8::from(on.iter().any(|it| !matches!(it, Resource::Listener { .. })))
            }
            Self::Time | Self::Futex | Self::Signal | Self::Kernel { .. } | Self::Unknown => 0,
            _ => 1,
        }
    }

    /// Whether it only listens to connections on which nothing is owed, as a subscriber does.
    #[must_use]
    pub fn is_passive(&self) -> bool {
        let is_quiet =
            |it: &Resource| matches!(it, Resource::Connections(it) if it.flow == Flow::Open);
        !self.resources().is_empty() && self.resources().iter().all(is_quiet)
    }

    /// Whether a thread that is found in it time and again may yet be getting somewhere.
    #[must_use]
    pub fn may_be_moving(&self) -> bool {
        matches!(self, Self::Nothing | Self::Time) || self.connections().any(Connections::is_lively)
    }

    /// Whether it is for other work of its own to end, as a drain's own wait is.
    #[must_use]
    pub fn is_for_other_work(&self) -> bool {
        matches!(self, Self::WaitGroup | Self::Thread | Self::Future)
    }

    /// "waits for a lock", or "is busy".
    #[must_use]
    pub fn present(&self) -> String {
        if *self == Self::Nothing { "is busy".into() } else { format!("waits{}", Object(self)) }
    }

    /// "waiting for a lock", or "busy".
    #[must_use]
    pub fn ongoing(&self) -> String {
        if *self == Self::Nothing { "busy".into() } else { format!("waiting{}", Object(self)) }
    }
}

/// What follows "waits", with a space before it.
struct Object<'a>(&'a Wait);

impl fmt::Display for Object<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = match self.0 {
            Wait::Nothing | Wait::Unknown => return Ok(()),
            Wait::Time => "in a sleep",
            Wait::Lock { holder: None } => "for a lock",
            Wait::Lock { holder: Some(holder) } => {
                &format!("for a lock that thread {holder} holds")
            }
            Wait::WaitGroup => "for a WaitGroup",
            Wait::ChannelReceive => "to receive from a channel",
            Wait::ChannelSend => "to send on a channel",
            Wait::Select => "in a select",
            Wait::Condition => "to be notified",
            Wait::Queue => "on a queue",
            Wait::Future => "for a future",
            Wait::Thread => "for a thread to end",
            Wait::NonDaemonThreads => "for the non-daemon threads",
            Wait::ShutdownHooks => "for the shutdown hooks",
            Wait::Futex => "for another thread",
            Wait::Signal => "for a signal",
            Wait::Io { on } if on.is_empty() => "for input or output",
            Wait::Io { on } => &format!("on {}", Resource::list(on)),
            Wait::EventLoop { on, timer, exact } => match (on.is_empty(), timer) {
                (false, true) if *exact => {
                    &format!("in an event loop, on a timer and {}", Resource::list(on))
                }
                (true, true) => "in an event loop, for a timer",
                (true, false) => "in an event loop",
                (false, _) => &format!("in an event loop, on {}", Resource::list(on)),
            },
            Wait::FileLock { path, holder: None } => &format!("for the lock on {path}"),
            Wait::FileLock { path, holder: Some(holder) } => {
                &format!("for the lock on {path}, held by {holder}")
            }
            Wait::Child { children } => &format!("for its child {}", joined(children)),
            Wait::Kernel { function } => &format!("in the kernel's {function}"),
        };
        write!(f, " {words}")
    }
}

impl Resource {
    /// "A and B", or "A and B and C and 2 more".
    #[must_use]
    pub fn list(all: &[Self]) -> String {
        joined(all)
    }
}

fn joined(all: &[impl fmt::Display]) -> String {
    const TOLD: usize = 3;
    let rest = (all.len() > TOLD).then(|| format!("{} more", all.len() - TOLD));
    all.iter().take(TOLD).map(ToString::to_string).chain(rest).collect::<Vec<_>>().join(" and ")
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connections(connections) => connections.fmt(f),
            Self::Listener { address } => write!(f, "the listener at {address}"),
            Self::Pipe { process: Some(process) } => write!(f, "a pipe to {process}"),
            Self::Pipe { process: None } => f.write_str("a pipe"),
            Self::File { path } => path.fmt(f),
            Self::Child { process } => write!(f, "its child {process}"),
            Self::Handle { what } => what.fmt(f),
            Self::Other => f.write_str("a descriptor"),
        }
    }
}
