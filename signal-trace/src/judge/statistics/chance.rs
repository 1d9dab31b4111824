//! Whether a difference between two samples is more than chance would make.
//!
//! A host has many services and a gate runs often, so each test is far stricter than is usual.
#![expect(clippy::cast_precision_loss, reason = "no count of stops comes near 2^53")]

use std::time::Duration;

use super::times::Times;
use crate::model::Statistic;

/// The least growth, of a time or a rate, that is a change: between none and a doubling.
const GROWTH: f64 = 1.5;
/// Less than this is nothing to any grace, and a busier machine is enough to cause it.
const LEAST_CHANGE: Duration = Duration::from_millis(100);
/// A difference must be this many times its standard error.
const STANDARD_ERRORS: f64 = 5.0;
/// The same for ranks, which assume nothing of the times: once in 10,000.
const STANDARD_ERRORS_OF_RANKS: f64 = 3.7;
/// Any drain varies this much with the scheduler and its own polling, though a few may not show it.
const JITTER: Duration = Duration::from_millis(35);
/// Times are compared by their ratios, with this added so that 2 ms and 4 ms are alike.
const PADDING: Duration = Duration::from_millis(100);
/// A finding is gone once as many stops would have been without it no more often than this.
const LUCK: f64 = 0.05;

#[derive(Clone, Copy)]
pub struct Rate {
    pub count: usize,
    pub of: usize,
}

impl Rate {
    fn share(self) -> f64 {
        self.count as f64 / self.of.max(1) as f64
    }

    /// Twice the log-likelihood of its counts, were this its true rate.
    fn fit(self) -> f64 {
        let counts = [self.count, self.of - self.count].into_iter().filter(|count| *count > 0);
        counts.map(|count| 2.0 * count as f64 * Self { count, ..self }.share().ln()).sum()
    }

    /// The G-test.
    pub fn has_grown_from(self, before: Self) -> bool {
        let both = Self { count: before.count + self.count, of: before.of + self.of };
        self.share() >= before.share() * GROWTH
            && before.fit() + self.fit() - both.fit() >= STANDARD_ERRORS.powi(2)
    }

    /// Whether, at this rate, it would have shown in so many stops.
    pub fn would_show_in(self, stops: usize) -> bool {
        (1.0 - self.share()).powf(stops as f64) <= LUCK
    }
}

/// The shortest time that is a change from this one.
pub fn grown(time: Duration) -> Duration {
    let scaled = Duration::try_from_secs_f64(time.as_secs_f64() * GROWTH);
    scaled.unwrap_or(Duration::MAX).max(time.saturating_add(LEAST_CHANGE))
}

/// Whether the times `now` are on the whole longer than those `before`.
pub fn are_longer(before: &Times, now: &Times) -> bool {
    rank_higher(before, now) || stand_clear(before, now)
}

/// Mann and Whitney's test, which takes about ten times on each side.
fn rank_higher(before: &Times, now: &Times) -> bool {
    let wins = now.iter().map(|time| before.partition_point(|earlier| earlier < time));
    let (wins, pairs) = (wins.sum::<usize>() as f64, (before.len() * now.len()) as f64);
    let error = (pairs * (before.len() + now.len() + 1) as f64 / 12.0).sqrt();
    wins - pairs / 2.0 >= STANDARD_ERRORS_OF_RANKS * error
}

/// For fewer: each is longer than all before, by far more than either side varies within itself.
fn stand_clear(before: &Times, now: &Times) -> bool {
    let margin = STANDARD_ERRORS * (1.0 / before.len() as f64 + 1.0 / now.len() as f64).sqrt();
    let (was, is) = (Logarithms::of(before), Logarithms::of(now));
    let spread = ((was.squares + is.squares) / (before.len() + now.len() - 1) as f64).sqrt();
    let (longest, median) = (before[before.len() - 1], now.get(Statistic::Median));
    let growth = median.saturating_sub(before.get(Statistic::Median));
    now[0] > longest
        && median >= grown(longest)
        && is.mean - was.mean >= margin * spread
        && growth >= JITTER.mul_f64(margin)
}

struct Logarithms {
    mean: f64,
    /// The sum of their squared distances from the mean.
    squares: f64,
}

impl Logarithms {
    fn of(times: &Times) -> Self {
        let all = || times.iter().map(|time| time.saturating_add(PADDING).as_secs_f64().ln());
        let mean = all().sum::<f64>() / times.len() as f64;
        Self { mean, squares: all().map(|it| (it - mean).powi(2)).sum() }
    }
}
