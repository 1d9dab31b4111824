//! The findings that the config file accepted, which no bad stop would bring into a report.

use std::{collections::BTreeMap, sync::Arc};

use crate::{model::Verdict, show::words};

/// A sentence for each service and finding.
pub(super) fn notices(stops: &[Arc<Verdict>]) -> impl Iterator<Item = String> {
    let mut counts: BTreeMap<_, u64> = BTreeMap::new();
    for verdict in stops {
        for finding in &verdict.findings {
            if let Some(reason) = finding.acceptance() {
                let key = (verdict.process.service(), finding.kind, &reason.message);
                *counts.entry(key).or_default() += 1;
            }
        }
    }
    counts.into_iter().map(|((service, kind, reason), count)| {
        format!("{service} had {kind} in {}. {reason}", words::count(count, "stop"))
    })
}
