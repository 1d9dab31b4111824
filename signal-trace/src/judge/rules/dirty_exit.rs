//! `dirty-exit`: it took the request, then exited with a failure.

use super::{
    BrokenPipe, CrashedInDrain, DependencyStoppedFirst, DrainCutShort, InterruptDiffers,
    NotForwarded, OomKilled, Rule, WorkersCutOff,
};
use crate::{
    judge::{
        advice::{
            Software,
            recipes::{self, Recipe},
            stock,
        },
        facts::{Ended, Facts, Relative},
        stops::Basis,
    },
    model::{Cause, Ending, Exit, FindingKind, Fix, Moment, Severity, Source},
};

pub struct DirtyExit {
    ended: Ended,
    source: Option<StatusFrom>,
}

enum StatusFrom {
    /// It is a wrapper, and this child exited with the same status.
    Child(Relative),
    /// This reader of its output had died. Most runtimes make a failed write an error, and no signal.
    Reader(Relative),
}

impl DirtyExit {
    pub fn is_passed_on(&self) -> bool {
        matches!(self.source, Some(StatusFrom::Child(_)))
    }
}

impl Rule for DirtyExit {
    const KIND: FindingKind = FindingKind {
        name: "dirty-exit",
        severity: Severity::Warning,
        title: "it took the request, then exited with a failure",
        meaning: "The status was neither 0 nor 128 plus the signal. The drain failed or gave up, or the \
            program reports a normal stop as an error.",
    };
    const ADVICE: &str =
        "Exit 0 after a finished drain. If the drain really failed, the service's log says why.";
    const RECIPES: &[Recipe] = &[recipes::CLEAN_EXIT];
    const CAUSES: &[&FindingKind] = &[
        &NotForwarded::KIND,
        &WorkersCutOff::KIND,
        &BrokenPipe::KIND,
        &DrainCutShort::KIND,
        &CrashedInDrain::KIND,
        &OomKilled::KIND,
        &InterruptDiffers::KIND,
        &DependencyStoppedFirst::KIND,
    ];

    fn check(facts: &Facts<'_>) -> Option<Self> {
        // A process that never got the request did not exit because of it.
        let ended = Ended::of(facts)
            .filter(|_| facts.ending == Ending::Failed && facts.accepted.is_some())?;
        let (exited, exit) = facts.stop.exit().filter(|_| BrokenPipe::check(facts).is_none())?;
        let child = facts.family.wrapped().find(|child| {
            let is_judged = child.basis == Basis::Firm
                || child
                    .timeline
                    .kill()
                    .is_some_and(|it| matches!(it.from, Source::Kernel(Cause::Oom(_))));
            let is_same = |(at, theirs): (Moment, Exit)| {
                theirs.status() == exit.status() && (facts.first.at..=exited).contains(&at)
            };
            (is_judged || !facts.is_firm()) && child.exit().is_some_and(is_same)
        });
        let reader =
            || facts.family.dead_reader(exited).filter(|it| stock::is_filter(&it.process.name));
        let source = child
            .map(Relative::of)
            .map(StatusFrom::Child)
            .or_else(|| reader().map(Relative::of).map(StatusFrom::Reader));
        Some(Self { ended, source })
    }

    fn message(&self) -> String {
        let ended = &self.ended;
        match &self.source {
            Some(StatusFrom::Child(child)) => {
                format!("{ended}, passing on the status of its child {child}.")
            }
            Some(StatusFrom::Reader(reader)) => format!(
                "{ended}. {reader}, the likely reader of its output, had died of the same request, so a write may have failed."
            ),
            None => format!("{ended}; a finished drain exits 0."),
        }
    }

    fn fix(&self, software: &Software) -> Option<Fix> {
        match &self.source {
            Some(StatusFrom::Child(child)) => {
                Some(Fix::saying(format!("Mend the stop of {child}.")))
            }
            Some(StatusFrom::Reader(reader)) => BrokenPipe::outlive(reader),
            // A signal that it did not ask for is no status of its choosing.
            None if self.ended.exit.signal().is_some() => Some(Fix::saying(
                "Find out what sends it that signal during the drain, and handle or ignore it.",
            )),
            None => software.edit(Self::ADVICE, recipes::CLEAN_EXIT).or_else(|| {
                let why = format!(
                    "The log of {} says why, and that status may be its usual one.",
                    software.name
                );
                Some(software.accept(&Self::KIND, &why))
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::DirtyExit;
    use crate::judge::tests::prelude::*;

    fn exits(process: &Process, code: u8) -> Script {
        Script::new().term(0, systemd(), process).exit(500, process, Exit::Code(code))
    }

    #[test]
    fn a_finished_drain_exits_0_or_128_plus_the_signal() {
        assert_says(
            found::<DirtyExit>(exits(&api(), 1)),
            "It exited 1, 500ms after SIGTERM",
            "Exit 0",
        );
        assert_eq!([0, 143].map(|code| found::<DirtyExit>(exits(&api(), code))), [None, None]);
    }

    #[test]
    fn a_stock_program_is_not_to_be_edited() {
        assert_says(
            found::<DirtyExit>(exits(&process(10, "puma"), 1)),
            "exited 1",
            "--allow dirty-exit:puma",
        );
    }

    #[test]
    fn a_dead_reader_makes_a_write_fail() {
        let script =
            exits(&api(), 120).fatal(0, Signal::TERM, systemd(), &child(&api(), 11, "tee"));
        assert_says(found::<DirtyExit>(script), "a write may have failed", "tee has to outlive it");
    }

    #[test]
    fn a_child_that_is_excused_does_not_excuse_its_wrapper() {
        let server = child(&api(), 11, "server");
        let script = exits(&api(), 137).kill(100, from(&api()), &server);
        assert_eq!(usual(script)[0], "api failed warning:dirty-exit");
    }
}
