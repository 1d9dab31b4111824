//! What came of one round, and the findings that only `check` can raise.

use std::{sync::Arc, time::Duration};

use serde::Serialize;

use crate::{
    judge::{Policy, catalog},
    model::{Finding, FindingKind, Name, Severity, Update, Verdict},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RoundName {
    Stop,
    Repeat,
    Interrupt,
    Budget,
    Reload,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Pass,
    Fail,
    Skipped,
}

pub struct Round {
    pub name: RoundName,
    pub outcome: Outcome,
    /// What happened, in a few words.
    pub headline: String,
    /// Its signals and losses, in order.
    pub events: Vec<Update>,
    pub stops: Vec<Verdict>,
    /// The findings that have no stop to belong to.
    pub findings: Vec<Finding>,
    pub service_output: Vec<Name>,
    /// Kept only if the work failed.
    pub work_output: Vec<Name>,
    pub took: Duration,
    /// The process that was signalled.
    pub(super) main: u32,
    /// The processes that do the work.
    pub(super) servers: Vec<u32>,
}

impl Round {
    pub(super) fn new(name: RoundName, updates: Vec<Update>) -> Self {
        let (mut events, mut stops) = (Vec::new(), Vec::new());
        for update in updates {
            match update {
                Update::Stop(verdict) => stops.push(Arc::unwrap_or_clone(verdict)),
                update => events.push(update),
            }
        }
        stops.sort_by_key(|verdict| verdict.id);
        Self {
            name,
            outcome: Outcome::Pass,
            headline: String::new(),
            events,
            stops,
            findings: Vec::new(),
            service_output: Vec::new(),
            work_output: Vec::new(),
            took: Duration::ZERO,
            main: 0,
            servers: Vec::new(),
        }
    }

    pub(super) fn skipped(name: RoundName, why: &str) -> Self {
        Self { outcome: Outcome::Skipped, headline: why.into(), ..Self::new(name, Vec::new()) }
    }

    /// Every finding, with its stop if it has one.
    pub fn all_findings(&self) -> impl Iterator<Item = (Option<&Verdict>, &Finding)> {
        let of_stops = self.stops.iter().flat_map(|verdict| {
            verdict.findings.iter().map(move |finding| (Some(verdict), finding))
        });
        of_stops.chain(self.findings.iter().map(|finding| (None, finding)))
    }

    pub(super) fn has(&self, kind: FindingKind) -> bool {
        self.all_findings().any(|(_, finding)| finding.kind == kind)
    }

    pub(super) fn main_stop(&self) -> Option<&Verdict> {
        self.stops.iter().find(|verdict| verdict.process.id.pid == self.main)
    }

    /// The stop that speaks for the service: that of the process which does the work, if it was asked.
    pub fn chief(&self) -> Option<&Verdict> {
        let servers = self.stops.iter().filter(|verdict| {
            self.servers.contains(&verdict.process.id.pid) && verdict.was_asked()
        });
        servers.max_by_key(|verdict| verdict.drain).or_else(|| self.main_stop())
    }

    pub(super) fn chief_mut(&mut self) -> Option<&mut Verdict> {
        let id = self.chief()?.id;
        self.stops.iter_mut().find(|verdict| verdict.id == id)
    }

    /// Adds a finding to the service's stop, at the catalog's severity or at `severity`.
    pub(super) fn raise(&mut self, kind: FindingKind, severity: Option<Severity>, message: String) {
        let finding =
            Finding { kind, severity: severity.unwrap_or(catalog::entry(kind).severity), message };
        match self.chief_mut() {
            Some(verdict) => verdict.findings.push(finding),
            None => self.findings.push(finding),
        }
    }

    /// What is only worth a note on a live host is a fault in a service under test.
    pub(super) fn tighten(&mut self) {
        let main_status =
            self.main_stop().and_then(|verdict| verdict.exit).map(crate::model::Exit::status);
        let is_guess = self.servers == [self.main];
        for verdict in self.stops.iter_mut().filter(|verdict| verdict.process.master.is_none()) {
            // With no listener to go by, a child whose status the main process passes on does the work.
            let serves = self.servers.contains(&verdict.process.id.pid)
                || (is_guess && verdict.exit.map(crate::model::Exit::status) == main_status);
            for finding in &mut verdict.findings {
                let least = match finding.kind {
                    FindingKind::NoDrain if serves => Severity::Error,
                    FindingKind::DirtyExit if serves || finding.is_bad() => Severity::Error,
                    FindingKind::NotForwarded | FindingKind::AbortLooksClean => Severity::Warning,
                    _ => Severity::Note,
                };
                finding.severity = finding.severity.max(least);
            }
        }
    }

    /// Lowers some kinds of finding to at most `most`.
    pub(super) fn cap(&mut self, kinds: &[FindingKind], most: Severity) {
        for finding in self
            .stops
            .iter_mut()
            .flat_map(|verdict| &mut verdict.findings)
            .filter(|finding| kinds.contains(&finding.kind))
        {
            finding.severity = finding.severity.min(most);
        }
    }

    /// Gives `--allow` and `--deny` the last word, numbers its stops after `earlier` ones, and decides it.
    pub(super) fn decide(&mut self, policy: &Policy, failing: Severity, earlier: u64) {
        policy.settle(&mut self.findings, &[]);
        for (verdict, id) in self.stops.iter_mut().zip(earlier + 1..) {
            verdict.id = id;
            policy.settle(&mut verdict.findings, &verdict.process.names());
        }
        if self.all_findings().any(|(_, finding)| finding.severity >= failing) {
            self.outcome = Outcome::Fail;
        }
    }
}
