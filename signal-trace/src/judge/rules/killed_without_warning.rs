//! `killed-without-warning`: SIGKILL came with no time to drain.

use super::{NotForwarded, Rule};
use crate::{
    judge::{
        advice::Software,
        facts::{Blow, Facts},
    },
    model::{Cause, FindingKind, Fix, Severity, Source, Step, time::Brief},
};

pub struct KilledWithoutWarning {
    kill: Step,
    request: Step,
    blow: Blow,
}

impl Rule for KilledWithoutWarning {
    const KIND: FindingKind = FindingKind {
        name: "killed-without-warning",
        severity: Severity::Note,
        title: "SIGKILL came with no time to drain",
        meaning: "The process was killed with no request before it, or less than --react after one. That \
            is routine for helpers.",
    };
    const ADVICE: &str =
        "Have the sender ask with SIGTERM first, and wait out the grace before it kills.";
    const CAUSES: &[&FindingKind] = &[&NotForwarded::KIND];

    fn check(facts: &Facts<'_>) -> Option<Self> {
        let kill = facts
            .kill
            .filter(|kill| matches!(kill.blow, Blow::Unasked | Blow::NoGrace | Blow::Hasty))?;
        Some(Self {
            kill: kill.entry.step.clone(),
            request: facts.first.step.clone(),
            blow: kill.blow,
        })
    }

    fn message(&self) -> String {
        let Self { kill, request, blow } = self;
        let timing = format!("{kill} came {} after {request}", Brief(kill.at - request.at));
        match blow {
            Blow::Unasked => format!("{kill}, with no request to stop seen before it."),
            Blow::NoGrace => format!("{timing}; it is given no grace."),
            _ => format!("{timing}, which left no time to drain."),
        }
    }

    fn fix(&self, _: &Software) -> Option<Fix> {
        Some(Fix::saying(match (&self.kill.from, self.blow) {
            (_, Blow::NoGrace) => "Give it a grace period.",
            (Source::Kernel(Cause::CpuLimit), _) => "Raise its limit of CPU time.",
            (Source::Kernel(Cause::NamespaceExit | Cause::ParentDeath), _) => {
                "If it has work to finish, have its parent ask it to stop, and wait for it, before exiting."
            }
            (Source::Kernel(_), _) => return None,
            (Source::Process(_), Blow::Hasty) => {
                "Have the sender wait out the grace before it kills."
            }
            (Source::Process(_), _) => Self::ADVICE,
        }))
    }
}
