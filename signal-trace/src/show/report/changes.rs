//! The words for what has changed since the baseline.

use super::{Report, services};
use crate::{
    model::{Change, Comparison, Frequency, Measure, Pace, Trend, time::Brief},
    show::words,
};

pub const COLUMNS: [&str; 5] = ["Change", "Service", "What", "Baseline", "Now"];

/// The rows that a text or Markdown report has, besides all those that got worse.
const OTHERS: usize = 20;

/// "2 things got worse."
pub fn headline(comparison: &Comparison) -> String {
    match worse(comparison) {
        _ if comparison.in_both.is_empty() => "No service can be compared.".into(),
        0 => "Nothing got worse.".into(),
        worse => format!("{} got worse.", words::count(worse, "thing")),
    }
}

/// The sentences that say what was compared, and what the less obvious rows mean.
pub fn account(report: &Report, comparison: &Comparison) -> String {
    let Comparison {
        stops, shared_stops, thinned_stops, lost, in_both, only_before, only_now, ..
    } = comparison;
    let span = comparison.from.zip(comparison.to).map_or_else(String::new, |(from, to)| {
        let [from, to] = [from, to].map(|time| report.time(time));
        if from == to { format!(", at {from}") } else { format!(", from {from} to {to}") }
    });
    let has = |trend| comparison.changes.iter().any(|it| it.difference.trend == trend);
    let sentences = [
        Some(format!("The baseline has {}{span}.", words::count(*stops, "stop"))),
        (*shared_stops > 0)
            .then(|| format!("That leaves out {shared_stops} of this report's own.")),
        Some(format!(
            "{} stopped in both, {} only then, and {} only now.",
            words::count(in_both.len(), "service"),
            only_before.len(),
            only_now.len()
        )),
        (*lost > 0).then(|| format!("The baseline lost {}.", words::count(*lost, "stop event"))),
        (*thinned_stops > 0).then(|| {
            format!(
                "Drains and rates leave out {} from a time whose healthy stops were dropped.",
                words::count(*thinned_stops, "stop")
            )
        }),
        has(Trend::DrainLost).then(|| {
            "A drain-lost service used to drain and now dies of the signal, which counts as a warning.".into()
        }),
        has(Trend::MaybeDrainLost).then(|| {
            "A maybe-drain-lost service may have been starting up, or be another program of that name.".into()
        }),
        has(Trend::MaybeSlower)
            .then(|| "A maybe-slower drain could be chance; more stops would tell.".into()),
        has(Trend::Untested)
            .then(|| "An untested finding is gone, but too few stops could have shown it.".into()),
    ];
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// The rows of a text or Markdown report, and a sentence on the rest.
pub fn abridged(comparison: &Comparison) -> (impl Iterator<Item = [String; 5]>, Option<String>) {
    let shown = worse(comparison) + OTHERS;
    let rest = comparison.changes.len().saturating_sub(shown);
    let left_out = (rest > 0).then(|| {
        let rest = words::count(rest, "more row");
        format!("Not shown: {rest}, none of them worse. --format html or json has them all.")
    });
    (comparison.changes.iter().take(shown).map(cells), left_out)
}

fn worse(comparison: &Comparison) -> usize {
    comparison.changes.iter().filter(|it| it.difference.worse.is_some()).count()
}

/// A row under [`COLUMNS`].
pub fn cells(change: &Change) -> [String; 5] {
    let (what, before, now) = match change.difference.measure {
        Measure::Finding { finding, before, now } => {
            (finding.to_string(), frequency(before), frequency(now))
        }
        Measure::Drain { drain, before, now } => {
            (format!("{drain} drain"), pace(before), pace(now))
        }
    };
    let service = services::label(&change.service, change.workers);
    [change.difference.trend.to_string(), service, what, before, now]
}

fn frequency(frequency: Option<Frequency>) -> String {
    match frequency {
        None => "did not stop".into(),
        Some(Frequency { of: 0, .. }) => "no stop could show it".into(),
        Some(Frequency { severity: None, of, .. }) => {
            format!("none in {}", words::count(of, "stop"))
        }
        Some(Frequency { severity: Some(severity), stops, of }) => {
            format!("{severity} in {stops} of {}", words::count(of, "stop"))
        }
    }
}

fn pace(Pace { seconds, of, unfinished }: Pace) -> String {
    let unfinished =
        if unfinished > 0 { format!(", {unfinished} unfinished") } else { String::new() };
    format!("{} in {}{unfinished}", Brief(seconds), words::count(of, "stop"))
}
