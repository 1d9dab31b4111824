//! `killed-without-warning`: SIGKILL came with no time to drain.

use super::{NotForwarded, Rule};
use crate::{
    judge::{
        advice::Software,
        facts::{Facts, KillEffect},
    },
    model::{Cause, FindingKind, Fix, Severity, Source, Step, time::Brief},
};

pub struct KilledWithoutWarning {
    kill: Step,
    request: Step,
    effect: KillEffect,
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
        let kill = facts.kill.filter(|kill| {
            matches!(kill.effect, KillEffect::Unasked | KillEffect::NoGrace | KillEffect::Hasty)
        })?;
        Some(Self {
            kill: kill.entry.step.clone(),
            request: facts.first.step.clone(),
            effect: kill.effect,
        })
    }

    fn message(&self) -> String {
        let Self { kill, request, effect } = self;
        let timing = format!("{kill} came {} after {request}", Brief(kill.at - request.at));
        match effect {
            KillEffect::Unasked => format!("{kill}, with no request to stop seen before it."),
            KillEffect::NoGrace => format!("{timing}; it is given no grace."),
            _ => format!("{timing}, which left no time to drain."),
        }
    }

    fn fix(&self, _: &Software) -> Option<Fix> {
        Some(Fix::saying(match (&self.kill.from, self.effect) {
            (_, KillEffect::NoGrace) => "Give it a grace period.",
            (Source::Kernel(Cause::CpuLimit), _) => "Raise its limit of CPU time.",
            (Source::Kernel(Cause::NamespaceExit | Cause::ParentDeath), _) => {
                "If it has work to finish, have its parent ask it to stop, and wait for it, before exiting."
            }
            (Source::Kernel(_), _) => return None,
            (Source::Process(_), KillEffect::Hasty) => {
                "Have the sender wait out the grace before it kills."
            }
            (Source::Process(_), _) => Self::ADVICE,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::KilledWithoutWarning;
    use crate::judge::tests::prelude::*;

    #[test]
    fn a_kill_needs_a_request_well_before_it() {
        assert_says(
            found::<KilledWithoutWarning>(Script::new().kill(0, systemd(), &api())),
            "no request to stop",
            "SIGTERM first",
        );
        let killed = |at| {
            found::<KilledWithoutWarning>(Script::new().term(0, systemd(), &api()).kill(
                at,
                systemd(),
                &api(),
            ))
        };
        assert_says(killed(999), "left no time to drain", "wait out the grace");
        assert_eq!(killed(1_000), None);
    }

    #[test]
    fn the_kernel_cannot_be_told_to_ask_first() {
        assert_says(
            found::<KilledWithoutWarning>(Script::new().kill(
                0,
                Source::Kernel(Cause::CpuLimit),
                &api(),
            )),
            "CPU time limit",
            "Raise its limit",
        );
    }

    #[test]
    fn a_process_managers_child_is_a_main_process_and_its_own_parts_are_not() {
        let manager = process(9, "nomad");
        let killed =
            |name| usual(Script::new().kill(0, from(&manager), &child(&manager, 10, name)));
        assert_eq!(killed("api"), ["api killed warning:killed-without-warning"]);
        assert_eq!(killed("nomad"), ["nomad killed note:killed-without-warning"]);
    }
}
