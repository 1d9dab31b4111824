//! What has changed since a baseline.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::{FindingKind, Name, Severity, Summary, time::seconds, verdict::optional_utc};

#[derive(Serialize)]
pub struct Comparison {
    /// The baseline's stops, and when the first and the last of them began.
    pub stops: usize,
    #[serde(serialize_with = "optional_utc")]
    pub from: Option<Timestamp>,
    #[serde(serialize_with = "optional_utc")]
    pub to: Option<Timestamp>,
    /// The stops that were left out of the baseline, for being the report's own.
    pub shared_stops: usize,
    /// The stops of either side that are from a time whose healthy stops were left out.
    pub thinned_stops: usize,
    /// The events that the baseline lost, and that a verdict may depend on.
    pub lost: u64,
    /// The services that stopped in both, in the baseline alone, and in the report alone.
    pub in_both: Vec<Name>,
    pub only_before: Vec<Name>,
    pub only_now: Vec<Name>,
    /// The worst first.
    pub changes: Vec<Change>,
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub service: Name,
    pub workers: bool,
    #[serde(flatten)]
    pub difference: Difference,
}

#[derive(Debug, Serialize)]
pub struct Difference {
    #[serde(rename = "change")]
    pub trend: Trend,
    /// What it counts as, if it is for the worse.
    pub worse: Option<Severity>,
    #[serde(flatten)]
    pub measure: Measure,
}

/// In the order of a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Trend {
    New,
    Raised,
    MoreOften,
    /// It always drained, and now always dies of the signal.
    DrainLost,
    Slower,
    /// It may be another program of the same name, or have been starting up.
    MaybeDrainLost,
    /// Chance could account for it.
    MaybeSlower,
    Mended,
    Lowered,
    Faster,
    /// The finding is gone, but too few stops could have shown it.
    Untested,
    /// The finding was there, and still is.
    Known,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Measure {
    /// A side is `None` where the service did not stop.
    Finding {
        finding: &'static FindingKind,
        before: Option<Frequency>,
        now: Option<Frequency>,
    },
    Drain {
        drain: Statistic,
        before: Pace,
        now: Pace,
    },
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Frequency {
    /// Its worst, or `None` if no stop had it.
    pub severity: Option<Severity>,
    /// The stops that had it at that severity.
    pub stops: usize,
    /// The stops that could have shown it.
    pub of: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
pub enum Statistic {
    #[strum(to_string = "median")]
    Median,
    #[strum(to_string = "95th percentile")]
    P95,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Pace {
    #[serde(serialize_with = "seconds")]
    pub seconds: Duration,
    /// The drains that it was taken from.
    pub of: usize,
    /// Those of them that needed longer than they got.
    pub unfinished: usize,
}

impl Comparison {
    /// A report's totals, with only what got worse as its errors and warnings.
    #[must_use]
    pub fn regressions(&self, totals: Summary) -> Summary {
        let count = |severity| {
            self.changes.iter().filter(|it| it.difference.worse == Some(severity)).count() as u64
        };
        Summary { errors: count(Severity::Error), warnings: count(Severity::Warning), ..totals }
    }
}
