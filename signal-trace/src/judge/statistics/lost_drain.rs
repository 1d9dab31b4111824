//! Whether a service that used to drain now dies of the signal. That is only a note on each stop,
//! since it suits a helper, but the baseline shows that this one had work to finish.

use std::time::Duration;

use super::{chance::grown, findings::frequency, outline::Outline, times::Times};
use crate::{
    judge::rules::{NoDrain, Rule as _},
    model::{Difference, Ending, Measure, Severity, Statistic, Trend},
};

pub fn compare(before: &[Outline], now: &[Outline]) -> Option<Difference> {
    let finding = &NoDrain::KIND;
    // As an error or a warning, it is compared like any other.
    let is_a_note = |stop: &Outline| stop.severity_of(finding) <= Some(Severity::Note);
    let [was, is] =
        [before, now].map(|stops| stops.iter().filter(|it| it.is_fair()).collect::<Vec<_>>());
    let is_lost = always_drained(&was)
        && !is.is_empty()
        && is.iter().all(|stop| stop.has_unaccepted_no_drain)
        && before.iter().chain(now).all(is_a_note);
    is_lost.then(|| {
        let is_sure = is_one_program(&was, &is) && had_started_up(&was, &is);
        Difference {
            trend: if is_sure { Trend::DrainLost } else { Trend::MaybeDrainLost },
            worse: is_sure.then_some(Severity::Warning),
            measure: Measure::Finding {
                finding,
                before: Some(frequency(finding, before)),
                now: Some(frequency(finding, now)),
            },
        }
    })
}

/// None died of the signal, and most took a time that tells them from one that did.
fn always_drained(stops: &[&Outline]) -> bool {
    let finished = stops.iter().filter(|stop| stop.ending.is_finished());
    stops.iter().all(|stop| stop.ending != Ending::Terminated)
        && Times::of(finished.map(|stop| stop.drain))
            .is_some_and(|times| times.get(Statistic::Median) >= grown(Duration::ZERO))
}

fn is_one_program(before: &[&Outline], now: &[&Outline]) -> bool {
    let known: foldhash::HashSet<_> = before.iter().filter_map(|stop| stop.identity).collect();
    now.iter().filter_map(|stop| stop.identity).any(|identity| known.contains(&identity))
}

/// Whether one of those `now` was past start-up, or about as old as one that had a handler `before`.
fn had_started_up(before: &[&Outline], now: &[&Outline]) -> bool {
    let youngest = before.iter().filter_map(|stop| stop.age).min();
    let is_old_enough =
        |age| age >= NoDrain::STARTING_UP || youngest.is_some_and(|it| grown(age) >= it);
    now.iter().any(|stop| stop.age.is_none_or(is_old_enough))
}
