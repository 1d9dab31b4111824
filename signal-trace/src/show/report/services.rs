//! Stops added up by service.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc, time::Duration};

use serde::Serialize;

use crate::model::{
    Ending, Grace, Name, Summary, Verdict,
    time::{Brief, seconds},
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
    /// `None` if it was only ever killed unasked.
    pub drain: Option<Drain>,
    /// By time.
    #[serde(skip)]
    pub verdicts: Vec<Arc<Verdict>>,
}

#[derive(Serialize)]
pub struct Drain {
    #[serde(rename = "median_s", serialize_with = "seconds")]
    pub median: Duration,
    #[serde(rename = "longest_s", serialize_with = "seconds")]
    pub longest: Duration,
    /// That of the longest drain.
    pub grace: Grace,
}

impl ServiceStops {
    pub const COLUMNS: [&'static str; 8] =
        ["Service", "Stops", "Errors", "Warnings", "Median", "Longest", "Grace", "Endings"];

    pub fn label(&self) -> String {
        format!("{}{}", self.name, if self.workers { " (workers)" } else { "" })
    }

    /// Its row under [`Self::COLUMNS`].
    pub fn cells(&self) -> [String; 8] {
        let [median, longest, grace] = self.drain.as_ref().map_or_else(
            || ["-"; 3].map(String::from),
            |drain| {
                [
                    Brief(drain.median).to_string(),
                    Brief(drain.longest).to_string(),
                    crate::show::words::period_of(drain.grace),
                ]
            },
        );
        let endings: Vec<_> =
            self.endings.iter().map(|(ending, count)| format!("{count} {ending}")).collect();
        [
            self.label(),
            self.stops.to_string(),
            self.errors.to_string(),
            self.warnings.to_string(),
            median,
            longest,
            grace,
            endings.join(", "),
        ]
    }

    fn of(verdicts: Vec<Arc<Verdict>>) -> Self {
        let (mut summary, mut endings) = (Summary::default(), BTreeMap::new());
        for verdict in &verdicts {
            summary.count(verdict);
            *endings.entry(verdict.ending).or_default() += 1;
        }
        let mut asked: Vec<_> = verdicts.iter().filter(|verdict| verdict.was_asked()).collect();
        asked.sort_by_key(|verdict| verdict.drain);
        let drain = asked.last().map(|longest| Drain {
            median: (asked[(asked.len() - 1) / 2].drain + asked[asked.len() / 2].drain) / 2,
            longest: longest.drain,
            grace: longest.grace,
        });
        let process = &verdicts[0].process;
        let Summary { stops, errors, warnings, .. } = summary;
        Self {
            name: process.workload(),
            workers: process.is_subordinate(),
            stops,
            errors,
            warnings,
            endings,
            drain,
            verdicts,
        }
    }
}

pub(super) fn of(stops: &[Arc<Verdict>]) -> Vec<ServiceStops> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for verdict in stops {
        groups
            .entry((verdict.process.workload(), verdict.process.is_subordinate()))
            .or_default()
            .push(Arc::clone(verdict));
    }
    let mut services: Vec<_> = groups.into_values().map(ServiceStops::of).collect();
    services.sort_by_key(|service| {
        Reverse((
            service.errors,
            service.warnings,
            service.drain.as_ref().map(|drain| drain.longest),
        ))
    });
    services
}
