//! The only place where a finding leaves its usual severity. Each move leaves its reason behind.

mod table;
#[cfg(test)]
mod tests;

use std::any::Any;

use jiff::Timestamp;

pub use self::table::ALL;
use super::{
    Acceptance, Policy,
    facts::{AuditFacts, Facts, Trial},
    rules::{Evidence, Rule},
};
use crate::model::{Finding, FindingKind, Reason, RoundName, Severity, Subject};

pub struct Adjustment {
    /// As JSON and the manual give it.
    pub name: &'static str,
    pub touches: Touches,
    pub when: fn(&Case<'_>) -> bool,
    pub effect: Effect,
    /// Why, for someone who is looking at the finding.
    pub sentence: &'static str,
}

pub enum Touches {
    Only(&'static [&'static FindingKind]),
    AllBut(&'static [&'static FindingKind]),
}

#[derive(Clone, Copy)]
pub enum Effect {
    AtMost(Severity),
    AtLeast(Severity),
    /// Makes it a note, and quotes the config file's reason.
    Accept,
    /// Leaves an error or a warning as it is, and quotes the reason that no longer holds.
    Remind,
}

/// Where a finding was made.
#[derive(Clone, Copy)]
pub struct Circumstances<'a> {
    pub policy: &'a Policy,
    /// When, by the events' own clock.
    pub time: Timestamp,
    pub subject: Option<&'a Subject>,
    /// Set for a finding on one stop.
    pub stop: Option<&'a Facts<'a>>,
    /// Set in `check`.
    pub trial: Option<&'a Trial>,
    /// Set in `audit`.
    pub audit: Option<&'a AuditFacts<'a>>,
}

impl<'a> Circumstances<'a> {
    pub fn under(policy: &'a Policy, time: Timestamp) -> Self {
        Self { policy, time, subject: None, stop: None, trial: None, audit: None }
    }
}

/// What an adjustment's condition can ask. Each question is false where it does not apply.
pub struct Case<'a> {
    /// As the rows above have left it.
    finding: &'a Finding,
    evidence: &'a dyn Any,
    circumstances: Circumstances<'a>,
}

impl Case<'_> {
    fn evidence<R: Rule>(&self, holds: impl FnOnce(&R) -> bool) -> bool {
        self.evidence.downcast_ref().is_some_and(holds)
    }

    fn stop(&self, holds: impl FnOnce(&Facts<'_>) -> bool) -> bool {
        self.circumstances.stop.is_some_and(holds)
    }

    fn trial(&self, holds: impl FnOnce(&Trial) -> bool) -> bool {
        self.circumstances.trial.is_some_and(holds)
    }

    fn audit(&self, holds: impl FnOnce(&AuditFacts<'_>) -> bool) -> bool {
        self.circumstances.audit.is_some_and(holds)
    }

    fn is_in(&self, round: RoundName) -> bool {
        self.trial(|trial| trial.round == round)
    }

    /// Whether `check` found it, and not on a worker.
    fn is_under_test(&self) -> bool {
        self.circumstances.trial.is_some() && !self.stop(|it| it.stop.process.is_worker())
    }

    fn serves(&self) -> bool {
        self.stop(|it| it.test.is_some_and(|test| test.serves))
    }

    /// The severity that `--allow` or `--deny` gives it.
    fn chosen(&self) -> Option<Severity> {
        let Circumstances { policy, subject, .. } = self.circumstances;
        policy.severity(self.finding.kind, &subject.map(Subject::names).unwrap_or_default())
    }

    fn is_allowed(&self) -> bool {
        self.chosen() == Some(Severity::Note)
    }

    fn is_accepted_by_config(&self) -> bool {
        self.acceptance().is_some_and(|it| it.holds_at(self.circumstances.time))
    }

    /// What the config file says of it, unless an option names it.
    fn acceptance(&self) -> Option<&Acceptance> {
        let service = self.circumstances.policy.service.as_ref()?;
        service.acceptance(self.finding.kind).filter(|_| self.chosen().is_none())
    }
}

impl Touches {
    pub fn includes(&self, kind: &FindingKind) -> bool {
        match self {
            Self::Only(kinds) => kinds.contains(&kind),
            Self::AllBut(kinds) => !kinds.contains(&kind),
        }
    }
}

/// Applies the table from the top.
pub fn apply(finding: &mut Finding, evidence: &dyn Evidence, circumstances: Circumstances<'_>) {
    let case = Case { finding, evidence, circumstances };
    finding.is_accepted = case.is_allowed() || case.is_accepted_by_config();
    for row in ALL {
        let severity = match row.effect {
            Effect::AtMost(most) => finding.severity.min(most),
            Effect::AtLeast(least) => finding.severity.max(least),
            Effect::Accept => Severity::Note,
            Effect::Remind => finding.severity,
        };
        let is_reminder = matches!(row.effect, Effect::Remind) && finding.is_bad();
        let case = Case { finding, evidence, circumstances };
        if (severity != finding.severity || is_reminder)
            && row.touches.includes(finding.kind)
            && (row.when)(&case)
        {
            let message = match (row.effect, case.acceptance()) {
                (Effect::Accept | Effect::Remind, Some(it)) => {
                    format!("{} {}", row.sentence, it.terms()).into()
                }
                _ => row.sentence.into(),
            };
            finding.severity = severity;
            finding.because.push(Reason { name: row.name, message });
        }
    }
}
