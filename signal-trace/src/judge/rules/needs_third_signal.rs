//! `needs-third-signal`: the second signal only armed the third.

use std::time::Duration;

use super::Rule;
use crate::{
    judge::{
        advice::Software,
        facts::{Facts, Third},
    },
    model::{FindingKind, Fix, Severity, Step, time::Brief},
};

pub struct NeedsThirdSignal {
    repeat: Step,
    lived: Duration,
    third: Third,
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
            Third::Aborted => "the next one ended the drain",
            _ => "restored the default action, so the next one will end it",
        };
        format!("A repeated {} left it running for {}, and {then}.", self.repeat, Brief(self.lived))
    }

    fn fix(&self, software: &Software) -> Option<Fix> {
        software.edit(Self::ADVICE, &[])
    }
}
