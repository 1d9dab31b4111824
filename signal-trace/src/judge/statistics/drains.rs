//! Whether a service's drains have become slower or faster.

use std::time::Duration;

use super::{
    chance::{self, Rate, grown},
    outline::Outline,
    times::Times,
};
use crate::{
    judge::rules::{ConnectionsRefused, NotForwarded, RequestsCut, Rule as _, WorkersCutOff},
    model::{Difference, Ending, FindingKind, Measure, Pace, Severity, Statistic, Trend},
};

/// The findings of a stop that left too soon. Mending one is meant to make the drain longer.
const HASTE: [&FindingKind; 4] =
    [&RequestsCut::KIND, &ConnectionsRefused::KIND, &NotForwarded::KIND, &WorkersCutOff::KIND];

#[derive(Clone, Copy)]
pub struct Drain {
    pub took: Duration,
    /// Otherwise it needed longer than it took, by no one knows how much.
    pub is_finished: bool,
}

pub fn compare(before: &[Outline], now: &[Outline]) -> Option<Difference> {
    difference(&drains(before, now), &drains(now, before))
}

/// Those of `stops` that are a fair sample, for a comparison with `others`.
fn drains(stops: &[Outline], others: &[Outline]) -> Vec<Drain> {
    let is_mended = |kind: &&FindingKind| others.iter().all(|it| it.severity_of(kind).is_none());
    let mended: Vec<_> = HASTE.into_iter().filter(is_mended).collect();
    // A process that died of the signal had no drain, and to gain one is no slowing down.
    let is_fair = |stop: &&Outline| stop.is_fair() && stop.ending != Ending::Terminated;
    let drain = |stop: &Outline| Drain {
        took: stop.drain,
        is_finished: stop.ending.is_finished()
            && mended.iter().all(|kind| stop.severity_of(kind).is_none()),
    };
    stops.iter().filter(is_fair).map(drain).collect()
}

pub fn difference(before: &[Drain], now: &[Drain]) -> Option<Difference> {
    let (trend, drain, before, now) = if let Some(it) = Slowing::between(before, now) {
        (if it.is_sure { Trend::Slower } else { Trend::MaybeSlower }, it.by, it.from, it.to)
    } else {
        let it = Slowing::between(now, before).filter(|it| it.is_sure)?;
        (Trend::Faster, it.by, it.to, it.from)
    };
    let worse = (trend == Trend::Slower).then_some(Severity::Error);
    Some(Difference { trend, worse, measure: Measure::Drain { drain, before, now } })
}

struct Slowing {
    by: Statistic,
    from: Pace,
    to: Pace,
    is_sure: bool,
}

impl Slowing {
    /// An unfinished drain counts in whichever way speaks against it: as endless among the `quick`,
    /// and among the `slow` as no longer than it got.
    fn between(quick: &[Drain], slow: &[Drain]) -> Option<Self> {
        let at_most = |it: &Drain| if it.is_finished { it.took } else { Duration::MAX };
        let from = Times::of(quick.iter().map(at_most))?;
        let to = Times::of(slow.iter().map(|it| it.took))?;
        let has_grown = |by| to.get(by) >= grown(from.get(by));
        let pace = |times: &Times, drains: &[Drain], by| Pace {
            seconds: times.get(by),
            of: drains.len(),
            unfinished: drains.iter().filter(|it| !it.is_finished).count(),
        };
        let slowing = |by, is_sure| Self {
            by,
            from: pace(&from, quick, by),
            to: pace(&to, slow, by),
            is_sure,
        };
        // Where most stops find nothing to do, only the slowest show a change.
        let tail = |times: &Times| {
            let usual = times.partition_point(|time| *time < grown(from.get(Statistic::P95)));
            Rate { count: times.len() - usual, of: times.len() }
        };
        if has_grown(Statistic::Median) && chance::are_longer(&from, &to) {
            Some(slowing(Statistic::Median, true))
        } else if has_grown(Statistic::P95) && tail(&to).has_grown_from(tail(&from)) {
            Some(slowing(Statistic::P95, true))
        } else {
            has_grown(Statistic::Median).then(|| slowing(Statistic::Median, false))
        }
    }
}
