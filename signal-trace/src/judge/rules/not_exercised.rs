//! `not-exercised`: the drain was too short to test a repeat.

use super::Rule;
use crate::{
    judge::{
        advice::Software,
        facts::{Facts, RoundFacts, Work},
    },
    model::{FindingKind, Fix, RoundName, Severity},
};

pub enum NotExercised {
    StopFailed,
    WorkTooShort,
    LoadTooShort,
    NoWork,
}

impl Rule for NotExercised {
    const KIND: FindingKind = FindingKind {
        name: "not-exercised",
        severity: Severity::Note,
        title: "the drain was too short to test a repeat",
        meaning: "Raised by check only. A second signal can be judged only inside a drain of about half a \
            second or more, so the round was skipped.",
    };
    const ADVICE: &str = "Give --work a request that lasts a second or more.";

    fn check(_: &Facts<'_>) -> Option<Self> {
        None
    }

    fn check_round(round: &RoundFacts<'_>) -> Option<Self> {
        let trial = round.trial;
        let has_drained = trial.baseline.is_some_and(|it| it.has_drained);
        let is_under_load = trial.baseline.is_some_and(|it| it.is_under_load);
        (trial.is_skipped && trial.round == RoundName::Repeat).then_some(
            match (has_drained, trial.work) {
                (false, _) => Self::StopFailed,
                (true, Work::NotGiven) if is_under_load => Self::LoadTooShort,
                (true, Work::NotGiven) => Self::NoWork,
                (true, _) => Self::WorkTooShort,
            },
        )
    }

    fn message(&self) -> String {
        let why = match self {
            Self::StopFailed => "the first one did not drain it",
            Self::WorkTooShort => "the drain did not last through --work, or that is too quick",
            Self::LoadTooShort => "the requests of --load were over too soon after the first",
            Self::NoWork => "with no --work, it had nothing to drain",
        };
        format!("A second signal was not tested: {why}.")
    }

    fn fix(&self, _: &Software) -> Option<Fix> {
        Some(Fix::saying(match self {
            Self::StopFailed => "Mend what the round stop found.",
            Self::LoadTooShort => "Give --load a URL that takes a second or more to answer.",
            Self::WorkTooShort | Self::NoWork => Self::ADVICE,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::NotExercised;
    use crate::judge::tests::prelude::*;

    #[test]
    fn it_says_what_kept_the_repeat_from_being_tested() {
        let skipped = |round| Trial { is_skipped: true, ..trial(round) };
        let finding = |trial| found_in::<NotExercised>(&trial, Script::new());
        assert_says(finding(skipped(RoundName::Repeat)), "with no --work", "Give --work");
        assert_says(
            finding(Trial { work: Work::NotAwaited, ..skipped(RoundName::Repeat) }),
            "too quick",
            "Give --work",
        );
        assert_says(
            finding(Trial { baseline: None, ..skipped(RoundName::Repeat) }),
            "did not drain",
            "round stop",
        );
        assert_eq!(
            [finding(skipped(RoundName::Interrupt)), finding(trial(RoundName::Repeat))],
            [None, None]
        );
    }
}
