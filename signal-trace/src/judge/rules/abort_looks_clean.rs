//! `abort-looks-clean`: an abort exited 0.

use std::time::Duration;

use super::Rule;
use crate::{
    judge::{
        advice::{
            Software,
            recipes::{self, Recipe},
        },
        facts::{Facts, RoundFacts},
    },
    model::{Ending, Exit, FindingKind, Fix, Role, RoundName, Severity, Step, time::Brief},
};

pub enum AbortLooksClean {
    /// It exited 0 this soon after a repeat.
    OnRepeat { repeat: Step, later: Duration },
    /// It exited 0 after a repeat, well before its drain would have ended.
    Early { drain: Duration, usual: Duration },
    /// It gave up on stuck work with the status that it has after this other ending.
    GaveUp { exit: Exit, like: &'static str },
}

impl Rule for AbortLooksClean {
    const KIND: FindingKind = FindingKind {
        name: "abort-looks-clean",
        severity: Severity::Note,
        title: "an abort exited 0",
        meaning: "A second signal ended the drain, and the status says that the drain finished. check also \
            raises it for a blown drain budget that shares its status with a finished drain or an \
            abort.",
    };
    const ADVICE: &str = "Exit with a status of its own on an abort, so that a supervisor's log tells it from a \
        finished drain.";
    const RECIPES: &[Recipe] = &[recipes::REPEAT];

    fn check(facts: &Facts<'_>) -> Option<Self> {
        let abort = facts.abort.filter(|abort| abort.by.role == Role::Repeat)?;
        let (exited, _) = facts.stop.exit().filter(|(_, exit)| *exit == Exit::Code(0))?;
        Some(match abort.usual_drain {
            Some(usual) => Self::Early { drain: facts.drain, usual },
            None => Self::OnRepeat { repeat: abort.by.step.clone(), later: exited - abort.by.at },
        })
    }

    fn check_round(round: &RoundFacts<'_>) -> Option<Self> {
        let (trial, chief) = (round.trial, round.chief()?);
        let has_given_up = trial.round == RoundName::Budget
            && matches!(chief.ending, Ending::Drained | Ending::Failed);
        let exit = chief.exit().filter(|_| has_given_up)?;
        let drained =
            trial.baseline.filter(|it| it.ending == Ending::Drained).and_then(|it| it.exit);
        let mut others = [(drained, "a finished drain"), (trial.abort, "an abort")].into_iter();
        let (_, like) = others.find(|(other, _)| other.map(Exit::status) == Some(exit.status()))?;
        Some(Self::GaveUp { exit, like })
    }

    fn message(&self) -> String {
        match self {
            Self::OnRepeat { repeat, later } => format!(
                "It exited 0, {} after a repeated {repeat}, so the abort looks like a finished drain.",
                Brief(*later)
            ),
            Self::Early { drain, usual } => format!(
                "It exited 0 on a repeat, {} into a drain of {}, so the abort looks like a finished drain.",
                Brief(*drain),
                Brief(*usual)
            ),
            Self::GaveUp { exit, like } => format!(
                "It {exit} with work unfinished, as it does after {like}, so the two look alike."
            ),
        }
    }

    fn fix(&self, software: &Software) -> Option<Fix> {
        Some(match self {
            Self::GaveUp { .. } => software.edit_or_accept(
                &Self::KIND,
                "Exit with a status of its own when the drain's time limit runs out.",
                &[],
            ),
            _ => software.edit_or_accept(&Self::KIND, Self::ADVICE, recipes::REPEAT),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::AbortLooksClean;
    use crate::judge::tests::prelude::*;

    fn repeated(exits: u64, code: u8) -> Script {
        Script::new().term(0, systemd(), &api()).term(300, systemd(), &api()).exit(
            exits,
            &api(),
            Exit::Code(code),
        )
    }

    #[test]
    fn an_exit_0_straight_after_a_repeat_is_an_abort() {
        assert_says(
            found::<AbortLooksClean>(repeated(400, 0)),
            "100ms after a repeated SIGTERM",
            "status of its own",
        );
        assert_eq!(
            [repeated(401, 0), repeated(400, 3)].map(found::<AbortLooksClean>),
            [None, None]
        );
    }

    #[test]
    fn check_knows_when_the_drain_would_have_ended() {
        let usual = |millis| Trial {
            usual_drain: Some(Duration::from_millis(millis)),
            ..trial(RoundName::Repeat)
        };
        assert_says(
            found_in::<AbortLooksClean>(&usual(2_000), repeated(900, 0)),
            "900ms into a drain of 2s",
            "status of its own",
        );
        assert_eq!(found_in::<AbortLooksClean>(&usual(2_000), repeated(1_900, 0)), None);
    }

    #[test]
    fn giving_up_needs_a_status_of_its_own() {
        let gives_up = |code| {
            let script =
                Script::new().term(0, systemd(), &api()).exit(3_000, &api(), Exit::Code(code));
            found_in::<AbortLooksClean>(
                &Trial { abort: Some(Exit::Code(3)), ..trial(RoundName::Budget) },
                script,
            )
        };
        assert_says(gives_up(0), "after a finished drain", "time limit runs out");
        assert_says(gives_up(3), "after an abort", "time limit runs out");
        assert_eq!(gives_up(4), None);
    }
}
