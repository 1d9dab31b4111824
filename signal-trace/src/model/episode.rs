//! Stops that were parts of one event, such as a reboot or `compose down`.

use std::{ops::Range, sync::Arc, time::Duration};

use jiff::Timestamp;

use super::{Name, Source, Verdict};

#[derive(Clone, Debug, PartialEq)]
pub struct Episode {
    pub occasion: Occasion,
    pub time: Timestamp,
    pub length: Duration,
    /// By time, but with each followed by those under it. An index elsewhere is a place in this.
    pub members: Vec<Member>,
    /// The members that its length is made of, by time.
    pub chain: Vec<usize>,
    /// The member with the largest part of the chain, and any that were as slow. It is empty where
    /// none stands out.
    pub culprits: Vec<usize>,
}

/// What makes its stops one event.
#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Occasion {
    /// The host went down.
    Shutdown,
    Compose(Name),
    /// "shop/api-7d9f".
    Pod(Name),
    /// The rest are under the first.
    Family,
    /// One sender asked them together, or in turn.
    Sender,
}

/// A stop in an episode. Its times count from the episode's beginning.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub verdict: Arc<Verdict>,
    /// From its request, or from when its unit began to stop.
    pub span: Range<Duration>,
    /// The member that asked it, or else its parent or its service's main process.
    pub under: Option<usize>,
    pub is_asked_from_above: bool,
    /// The member whose end its sender waited for, before asking it.
    pub after: Option<usize>,
    /// The member under it whose end it waited for, or was still waiting for.
    pub waited_for: Option<usize>,
    /// Its parts of the chain, by time.
    pub held: Vec<Range<Duration>>,
    /// The stops of its workers and helpers that have nothing to tell, and so are no members.
    pub workers: Vec<u64>,
}

impl Episode {
    /// Its stops, with the workers'.
    #[must_use]
    pub fn size(&self) -> usize {
        self.members.iter().map(|member| 1 + member.workers.len()).sum()
    }

    /// The place of the member that a stop is, or is a worker of.
    #[must_use]
    pub fn place_of(&self, stop: u64) -> Option<usize> {
        self.members.iter().position(|it| it.verdict.id == stop || it.workers.contains(&stop))
    }

    /// The members that one is under, from the nearest up.
    pub fn above(&self, place: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.members[place].under, |place| self.members[*place].under)
    }
}

impl Member {
    #[must_use]
    pub fn took(&self) -> Duration {
        self.span.end.saturating_sub(self.span.start)
    }

    /// How much of the episode's length is its own.
    #[must_use]
    pub fn time_held(&self) -> Duration {
        self.held.iter().map(|part| part.end.saturating_sub(part.start)).sum()
    }

    #[must_use]
    pub fn asked_by(&self) -> Option<&Source> {
        self.verdict.signals.first().map(|first| &first.from)
    }
}
