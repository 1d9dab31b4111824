//! When the recorder was running. A missing recording must never look like a quiet night.

use jiff::Timestamp;
use serde::Serialize;

use crate::model::{EndReason, Name, time::utc};

#[derive(Default)]
pub struct Coverage {
    pub periods: Vec<Period>,
    /// What was wrong with the input, or missing from it, in sentences.
    pub notices: Vec<String>,
}

/// An unbroken stretch of recording.
#[derive(Clone, Debug, Serialize)]
pub struct Period {
    pub host: Name,
    pub boot: Name,
    #[serde(serialize_with = "utc")]
    pub from: Timestamp,
    #[serde(serialize_with = "utc")]
    pub to: Timestamp,
    pub watching: Name,
    pub ending: EndReason,
    pub lost: u64,
    /// The healthy stops that have been left out to make room.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinned: Option<Thinned>,
    /// When its run began, if the run was interrupted just before this.
    #[serde(skip)]
    pub due_since: Option<Timestamp>,
    /// False for a flight recorder's other signals, read without its stops.
    #[serde(skip)]
    pub has_stops: bool,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Thinned {
    pub stops: u64,
    /// From here on, every stop is there.
    #[serde(serialize_with = "utc")]
    pub until: Timestamp,
}

/// A time at which a host was not being recorded.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Gap {
    pub host: Name,
    #[serde(serialize_with = "utc")]
    pub from: Timestamp,
    #[serde(serialize_with = "utc")]
    pub to: Timestamp,
    /// The host rebooted during it.
    pub reboot: bool,
}

/// The part of a capture that was asked for.
#[derive(Clone, Default)]
pub struct Narrowing {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// The targets and the boot, in words.
    pub selections: Vec<Name>,
}

impl Narrowing {
    pub fn overlaps(&self, from: Timestamp, to: Timestamp) -> bool {
        self.since.is_none_or(|since| since <= to) && self.until.is_none_or(|until| from <= until)
    }
}

impl Coverage {
    /// Orders the periods by host and time, drops those out of scope, and returns the gaps between
    /// them and at the ends of the scope.
    pub fn settle(&mut self, scope: &Narrowing) -> Vec<Gap> {
        self.periods.retain(|period| period.has_stops);
        self.periods.sort_by(|one, other| (&one.host, one.from).cmp(&(&other.host, other.from)));
        let mut gaps = Vec::new();
        for periods in self.periods.chunk_by(|one, other| one.host == other.host) {
            let mut gap = |from: Option<Timestamp>, to: Option<Timestamp>, reboot| {
                let (from, to) = (from.max(scope.since), to.into_iter().chain(scope.until).min());
                if let Some((from, to)) = from.zip(to).filter(|(from, to)| from < to) {
                    gaps.push(Gap { host: periods[0].host.clone(), from, to, reboot });
                }
            };
            let mut covered: Option<&Period> = None;
            for period in periods {
                if covered.is_some_and(|last| last.boot != period.boot && last.to > period.from) {
                    self.notices.push(format!(
                        "Two boots of {} overlap at {:.0}: a clock was wrong, and a gap is not shown, or two hosts have that name.",
                        period.host, period.from
                    ));
                }
                gap(
                    covered.map(|last| last.to).or(scope.since).or(period.due_since),
                    Some(period.from),
                    covered.is_some_and(|last| last.boot != period.boot),
                );
                covered = covered.filter(|last| last.to > period.to).or(Some(period));
            }
            gap(covered.map(|last| last.to), None, false);
        }
        let span = self
            .periods
            .iter()
            .map(|period| period.from)
            .min()
            .zip(self.periods.iter().map(|period| period.to).max());
        self.periods.retain(|period| scope.overlaps(period.from, period.to));
        if let Some((from, to)) = span.filter(|_| self.periods.is_empty()) {
            self.notices.push(format!(
                "None of that time was recorded. The capture runs from {from:.0} to {to:.0}."
            ));
        }
        gaps
    }
}
