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

    /// "Its reason (until 2027-06-01): it holds no state."
    pub(in crate::judge) fn terms(&self) -> String {
        let until = self.until.map(|day| format!(" (until {day})")).unwrap_or_default();
        format!("Its reason{until}: {}.", self.reason.to_string().trim_end_matches('.'))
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

    /// The acceptance of a kind of finding that lasts longest.
    pub(in crate::judge) fn acceptance(&self, kind: &FindingKind) -> Option<&Acceptance> {
        let accepting = self.accepted.iter().filter(|it| it.kind == kind);
        accepting.max_by_key(|it| it.until.unwrap_or(Date::MAX))
    }

    /// Its accepted findings of which there is none among `findings`.
    pub fn unused<'a>(&self, findings: impl IntoIterator<Item = &'a Finding>) -> Vec<&Acceptance> {
        let found: Vec<_> = findings.into_iter().map(|finding| finding.kind).collect();
        self.accepted.iter().filter(|it| !found.contains(&it.kind)).collect()
    }
}
