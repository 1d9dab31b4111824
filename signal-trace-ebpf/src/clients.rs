//! What the programs count of the clients of a stopping process. They read no payload.

use crate::record::{Header, Id};

/// For how long after a listener has closed its refusals are counted, in seconds.
pub const REFUSALS_SECONDS: u64 = 30;

/// A tally that keeps changing is sent this often, in milliseconds.
pub const NEWS_MILLISECONDS: u64 = 100;

/// What a tally counts. Each is an index of [`Tally::counts`].
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Count {
    /// Connections on which the server spoke last, or nobody spoke.
    Idle,
    /// Connections with a request that was read, and not answered.
    Unanswered,
    /// Connections with a request that was never read.
    Unread,
    /// Connections whose client had been waiting since well before the stop.
    Waiting,
    /// Connections on which the client spoke last, and may have wanted no answer.
    Unclear,
    /// Connections that were in a listener's queue as it closed.
    Queued,
    /// Attempts to connect to a port that the process had closed.
    Refused,
    /// The process's own attempts to use a port that another had closed.
    Missed,
}

shared! {
    /// The last time that something happened on a port.
    pub struct PortEvent {
        /// When it happened, or 0 if it never has.
        pub at: u64,
        /// The port's number.
        pub port: u64,
    }

    /// All that has been counted for one process. Its key is the process's [`Id`].
    pub struct Tally {
        /// By [`Count`].
        pub counts: [u32; 8],
        /// When it was last sent.
        pub sent: u64,
        /// When something was last closed that clients were making steady use of.
        pub busy: u64,
        /// The process closed a listener.
        pub closed: PortEvent,
        /// Someone listened on such a port again.
        pub reopened: PortEvent,
        /// Such a port refused a client.
        pub refused: PortEvent,
        /// The process failed to reach `dependency`.
        pub missed: PortEvent,
        /// Another process that had been asked to stop.
        pub dependency: Id,
    }

    /// A tally has changed. Changes that follow closely are left for the tool to fetch.
    pub struct Tallied {
        /// `flags` is unused.
        pub header: Header,
        /// The process that the tally is for.
        pub id: Id,
        /// The tally as it stands.
        pub tally: Tally,
    }
}

impl Tallied {
    /// The header's `kind`.
    pub const KIND: u16 = 16;
}
