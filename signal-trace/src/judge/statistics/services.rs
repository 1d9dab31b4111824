//! Adds stops up by service.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc, time::Duration};

use super::times::Times;
use crate::{
    judge::{
        facts::MOST_OF_THE_GRACE,
        rules::{GraceOverrun, Rule as _},
    },
    model::{DrainTimes, Name, ServiceStops, Statistic, Summary, Verdict},
};

/// The worst first.
pub fn services(stops: &[Arc<Verdict>]) -> Vec<ServiceStops> {
    let mut groups: BTreeMap<_, [Vec<_>; 2]> = BTreeMap::new();
    for verdict in stops {
        let [main, workers] = groups.entry(verdict.process.workload()).or_default();
        if verdict.process.is_subordinate() { workers } else { main }.push(Arc::clone(verdict));
    }
    let mut services = Vec::new();
    for (name, groups) in groups {
        let enough = enough_grace(groups.iter().flatten());
        let rows = groups.into_iter().filter(|verdicts| !verdicts.is_empty());
        services.extend(rows.map(|verdicts| add_up(name.clone(), verdicts, enough)));
    }
    services.sort_by_key(|it| Reverse((it.errors, it.warnings, it.slowest().map(|it| it.longest))));
    services
}

fn add_up(name: Name, verdicts: Vec<Arc<Verdict>>, enough_grace: Option<Duration>) -> ServiceStops {
    let (mut summary, mut endings) = (Summary::default(), BTreeMap::new());
    for verdict in &verdicts {
        summary.count(verdict);
        *endings.entry(verdict.ending).or_default() += 1;
    }
    let asked = || verdicts.iter().filter(|verdict| verdict.was_asked());
    ServiceStops {
        name,
        workers: verdicts[0].process.is_subordinate(),
        stops: summary.stops,
        errors: summary.errors,
        warnings: summary.warnings,
        endings,
        finished: drain_times(asked().filter(|it| it.ending.is_finished())),
        unfinished: drain_times(asked().filter(|it| !it.ending.is_finished())),
        enough_grace,
        verdicts,
    }
}

fn drain_times<'a>(stops: impl Iterator<Item = &'a Arc<Verdict>> + Clone) -> Option<DrainTimes> {
    let longest = stops.clone().max_by_key(|verdict| verdict.drain)?;
    let times = Times::of(stops.map(|verdict| verdict.drain))?;
    Some(DrainTimes {
        count: times.len(),
        median: times.get(Statistic::Median),
        p95: times.get(Statistic::P95),
        longest: longest.drain,
        grace: longest.grace,
    })
}

/// The least grace of which no stop would have used most. It is whole seconds, as settings are, and
/// from an hour on whole minutes, since no less is shown of such a time.
fn enough_grace<'a>(stops: impl Iterator<Item = &'a Arc<Verdict>>) -> Option<Duration> {
    let mut longest = None;
    for verdict in stops.filter(|it| has_a_say(it)) {
        longest = longest.max(Some(verdict.grace_needed.filter(|_| !verdict.uncertain)?));
    }
    let least = Duration::try_from_secs_f64(longest?.as_secs_f64() / MOST_OF_THE_GRACE).ok()?;
    let seconds = least.as_secs() + 1;
    Some(Duration::from_secs(if seconds > 3600 { seconds.next_multiple_of(60) } else { seconds }))
}

/// A kill that came with no request is nothing to a grace, unless it ended one, or may have.
fn has_a_say(verdict: &Verdict) -> bool {
    verdict.was_asked()
        || verdict.uncertain
        || verdict.findings.iter().any(|finding| *finding.kind == GraceOverrun::KIND)
}
