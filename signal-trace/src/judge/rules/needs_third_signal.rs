//! `needs-third-signal`: the second signal only armed the third.

use std::time::Duration;

use super::Rule;
use crate::{
    judge::{
        advice::Software,
        facts::{Facts, ThirdSignal},
    },
    model::{FindingKind, Fix, Severity, Step, time::Brief},
};

pub struct NeedsThirdSignal {
    repeat: Step,
    lived: Duration,
    third: ThirdSignal,
}

impl Rule for NeedsThirdSignal {
    const KIND: FindingKind = FindingKind {
        name: "needs-third-signal",
        severity: Severity::Note,
        title: "the second signal only armed the third",
        meaning: "The process ran on after a repeat, but the repeat restored the default action, or the \
            next one ended the drain. It can be hurried, though an operator may not know to ask \
            three times.",
    };
    const ADVICE: &str = "Log that one more signal will abort, or abort on the second.";

    fn check(facts: &Facts<'_>) -> Option<Self> {
        let survived = facts.survived_repeat().filter(|it| it.third.is_armed())?;
        Some(Self {
            repeat: survived.repeat.step.clone(),
            lived: facts.ran_after(survived.repeat),
            third: survived.third,
        })
    }

    fn message(&self) -> String {
        let then = match self.third {
            ThirdSignal::Aborted => "the next one ended the drain",
            _ => "restored the default action, so the next one will end it",
        };
        format!("A repeated {} left it running for {}, and {then}.", self.repeat, Brief(self.lived))
    }

    fn fix(&self, software: &Software) -> Option<Fix> {
        software.edit(Self::ADVICE, &[])
    }
}

#[cfg(test)]
mod tests {
    use super::NeedsThirdSignal;
    use crate::judge::tests::prelude::*;

    fn twice() -> Script {
        Script::new().term(0, systemd(), &api()).term(300, systemd(), &api())
    }

    #[test]
    fn the_repeat_arms_the_third() {
        let restored =
            twice().sample(310, &api(), catching()).sample(800, &api(), Sample::default());
        assert_says(
            found::<NeedsThirdSignal>(restored),
            "restored the default action",
            "one more signal",
        );
        assert_says(
            found::<NeedsThirdSignal>(twice().fatal(2_000, Signal::TERM, systemd(), &api())),
            "the next one ended the drain",
            "one more signal",
        );
    }

    #[test]
    fn a_third_that_is_survived_was_not_armed() {
        let script = twice().term(500, systemd(), &api()).sample(800, &api(), Sample::default());
        assert_eq!(found::<NeedsThirdSignal>(script), None);
    }
}
