//! `interrupt-differs`: SIGINT ends it otherwise than SIGTERM.

use super::Rule;
use crate::{
    judge::{
        advice::Software,
        facts::{Facts, RoundFacts},
    },
    model::{Ending, FindingKind, Fix, RoundName, Severity},
};

pub struct InterruptDiffers {
    by_interrupt: Left,
    by_term: Left,
}

/// How a signal left the service.
#[derive(PartialEq)]
struct Left {
    ending: Ending,
    has_dropped_work: bool,
}

impl std::fmt::Display for Left {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}{}",
            self.ending,
            if self.has_dropped_work { " with the work dropped" } else { "" }
        )
    }
}

impl Rule for InterruptDiffers {
    const KIND: FindingKind = FindingKind {
        name: "interrupt-differs",
        severity: Severity::Warning,
        title: "SIGINT ends it otherwise than SIGTERM",
        meaning: "Raised by check only. The two signals should mean the same, so that Ctrl-C at a desk \
            tries the path that production takes.",
    };
    const ADVICE: &str = "Give SIGINT the same handler as SIGTERM.";

    fn check(_: &Facts<'_>) -> Option<Self> {
        None
    }

    fn check_round(round: &RoundFacts<'_>) -> Option<Self> {
        let trial = round.trial;
        let baseline = trial.baseline.filter(|_| trial.round == RoundName::Interrupt)?;
        let by_interrupt =
            Left { ending: round.chief()?.ending, has_dropped_work: trial.work.has_failed() };
        let by_term =
            Left { ending: baseline.ending, has_dropped_work: baseline.work.has_failed() };
        (by_interrupt != by_term).then_some(Self { by_interrupt, by_term })
    }

    fn message(&self) -> String {
        format!("SIGINT left it {}, and SIGTERM left it {}.", self.by_interrupt, self.by_term)
    }

    fn fix(&self, software: &Software) -> Option<Fix> {
        let is_better =
            self.by_interrupt == Left { ending: Ending::Drained, has_dropped_work: false };
        let advice =
            if is_better { "Give SIGTERM the handler that SIGINT has." } else { Self::ADVICE };
        Some(software.edit_or_accept(&Self::KIND, advice, &[]))
    }
}

#[cfg(test)]
mod tests {
    use super::InterruptDiffers;
    use crate::judge::tests::prelude::*;

    fn interrupted(work: Work, exit: Exit) -> Option<crate::model::Finding> {
        let script =
            Script::new().handled(0, Signal::INT, systemd(), &main(api())).exit(500, &api(), exit);
        found_in::<InterruptDiffers>(&Trial { work, ..trial(RoundName::Interrupt) }, script)
    }

    #[test]
    fn the_ending_and_the_work_must_be_the_same() {
        assert_eq!(interrupted(Work::Finished, Exit::Code(130)), None);
        assert_says(
            interrupted(Work::Finished, Exit::Code(1)),
            "SIGINT left it failed, and SIGTERM left it drained.",
            "Give SIGINT",
        );
        assert_says(
            interrupted(Work::Failed(None), OK),
            "drained with the work dropped",
            "Give SIGINT",
        );
    }

    #[test]
    fn the_worse_of_the_two_is_the_one_to_mend() {
        let baseline = Some(Baseline {
            ending: Ending::Terminated,
            exit: None,
            work: Work::NotGiven,
            has_passed: false,
            has_drained: false,
            is_under_load: false,
        });
        let script =
            Script::new().handled(0, Signal::INT, systemd(), &main(api())).exit(500, &api(), OK);
        assert_says(
            found_in::<InterruptDiffers>(
                &Trial { baseline, ..trial(RoundName::Interrupt) },
                script,
            ),
            "terminated",
            "Give SIGTERM",
        );
    }
}
