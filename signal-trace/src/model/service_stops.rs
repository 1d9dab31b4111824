//! A service's stops, added up.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::Serialize;

use super::{
    Ending, Grace, Name, Verdict,
    time::{optional_seconds, seconds},
};

#[derive(Serialize)]
pub struct ServiceStops {
    pub name: Name,
    /// A service's workers are counted apart from their master.
    pub workers: bool,
    pub stops: u64,
    pub errors: u64,
    pub warnings: u64,
    pub endings: BTreeMap<Ending, u64>,
    /// The drains that ran to their end.
    #[serde(rename = "drain")]
    pub finished: Option<DrainTimes>,
    /// The rest, each of which needed longer than it got.
    pub unfinished: Option<DrainTimes>,
    /// The least grace that leaves room for every stop of the service, its workers' included.
    /// `None` if none was asked for, or the time that one needed is not known.
    #[serde(rename = "enough_grace_s", serialize_with = "optional_seconds")]
    pub enough_grace: Option<Duration>,
    /// By time.
    #[serde(skip)]
    pub verdicts: Vec<Arc<Verdict>>,
}

#[derive(Serialize)]
pub struct DrainTimes {
    pub count: usize,
    #[serde(rename = "median_s", serialize_with = "seconds")]
    pub median: Duration,
    #[serde(rename = "p95_s", serialize_with = "seconds")]
    pub p95: Duration,
    #[serde(rename = "longest_s", serialize_with = "seconds")]
    pub longest: Duration,
    /// That of the longest.
    pub grace: Grace,
}

impl ServiceStops {
    /// Whichever of its two kinds of drain has the longest.
    #[must_use]
    pub fn slowest(&self) -> Option<&DrainTimes> {
        self.finished.iter().chain(&self.unfinished).max_by_key(|times| times.longest)
    }
}
