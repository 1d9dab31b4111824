//! The order statistics of some durations.

use std::{ops::Deref, time::Duration};

use crate::model::Statistic;

/// The shortest first, and never empty.
pub struct Times(Vec<Duration>);

impl Times {
    pub fn of(times: impl Iterator<Item = Duration>) -> Option<Self> {
        let mut times: Vec<_> = times.collect();
        times.sort_unstable();
        (!times.is_empty()).then_some(Self(times))
    }

    /// The 95th percentile is the shortest time that 95% are within, so it is one that was seen.
    pub fn get(&self, statistic: Statistic) -> Duration {
        let count = self.len();
        match statistic {
            Statistic::Median => self[(count - 1) / 2].saturating_add(self[count / 2]) / 2,
            Statistic::P95 => self[(count * 95).div_ceil(100) - 1],
        }
    }
}

impl Deref for Times {
    type Target = [Duration];

    fn deref(&self) -> &[Duration] {
        &self.0
    }
}
