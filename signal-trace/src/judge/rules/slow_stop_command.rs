//! `slow-stop-command`: `ExecStop` used most of the timeout before any signal.

use super::Rule;
use crate::{
    judge::{
        advice::Software,
        facts::{DEADLINE_TOLERANCE, Facts, SpentTimeout},
    },
    model::{FindingKind, Fix, ProcessId, Severity, Step, time::Brief},
};

pub struct SlowStopCommand {
    request: Step,
    before: SpentTimeout,
}

impl Rule for SlowStopCommand {
    const KIND: FindingKind = FindingKind {
        name: "slow-stop-command",
        severity: Severity::Warning,
        title: "ExecStop used most of the timeout before any signal",
        meaning: "The unit had been stopping for 80% or more of its TimeoutStopSec when its first signal \
            came. systemd waits that long for ExecStop, and then as long again after its own signal.",
    };
    const ADVICE: &str =
        "Make ExecStop finish, or remove it and let the service drain on KillSignal.";

    fn check(facts: &Facts<'_>) -> Option<Self> {
        let (process, first) = (&facts.stop.process, facts.first);
        let before = facts.family.spent_unsignalled().filter(|_| facts.is_firm())?;
        // Once for the unit: on the stop command itself only if the main process had gone by then.
        let main = facts.terms()?.main.map(|pid| ProcessId { pid, start: u64::MAX });
        let is_alone = || main.is_none_or(|main| facts.run.stops.predecessors(main).is_empty());
        // What the main process left behind is swept at the end of its drain, by the same manager.
        let is_stop_command = process.is_supervised_by(&first.from)
            && first.from.is(process.parent)
            && before.spent + DEADLINE_TOLERANCE >= before.timeout;
        (process.main || (is_stop_command && is_alone()))
            .then(|| Self { request: first.step.clone(), before })
    }

    fn message(&self) -> String {
        let (spent, timeout) = (Brief(self.before.spent), Brief(self.before.timeout));
        format!(
            "The unit had been stopping for {spent} of its {timeout} timeout when {} came.",
            self.request
        )
    }

    fn fix(&self, _: &Software) -> Option<Fix> {
        Some(Fix::saying(Self::ADVICE))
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
}
