//! What a stop cost the clients of its process.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Moment, Peer, ProcessId, is_default,
    time::{seconds, utc},
};

/// What has happened since the last such news of a process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClientNews {
    #[serde(skip_serializing_if = "is_default")]
    pub closed: Closed,
    /// It closed a listener.
    #[serde(skip_serializing_if = "is_default")]
    pub listener: Option<PortEvent>,
    /// When it last closed something that clients were making steady use of.
    #[serde(skip_serializing_if = "is_default")]
    pub busy: Option<Moment>,
    /// Clients came to a port that it had closed.
    #[serde(skip_serializing_if = "is_default")]
    pub refused: Option<Attempts>,
    /// Someone listened on such a port again.
    #[serde(skip_serializing_if = "is_default")]
    pub reopened: Option<PortEvent>,
    /// It tried to use a port that another stopping process had closed.
    #[serde(skip_serializing_if = "is_default")]
    pub missed: Option<Missed>,
    /// It has exited, and the kernel is still closing its sockets. More news will follow.
    #[serde(skip_serializing_if = "is_default")]
    pub closing: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PortEvent {
    pub port: u16,
    pub at: Moment,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempts {
    pub count: u32,
    pub last: PortEvent,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Missed {
    pub dependency: ProcessId,
    pub attempts: Attempts,
}

/// Accepted TCP connections, by what they were as their server closed them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Closed {
    /// The server spoke last, or nobody spoke.
    #[serde(skip_serializing_if = "is_default")]
    pub idle: u32,
    /// A request was read, and not answered.
    #[serde(skip_serializing_if = "is_default")]
    pub unanswered: u32,
    /// A request was never read.
    #[serde(skip_serializing_if = "is_default")]
    pub unread: u32,
    /// They were still in the listener's queue.
    #[serde(skip_serializing_if = "is_default")]
    pub queued: u32,
    /// The client had been waiting since well before the stop, perhaps by design.
    #[serde(skip_serializing_if = "is_default")]
    pub waiting: u32,
    /// The client spoke last, and may have wanted no answer.
    #[serde(skip_serializing_if = "is_default")]
    pub unclear: u32,
}

impl Closed {
    pub fn add(&mut self, more: Self) {
        self.idle = self.idle.saturating_add(more.idle);
        self.unanswered = self.unanswered.saturating_add(more.unanswered);
        self.unread = self.unread.saturating_add(more.unread);
        self.queued = self.queued.saturating_add(more.queued);
        self.waiting = self.waiting.saturating_add(more.waiting);
        self.unclear = self.unclear.saturating_add(more.unclear);
    }
}

/// A verdict's account of the clients. The first two counts are the judge's, and the rest are as seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Clients {
    /// The count of `requests-cut`, or 0.
    pub requests_cut: u64,
    /// The count of `connections-refused`, or 0.
    pub connections_refused: u64,
    pub closed: Closed,
    /// The first listener that it closed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listener: Option<ClosedListener>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused: Option<Refused>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct ClosedListener {
    pub port: u16,
    #[serde(rename = "closed", serialize_with = "utc")]
    pub time: Timestamp,
    #[serde(skip)]
    pub at: Moment,
}

/// Every connection that a closed port refused, health checks included.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Refused {
    pub count: u64,
    /// From the closing of the first listener to the last of them.
    #[serde(rename = "over_s", serialize_with = "seconds")]
    pub over: Duration,
}

/// Two processes that stopped in the wrong order.
#[derive(Clone, Debug, PartialEq)]
pub struct Misorder {
    pub dependent: Peer,
    pub dependency: Peer,
}

/// What a run could not see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unobserved {
    /// The connections that a closed port refused.
    Refusals,
    /// Anything about clients.
    #[serde(other)]
    Clients,
}
