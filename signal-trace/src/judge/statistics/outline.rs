//! The little that a comparison needs of a stop, so that a baseline's verdicts need not be kept.

use std::{hash::BuildHasher as _, time::Duration};

use foldhash::quality::FixedState;
use jiff::Timestamp;

use crate::{
    judge::{
        advice::stock,
        rules::{NoDrain, Rule as _},
    },
    model::{Ending, FindingKind, Period, Role, Severity, Verdict, interpreter::is_interpreter},
};

pub struct Outline {
    /// The same in every capture that has this process.
    pub process: u64,
    /// The same for the stops of one name that are surely of one program, asked in one way.
    pub identity: Option<u64>,
    pub time: Timestamp,
    pub age: Option<Duration>,
    pub ending: Ending,
    pub drain: Duration,
    pub findings: Box<[(&'static FindingKind, Severity)]>,
    pub has_unaccepted_no_drain: bool,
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
            identity: identity(verdict),
            time: verdict.time,
            age: verdict.age,
            ending: verdict.ending,
            drain: verdict.drain,
            findings: verdict.findings.iter().map(|it| (it.kind, it.severity)).collect(),
            has_unaccepted_no_drain: verdict
                .findings
                .iter()
                .any(|it| *it.kind == NoDrain::KIND && !it.is_accepted),
            request: (verdict.was_asked() && !verdict.uncertain).then(|| Request {
                was_repeated: verdict.signals.iter().any(|step| step.role == Role::Repeat),
                had_clients: verdict.clients.is_some(),
                had_a_known_grace: verdict.grace.known().is_some(),
            }),
            is_among_thinned: thinned.iter().any(is_within),
        }
    }

    /// Whether it is a fair sample of how its service answers a request to stop.
    pub fn is_fair(&self) -> bool {
        self.request.is_some() && !self.is_among_thinned
    }

    pub fn severity_of(&self, kind: &FindingKind) -> Option<Severity> {
        self.findings.iter().find(|(its, _)| *its == kind).map(|(_, severity)| *severity)
    }
}

/// A service is known by its name. Loose processes share theirs, and a bare `python3` or a `sudo`
/// can be running anything.
fn identity(verdict: &Verdict) -> Option<u64> {
    let process = &verdict.process;
    let is_loose = process.service.is_none();
    if is_loose && (is_interpreter(process.title.raw()) || stock::is_wrapper(&process.title)) {
        return None;
    }
    let signal = verdict.signals.first().map(|request| request.signal);
    let circumstances = (&process.cwd, &process.script_folder, process.uid, signal);
    Some(FixedState::default().hash_one(is_loose.then_some(circumstances)))
}
