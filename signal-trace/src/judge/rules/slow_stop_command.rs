//! `slow-stop-command`: `ExecStop` or a preStop hook used the timeout up before any signal.

use super::Rule;
use crate::{
    judge::{
        advice::Software,
        facts::{DEADLINE_TOLERANCE, Facts, SpentTimeout},
    },
    model::{FindingKind, Fix, Lead, LeadCause, ProcessId, Severity, Step, time::Brief},
};

pub enum SlowStopCommand {
    ExecStop { request: Step, before: SpentTimeout },
    Hook(Lead),
}

impl Rule for SlowStopCommand {
    const KIND: FindingKind = FindingKind {
        name: "slow-stop-command",
        severity: Severity::Warning,
        title: "ExecStop or a preStop hook used most of the timeout before any signal",
        meaning: "The unit had been stopping for 80% or more of its TimeoutStopSec when its first signal \
            came. systemd waits that long for ExecStop, and then as long again after its own signal. \
            A preStop hook is reported where it took the whole grace, after which the kubelet leaves the drain 2 s.",
    };
    const ADVICE: &str =
        "Make ExecStop finish, or remove it and let the service drain on KillSignal.";

    fn check(facts: &Facts<'_>) -> Option<Self> {
        let (process, first) = (&facts.stop.process, facts.first);
        if let Some(lead) = facts.grace.lead {
            let has_run_out =
                lead.cause == LeadCause::Hook && Some(lead.lasted) == facts.grace.period;
            return (process.main && has_run_out).then_some(Self::Hook(lead));
        }
        let before = facts.family.spent_unsignalled().filter(|_| facts.is_firm())?;
        // Once for the unit: on the stop command itself only if the main process had gone by then.
        let main = facts.terms()?.main.map(|pid| ProcessId { pid, start: u64::MAX });
        let is_alone = || main.is_none_or(|main| facts.run.stops.predecessors(main).is_empty());
        // What the main process left behind is swept at the end of its drain, by the same manager.
        let is_stop_command = process.is_supervised_by(&first.from)
            && first.from.is(process.parent)
            && before.spent + DEADLINE_TOLERANCE >= before.timeout;
        (process.main || (is_stop_command && is_alone()))
            .then(|| Self::ExecStop { request: first.step.clone(), before })
    }

    fn message(&self) -> String {
        match self {
            Self::ExecStop { request, before } => format!(
                "The unit had been stopping for {} of its {} timeout when {request} came.",
                Brief(before.spent),
                Brief(before.timeout)
            ),
            Self::Hook(lead) => format!("The grace ran out before any signal. {lead}"),
        }
    }

    fn fix(&self, _: &Software) -> Option<Fix> {
        Some(Fix::saying(match self {
            Self::ExecStop { .. } => Self::ADVICE,
            Self::Hook(_) => {
                "Make the preStop hook finish, and raise terminationGracePeriodSeconds to cover both it and the drain."
            }
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::SlowStopCommand;
    use crate::judge::tests::prelude::*;

    #[test]
    fn it_begins_at_four_fifths_of_the_timeout() {
        let api = unit(stopping(0));
        let asked = |at| {
            found::<SlowStopCommand>(Script::new().term(at, systemd(), &api).exit(at + 9, &api, OK))
        };
        assert_says(asked(4_000), "stopping for 4s of its 5s timeout", "ExecStop");
        assert_eq!(asked(3_999), None);
    }

    #[test]
    fn a_hook_may_take_all_but_the_whole_grace() {
        let hooked = |millis| {
            let terms =
                Terms { stop_command: true, hook: Some(Duration::from_millis(millis)), ..terms() };
            let api = under(Supervisor::Kubernetes, terms, api());
            found::<SlowStopCommand>(
                Script::new().term(9_000, runc(20), &api).exit(9_009, &api, OK),
            )
        };
        assert_says(hooked(5_000), "had taken 5s, which left 2s", "preStop");
        assert_eq!(hooked(4_900), None);
    }
}
