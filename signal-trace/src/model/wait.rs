//! What a thread waits for.

use serde::{Deserialize, Serialize};

use super::Name;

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
    #[default]
    #[serde(other)]
    Unknown,
}
