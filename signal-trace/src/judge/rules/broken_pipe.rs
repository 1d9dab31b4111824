//! `broken-pipe`: a write to a closed pipe killed it mid-drain.

use std::time::Duration;

use super::Rule;
use crate::{
    judge::{
        advice::{
            Software,
            recipes::{self, Recipe},
        },
        facts::{Facts, Relative},
    },
    model::{Ending, FindingKind, Fix, ProcessId, Runtime, Severity, Signal, Step, time::Brief},
};

pub struct BrokenPipe {
    request: Step,
    drain: Duration,
    reader: Option<Relative>,
}

impl BrokenPipe {
    /// The fix for a reader that dies of the request.
    pub fn outlive(reader: &Relative) -> Option<Fix> {
        let fix = recipes::fix(recipes::OUTLIVE_THE_SERVER, Runtime::Shell)?;
        Some(Fix { text: format!("{} has to outlive it. {}", reader.name, fix.text).into(), ..fix })
    }
}

impl Rule for BrokenPipe {
    const KIND: FindingKind = FindingKind {
        name: "broken-pipe",
        severity: Severity::Error,
        title: "a write to a closed pipe killed it mid-drain",
        meaning: "The process took the request, and died of SIGPIPE while it drained. Usually the whole \
            group was signalled, and a program such as tee that was reading its output died first.",
    };
    const ADVICE: &str = "Have whatever reads its output ignore the request, or signal only the main process. If \
        it was writing to a socket, ignore SIGPIPE.";
    const RECIPES: &[Recipe] = &[recipes::OUTLIVE_THE_SERVER];

    fn check(facts: &Facts<'_>) -> Option<Self> {
        let (exited, exit) = facts.stop.exit().filter(|_| facts.ending == Ending::Failed)?;
        (exit.signal() == Some(Signal::PIPE)).then(|| Self {
            request: facts.first.step.clone(),
            drain: facts.drain,
            reader: facts.family.dead_reader(exited).map(Relative::of),
        })
    }

    fn message(&self) -> String {
        let told =
            format!("It died of SIGPIPE mid-drain, {} after {}", Brief(self.drain), self.request);
        match &self.reader {
            Some(reader) => format!(
                "{told}: {reader}, the likely reader of its output, had died of the same request."
            ),
            None => format!("{told}: it wrote to a pipe or a socket whose other end had closed."),
        }
    }

    fn fix(&self, _: &Software) -> Option<Fix> {
        self.reader.as_ref().map_or(Some(Fix::saying(Self::ADVICE)), Self::outlive)
    }

    fn victim(&self) -> Option<ProcessId> {
        self.reader.as_ref().map(|reader| reader.id)
    }
}

#[cfg(test)]
mod tests {
    use super::BrokenPipe;
    use crate::judge::{advice::recipes, tests::prelude::*};

    /// The group of `api` and `other` is signalled, and `api` writes three seconds later.
    fn writes(other: &Process, exit: Exit) -> Script {
        Script::new().fatal(0, Signal::TERM, systemd(), other).term(0, systemd(), &api()).exit(
            3_000,
            &api(),
            exit,
        )
    }

    #[test]
    fn the_reader_is_named_whether_it_is_a_child_or_a_sibling() {
        for tee in [child(&api(), 11, "tee"), process(11, "tee")] {
            let script = writes(&tee, died_of(Signal::PIPE));
            assert_eq!(usual(script.clone())[1], "api failed error:broken-pipe");
            assert_says(
                found::<BrokenPipe>(script.clone()),
                "tee (11), the likely reader",
                "tee has to outlive it",
            );
            assert_follows_recipe(found::<BrokenPipe>(script), recipes::OUTLIVE_THE_SERVER);
        }
    }

    #[test]
    fn a_bystander_is_not() {
        for other in [child(&api(), 11, "sleep"), process(11, "neighbour")] {
            assert_says(
                found::<BrokenPipe>(writes(&other, died_of(Signal::PIPE))),
                "a pipe or a socket",
                "ignore SIGPIPE",
            );
        }
    }

    #[test]
    fn a_drain_that_writes_nothing_is_unharmed() {
        assert_eq!(found::<BrokenPipe>(writes(&process(11, "tee"), OK)), None);
    }
}
