//! The open connections of a process, and whoever is at the other end of a wait.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Name, Wait, is_default, time::Brief};

/// Connections that are alike.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Connections {
    pub count: u32,
    pub direction: Direction,
    /// An address or a path. That of a public client is personal data, and is never kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<Name>,
    /// The port, or the path, that inbound ones came to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local: Option<Name>,
    /// At the other end of the first of them, if that is on this host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process: Option<Party>,
    #[serde(skip_serializing_if = "is_default")]
    pub flow: Flow,
    /// For how long none of them has carried data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub silent_ms: Option<u32>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Inbound,
    Outbound,
    #[default]
    Unknown,
}

/// Whose turn it is on a connection. Those that can hold a drain up come first.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum Flow {
    Connecting,
    /// The peer is not taking what is written.
    Clogged,
    /// Whoever opened it spoke last, and has had no answer.
    Unanswered,
    ClosedByPeer,
    #[default]
    Open,
}

/// Another process, and what that in turn waits for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Party {
    pub pid: u32,
    pub name: Name,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait: Option<Box<Wait>>,
}

impl Connections {
    /// Whether they are outbound, and it is the peer's turn.
    #[must_use]
    pub fn await_their_peer(&self) -> bool {
        self.direction == Direction::Outbound && self.flow <= Flow::Unanswered && !self.is_lively()
    }

    /// Whether one of them has just carried data.
    #[must_use]
    pub fn is_lively(&self) -> bool {
        const JUST_MS: u32 = 500;
        self.flow >= Flow::Unanswered && self.silent_ms.is_some_and(|it| it < JUST_MS)
    }
}

/// "1 connection to 10.0.3.7:5432 (postgres, pid 90), unanswered for 29s".
impl fmt::Display for Connections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.count == 1 { "" } else { "s" };
        write!(f, "{} connection{plural}", self.count)?;
        match (self.direction, &self.peer) {
            (Direction::Inbound, Some(peer)) => write!(f, " from {peer}"),
            (Direction::Inbound, None) if self.count == 1 => write!(f, " from a client"),
            (Direction::Inbound, None) => write!(f, " from clients"),
            (Direction::Outbound, Some(peer)) => write!(f, " to {peer}"),
            (Direction::Outbound, None) => write!(f, " to other peers"),
            (Direction::Unknown, Some(peer)) => write!(f, " with {peer}"),
            (Direction::Unknown, None) => Ok(()),
        }?;
        if let Some(Party { name, pid, .. }) = &self.process {
            write!(f, " ({name}, pid {pid})")?;
        }
        if let Some(local) = &self.local {
            write!(f, " on {local}")?;
        }
        let silent = self.silent_ms.map(|it| Brief(Duration::from_secs((it / 1000).into())));
        match (self.flow, silent.filter(|silent| !silent.0.is_zero())) {
            (Flow::Connecting, _) => write!(f, ", still connecting"),
            (Flow::Clogged, _) => write!(f, ", whose peer is not reading"),
            (Flow::ClosedByPeer, _) => write!(f, ", closed by the peer"),
            (Flow::Unanswered, Some(silent)) => write!(f, ", unanswered for {silent}"),
            (Flow::Open, Some(silent)) => write!(f, ", silent for {silent}"),
            (_, None) => Ok(()),
        }
    }
}

/// "sleep (91), which waits in a sleep".
impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.pid)?;
        self.wait.iter().try_for_each(|wait| write!(f, ", which {}", wait.present()))
    }
}
