//! What has become of each of a service's errors and warnings.

use std::collections::BTreeSet;

use super::{chance::Rate, outline::Outline};
use crate::{
    judge::rules::{
        AbortLooksClean, ConnectionsRefused, DiedOnReload, DirtyExit, GraceOverrun, NearMiss,
        NeedsThirdSignal, RequestsCut, Rule as _, SwallowedRepeat,
    },
    model::{Difference, Ending, FindingKind, Frequency, Measure, Severity, Trend},
};

const OF_A_REPEAT: [&FindingKind; 3] =
    [&SwallowedRepeat::KIND, &NeedsThirdSignal::KIND, &AbortLooksClean::KIND];
const OF_CLIENTS: [&FindingKind; 2] = [&RequestsCut::KIND, &ConnectionsRefused::KIND];
/// What is left of an overrun once the drain has a time limit, or a little more grace.
const LESS_THAN_AN_OVERRUN: [&FindingKind; 2] = [&NearMiss::KIND, &DirtyExit::KIND];

/// Workers stop in crowds and share one fate, so how often they have a finding is no evidence.
pub fn compare(before: &[Outline], now: &[Outline], are_workers: bool) -> Vec<Difference> {
    let findings = before.iter().chain(now).flat_map(|stop| &stop.findings);
    let bad = findings.filter(|(_, severity)| *severity > Severity::Note);
    let kinds: BTreeSet<_> = bad.map(|(kind, _)| *kind).collect();
    kinds.into_iter().map(|kind| difference(kind, before, now, are_workers)).collect()
}

fn difference(
    finding: &'static FindingKind,
    before: &[Outline],
    now: &[Outline],
    are_workers: bool,
) -> Difference {
    let earlier = forerunner(finding, before);
    let (was, is) = (frequency(earlier, before), frequency(finding, now));
    let is_more_often = |severity| {
        let fair_rate = |kind, stops: &[Outline]| {
            rate(kind, Some(severity), stops.iter().filter(|stop| !stop.is_among_thinned))
        };
        !are_workers
            && severity > Severity::Note
            && fair_rate(finding, now).has_grown_from(fair_rate(earlier, before))
    };
    let trend = match is.severity {
        None if (Rate { count: was.stops, of: was.of }).would_show_in(is.of) => Trend::Mended,
        None => Trend::Untested,
        Some(_) if was.severity <= Some(Severity::Note) => Trend::New,
        Some(_) if is.severity > was.severity => Trend::Raised,
        Some(severity) if is_more_often(severity) => Trend::MoreOften,
        Some(_) if is.severity < was.severity => Trend::Lowered,
        Some(_) => Trend::Known,
    };
    let (before, now) = ((!before.is_empty()).then_some(was), (!now.is_empty()).then_some(is));
    Difference {
        trend,
        worse: is
            .severity
            .filter(|_| matches!(trend, Trend::New | Trend::Raised | Trend::MoreOften)),
        measure: Measure::Finding { finding, before, now },
    }
}

/// The finding of the baseline that this one is set against: itself, or a worse that it replaces.
fn forerunner(kind: &'static FindingKind, before: &[Outline]) -> &'static FindingKind {
    let was_bad = |kind| before.iter().any(|stop| stop.severity_of(kind) > Some(Severity::Note));
    let overrun = &GraceOverrun::KIND;
    let replaces = LESS_THAN_AN_OVERRUN.contains(&kind) && !was_bad(kind) && was_bad(overrun);
    if replaces { overrun } else { kind }
}

pub fn frequency(kind: &FindingKind, stops: &[Outline]) -> Frequency {
    let severity = stops.iter().filter_map(|stop| stop.severity_of(kind)).max();
    let Rate { count, of } = rate(kind, severity, stops.iter());
    Frequency { severity, stops: count, of }
}

/// How many of the stops that could have shown a finding had it, at that severity or worse.
fn rate<'a>(
    kind: &FindingKind,
    least: Option<Severity>,
    stops: impl Iterator<Item = &'a Outline>,
) -> Rate {
    let mut rate = Rate { count: 0, of: 0 };
    for stop in stops {
        let severity = stop.severity_of(kind);
        rate.count += usize::from(severity.is_some() && severity >= least);
        rate.of += usize::from(severity.is_some() || could_show(stop, kind));
    }
    rate
}

/// Whether a stop's lack of a finding is evidence that the fault is gone.
fn could_show(stop: &Outline, kind: &FindingKind) -> bool {
    let Some(request) = stop.request else {
        return false;
    };
    // A drain that was cut short may have been on its way to the same fault.
    let is_finished = stop.ending.is_finished();
    if OF_A_REPEAT.contains(&kind) {
        request.was_repeated && (is_finished || stop.ending == Ending::Aborted)
    } else if OF_CLIENTS.contains(&kind) {
        is_finished && request.had_clients
    } else if *kind == NearMiss::KIND {
        let has_overrun = stop.severity_of(&GraceOverrun::KIND).is_some();
        is_finished && request.had_a_known_grace && !has_overrun
    } else {
        // A reload that goes well is no stop, and so is never seen.
        is_finished && *kind != DiedOnReload::KIND
    }
}
