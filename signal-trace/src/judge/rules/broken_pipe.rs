//! `broken-pipe`: a write to a closed pipe killed it mid-drain.

use std::time::Duration;

use super::Rule;
use crate::{
    judge::{
        advice::{Software, recipes, recipes::Recipe},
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
