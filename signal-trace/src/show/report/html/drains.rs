//! Each service's drains, as shares of their grace.

use super::{Mark, Share};
use crate::model::{DrainTimes, ServiceStops, Verdict};

/// The services that are charted. The table has them all.
const CHARTED: usize = 30;

pub struct Drains<'a> {
    pub service: &'a ServiceStops,
    pub drain: &'a DrainTimes,
    /// The furthest mark.
    pub reach: Share,
    pub marks: Vec<Mark<'a>>,
}

impl<'a> Drains<'a> {
    pub fn of(services: &'a [ServiceStops]) -> Vec<Self> {
        let rows = services.iter().filter_map(|service| {
            let asked = || service.verdicts.iter().filter(|verdict| verdict.was_asked());
            Some(Self {
                service,
                drain: service.slowest()?,
                reach: asked().map(|verdict| place(verdict)).max()?,
                marks: Mark::thin(asked().map(|verdict| Mark { at: place(verdict), verdict })),
            })
        });
        rows.take(CHARTED).collect()
    }
}

/// The deadline is at four fifths of the chart's width, which leaves room for an overrun.
fn place(verdict: &Verdict) -> Share {
    Share::of(
        verdict.grace.used.saturating_mul(4),
        verdict.grace.period.unwrap_or(std::time::Duration::MAX).saturating_mul(5),
    )
}
