//! `crashed-in-drain`: it crashed after the request.

use super::Rule;
use crate::{
    judge::{
        advice::Software,
        facts::{Ended, Facts},
    },
    model::{Ending, FindingKind, Fix, Severity},
};

pub struct CrashedInDrain(Ended);

impl Rule for CrashedInDrain {
    const KIND: FindingKind = FindingKind {
        name: "crashed-in-drain",
        severity: Severity::Error,
        title: "it crashed after the request",
        meaning: "The process died of a fault or an abort while it was stopping. Often something is freed \
            or closed while other threads still use it.",
    };
    const ADVICE: &str = "Join the threads before freeing what they use, and do no more in a signal handler than \
        set a flag. The core dump shows where it broke.";

    fn check(facts: &Facts<'_>) -> Option<Self> {
        Ended::of(facts).filter(|_| facts.ending == Ending::Crashed).map(Self)
    }

    fn message(&self) -> String {
        format!("{}.", self.0)
    }

    fn fix(&self, software: &Software) -> Option<Fix> {
        software.edit(Self::ADVICE, &[]).or_else(|| {
            Some(Fix::saying(format!("Read the core dump to see whether {} or a module that it loads broke, and upgrade or report that.", software.name)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::CrashedInDrain;
    use crate::judge::tests::prelude::*;

    fn crashes(process: &Process, request: Signal) -> Option<crate::model::Finding> {
        let script = Script::new().handled(0, request, systemd(), process).exit(
            200,
            process,
            died_of(Signal::ABRT),
        );
        found_under::<CrashedInDrain>(
            Policy { declared: only(request), ..Policy::default() },
            script,
        )
    }

    #[test]
    fn an_abort_after_the_request_is_a_crash() {
        assert_says(
            crashes(&api(), Signal::TERM),
            "It died of SIGABRT, 200ms after SIGTERM",
            "Join the threads",
        );
        assert_says(
            crashes(&process(10, "nginx"), Signal::TERM),
            "SIGABRT",
            "whether nginx or a module",
        );
    }

    #[test]
    fn unless_it_was_the_request() {
        assert_eq!(crashes(&api(), Signal::ABRT), None);
    }
}
