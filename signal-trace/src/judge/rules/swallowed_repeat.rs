//! `swallowed-repeat`: a second signal did not end the drain.

use std::time::Duration;

use super::{GraceOverrun, Rule, StopBlocked, StopIgnored, Wake};
use crate::{
    judge::{
        advice::{Software, recipes, recipes::Recipe, stock::Topic},
        facts::{Facts, Hold, Third},
    },
    model::{Disposition, FindingKind, Fix, Role, Severity, Step, time::Brief},
};

pub struct SwallowedRepeat {
    repeat: Step,
    /// The time from the first request to the repeat.
    after: Duration,
    lived: Duration,
    repeats: u64,
    hold: Hold,
    pub may_have_armed_the_third: bool,
}

impl Rule for SwallowedRepeat {
    const KIND: FindingKind = FindingKind {
        name: "swallowed-repeat",
        severity: Severity::Error,
        title: "a second signal did not end the drain",
        meaning: "The process took a stop request, was asked again, and was still running after --react. A \
            handler replaces the default kill until it is removed, so unless the program acts on the \
            second signal, only SIGKILL can hurry it. A wrapper is not blamed for a child that \
            swallows the repeat. Use --allow for a program that does this on purpose.",
    };
    const ADVICE: &str = "Exit with a status of its own on the second signal.";
    const RECIPES: &[Recipe] = &[recipes::REPEAT];
    const CAUSES: &[&FindingKind] = &[&StopBlocked::KIND, &StopIgnored::KIND, &GraceOverrun::KIND];
    const OUTLASTS_ITS_CAUSE: bool = true;

    fn check(facts: &Facts<'_>) -> Option<Self> {
        let survived = facts.survived_repeat().filter(|it| !it.third.is_armed())?;
        Some(Self {
            repeat: survived.repeat.step.clone(),
            after: survived.repeat.at - facts.first.at,
            lived: facts.ran_after(survived.repeat),
            repeats: facts.stop.timeline.repeats,
            hold: Hold::of(facts),
            may_have_armed_the_third: survived.third == Third::Unknown,
        })
    }

    fn wakes(facts: &Facts<'_>) -> Vec<Wake> {
        let repeats = || facts.stop.timeline.with_role(Role::Repeat);
        let handler = repeats().next().map(|first| Wake::Sample(facts.handler_settles(first)));
        repeats().map(|repeat| Wake::Review(repeat.at + facts.react)).chain(handler).collect()
    }

    fn message(&self) -> String {
        let fate = match self.repeat.disposition {
            Disposition::Handled => "reached the handler",
            Disposition::Waited => "was taken",
            Disposition::Ignored => "was ignored",
            Disposition::Shielded => "was discarded, because PID 1 has no default action",
            _ => "was never taken from the queue",
        };
        let count = match self.repeats {
            ..=1 => String::new(),
            repeats => format!(" It was asked again {repeats} times."),
        };
        let (repeat, after, lived) = (&self.repeat, Brief(self.after), Brief(self.lived));
        format!(
            "A repeated {repeat}, {after} after the first, {fate}; it was still running {lived} later.{count}"
        )
    }

    fn fix(&self, software: &Software) -> Option<Fix> {
        if let Hold::UnaskedServer { launch, .. } = &self.hold {
            return Some(launch.fix(software));
        }
        Some(match software.setting(Topic::Repeat) {
            Some(setting) => software.accept(&Self::KIND, &setting.text),
            None => software.edit_or_accept(&Self::KIND, Self::ADVICE, recipes::REPEAT),
        })
    }
}
