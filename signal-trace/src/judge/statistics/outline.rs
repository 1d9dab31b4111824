//! The little that a comparison needs of a stop, so that a baseline's verdicts need not be kept.

use std::{hash::BuildHasher as _, time::Duration};

use foldhash::quality::FixedState;
use jiff::Timestamp;

use crate::model::{Ending, FindingKind, Period, Role, Severity, Verdict};

pub struct Outline {
    /// The same in every capture that has this process.
    pub process: u64,
    pub time: Timestamp,
    pub ending: Ending,
    pub drain: Duration,
    pub findings: Box<[(&'static FindingKind, Severity)]>,
    /// `None` unless it was asked to stop, and nothing of it can have been missed.
    pub request: Option<Request>,
    /// It is from a time whose healthy stops were left out, so it is no fair sample.
    pub is_among_thinned: bool,
}

/// What came with a request to stop.
#[derive(Clone, Copy)]
pub struct Request {
    pub was_repeated: bool,
    pub had_clients: bool,
    pub had_a_known_grace: bool,
}

impl Outline {
    /// `thinned` are the periods that have lost healthy stops.
    pub fn of(verdict: &Verdict, thinned: &[&Period]) -> Self {
        let is_within = |period: &&Period| {
            period.host == verdict.host
                && period.thinned.is_some_and(|it| (period.from..=it.until).contains(&verdict.time))
        };
        let process = (&verdict.host, &verdict.boot, verdict.process.id);
        Self {
            process: FixedState::default().hash_one(process),
            time: verdict.time,
            ending: verdict.ending,
            drain: verdict.drain,
            findings: verdict.findings.iter().map(|it| (it.kind, it.severity)).collect(),
            request: (verdict.was_asked() && !verdict.uncertain).then(|| Request {
                was_repeated: verdict.signals.iter().any(|step| step.role == Role::Repeat),
                had_clients: verdict.clients.is_some(),
                had_a_known_grace: verdict.grace.known().is_some(),
            }),
            is_among_thinned: thinned.iter().any(is_within),
        }
    }

    pub fn severity_of(&self, kind: &FindingKind) -> Option<Severity> {
        self.findings.iter().find(|(its, _)| *its == kind).map(|(_, severity)| *severity)
    }
}
