//! A look into a process whose drain lasts: where its threads are, and what they wait for.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Connections, Moment, Name, ProcessId, Stack, is_default,
    time::{optional_seconds, utc},
};

/// A wish of the engine's: that a process be looked into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LookRequest {
    pub process: ProcessId,
    /// Where there is no time for all, the lowest go first.
    pub rank: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Look {
    /// In the order of [`Stack::rank`].
    pub stacks: Vec<Stack>,
    /// The threads whose stacks there was no room for.
    #[serde(skip_serializing_if = "is_default")]
    pub threads_omitted: u32,
    /// Why its own stacks have no frames.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unread: Option<Name>,
    /// The runtime has taken a signal, and has not yet called the program's handler.
    #[serde(skip_serializing_if = "is_default")]
    pub handler_is_due: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub connections: Vec<Connections>,
}

impl Look {
    /// One that has failed, and `why`.
    #[must_use]
    pub fn unread(why: &str) -> Self {
        Self { unread: Some(why.into()), ..Self::default() }
    }

    /// The stacks that can tell why the drain lasts, the most telling first.
    pub fn telling(&self) -> impl Iterator<Item = &Stack> + Clone {
        self.stacks.iter().filter(|stack| stack.tells())
    }
}

/// A look, when it was taken, and how it compares with those before it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TimedLook {
    #[serde(serialize_with = "utc")]
    pub time: Timestamp,
    #[serde(skip)]
    pub at: Moment,
    /// For how long the looks have shown the same. `None` for the first, and zero after a change.
    #[serde(rename = "unchanged_for_s", serialize_with = "optional_seconds")]
    pub unchanged_for: Option<Duration>,
    /// Less work was left than at the look before.
    #[serde(skip_serializing_if = "is_default")]
    pub progressing: bool,
    /// What it comes to, in a sentence. Names in it are already safe to show.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reading: Option<String>,
    #[serde(flatten)]
    pub look: Arc<Look>,
}
