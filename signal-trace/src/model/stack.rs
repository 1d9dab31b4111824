//! Where the threads of a process are in its code. Names and lines only, and never a value.

use serde::{Deserialize, Serialize};

use super::{Name, Wait, is_default};

/// Threads or goroutines that are at the same place, and wait for the same.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stack {
    pub count: u32,
    /// The first few of their names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub threads: Vec<Name>,
    pub duty: Duty,
    pub wait: Wait,
    /// The innermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub frames: Vec<Frame>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub function: Name,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub origin: Origin,
}

/// Whose code a frame is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    /// The service's own.
    Own,
    /// A dependency's.
    Library,
    /// The language's runtime or standard library, or the C library.
    #[default]
    Runtime,
}

/// What a thread is to the exit of its process. Those that matter most come first.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum Duty {
    /// It is running a signal handler or a shutdown hook.
    Handler,
    Main,
    /// The runtime does not exit before it has ended.
    NonDaemon,
    #[default]
    Other,
    /// The runtime's own, such as a collector, or a pool's worker with nothing to do.
    Idle,
}
