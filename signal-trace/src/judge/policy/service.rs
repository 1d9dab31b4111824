//! What the config file says of one service.

use std::time::Duration;

use jiff::{Timestamp, civil::Date, tz::TimeZone};

use super::{Match, Overrides};
use crate::model::{Finding, FindingKind, Name, Signal};

#[derive(Clone, Debug, Default)]
pub struct ServicePolicy {
    pub name: Name,
    /// `None` for a service that is only there to be checked.
    pub matching: Option<Match>,
    pub grace: Option<Duration>,
    pub react: Option<Duration>,
    pub signal: Option<Signal>,
    pub accepted: Vec<Acceptance>,
}

/// A finding that a team has chosen to live with.
#[derive(Clone, Debug)]
pub struct Acceptance {
    pub kind: &'static FindingKind,
    pub reason: Name,
    /// The last day on which it holds.
    pub until: Option<Date>,
}

impl Acceptance {
    /// Days end by UTC, so that a capture is judged alike wherever it is read.
    #[must_use]
    pub fn holds_at(&self, time: Timestamp) -> bool {
        self.until.is_none_or(|until| TimeZone::UTC.to_datetime(time).date() <= until)
    }
}

impl ServicePolicy {
    /// The same, without what an option has set for every service.
    pub(super) fn giving_way_to(&self, options: &Overrides) -> Self {
        Self {
            grace: self.grace.filter(|_| options.grace.is_none()),
            react: self.react.filter(|_| options.react.is_none()),
            signal: self.signal.filter(|_| options.declared.is_empty()),
            ..self.clone()
        }
    }

    /// Its accepted findings of which there is none among `findings`.
    pub fn unused<'a>(&self, findings: impl IntoIterator<Item = &'a Finding>) -> Vec<&Acceptance> {
        let found: Vec<_> = findings.into_iter().map(|finding| finding.kind).collect();
        self.accepted.iter().filter(|it| !found.contains(&it.kind)).collect()
    }
}
