//! Sets each service's stops beside those that it had in a baseline.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use foldhash::HashSet;

use super::{drains, findings, lost_drain, outline::Outline};
use crate::model::{Change, Comparison, Name, Period, ServiceStops, Summary};

/// By a service's name, and whether they are its workers'.
type Outlines = BTreeMap<(Name, bool), Vec<Outline>>;

/// What is kept of a baseline.
pub struct EarlierStops {
    outlines: Outlines,
    lost: u64,
}

impl EarlierStops {
    #[must_use]
    pub fn of(services: &[ServiceStops], periods: &[Period], summary: Summary) -> Self {
        Self { outlines: outlines(services, periods), lost: summary.lost_critical }
    }

    /// Gives some of its services the names that they have now.
    #[must_use]
    pub fn renamed(self, names: &BTreeMap<Name, Name>) -> Self {
        let mut outlines = Outlines::new();
        for ((name, workers), mut stops) in self.outlines {
            let name = names.get(&name).cloned().unwrap_or(name);
            outlines.entry((name, workers)).or_default().append(&mut stops);
        }
        Self { outlines, ..self }
    }

    #[must_use]
    pub fn compare(self, services: &[ServiceStops], periods: &[Period]) -> Comparison {
        let (mut before, now) = (self.outlines, outlines(services, periods));
        let shared_stops = remove_shared(&mut before, &now);

        let mut changes = Vec::new();
        for key @ (service, workers) in before.keys().chain(now.keys()).collect::<BTreeSet<_>>() {
            let [before, now] =
                [&before, &now].map(|it| it.get(key).map_or(&[][..], Vec::as_slice));
            let mut differences = findings::compare(before, now, *workers);
            // Workers come and go all day, and their master's drain is the service's.
            if !workers {
                differences.extend(drains::compare(before, now));
                differences.extend(lost_drain::compare(before, now));
            }
            changes.extend(differences.into_iter().map(|difference| Change {
                service: service.clone(),
                workers: *workers,
                difference,
            }));
        }
        changes.sort_by_key(|it| (Reverse(it.difference.worse), it.difference.trend));

        let all = before.values().chain(now.values()).flatten();
        let times = || before.values().flatten().map(|stop| stop.time);
        let [was, is] = [&before, &now]
            .map(|it| it.keys().map(|(name, _)| name.clone()).collect::<BTreeSet<_>>());
        Comparison {
            stops: times().count(),
            from: times().min(),
            to: times().max(),
            shared_stops,
            thinned_stops: all.filter(|stop| stop.is_among_thinned).count(),
            lost: self.lost,
            in_both: was.intersection(&is).cloned().collect(),
            only_before: was.difference(&is).cloned().collect(),
            only_now: is.difference(&was).cloned().collect(),
            changes,
        }
    }
}

fn outlines(services: &[ServiceStops], periods: &[Period]) -> Outlines {
    let thinned: Vec<_> = periods.iter().filter(|period| period.thinned.is_some()).collect();
    let of_service = |service: &ServiceStops| {
        let stops = service.verdicts.iter().map(|verdict| Outline::of(verdict, &thinned));
        ((service.name.clone(), service.workers), stops.collect())
    };
    services.iter().map(of_service).collect()
}

/// A flight recorder's folder has the report's own stops too, and no fault may excuse itself.
/// Returns how many were removed.
fn remove_shared(before: &mut Outlines, now: &Outlines) -> usize {
    let own: HashSet<_> = now.values().flatten().map(|stop| stop.process).collect();
    let mut removed = 0;
    before.retain(|_, stops| {
        removed += stops.extract_if(.., |stop| own.contains(&stop.process)).count();
        !stops.is_empty()
    });
    removed
}
