//! `work-dropped`: the work in flight failed.

use super::{
    AbortedByDuplicate, BrokenPipe, CrashedInDrain, DrainCutShort, GraceOverrun, NoDrain,
    NotForwarded, OomKilled, Rule, StopBlocked, StopIgnored, WorkersCutOff,
};
use crate::{
    judge::{
        advice::{
            Software,
            recipes::{self, Recipe},
            stock::Topic,
        },
        facts::{Facts, Relative, RoundFacts, Work},
    },
    model::{Ending, Exit, FindingKind, Fix, ProcessId, RoundName, Severity, Signal},
};

pub struct WorkDropped {
    signal: Signal,
    /// With none, the work never finished.
    exit: Option<Exit>,
    /// A worker that did not live to finish a drain.
    casualty: Option<(Relative, Exit)>,
}

impl Rule for WorkDropped {
    const KIND: FindingKind = FindingKind {
        name: "work-dropped",
        severity: Severity::Error,
        title: "the work in flight failed",
        meaning: "Raised by check only. The --work command was running when the stop signal came, and did \
            not exit 0. A server that exits 0 without waiting for its requests looks healthy in \
            every other way.",
    };
    const ADVICE: &str = "Stop accepting, then wait for the requests in flight before exiting.";
    const RECIPES: &[Recipe] = &[recipes::FINISH_WORK];
    const CAUSES: &[&FindingKind] = &[
        &StopIgnored::KIND,
        &StopBlocked::KIND,
        &NotForwarded::KIND,
        &NoDrain::KIND,
        &WorkersCutOff::KIND,
        &BrokenPipe::KIND,
        &DrainCutShort::KIND,
        &AbortedByDuplicate::KIND,
        &CrashedInDrain::KIND,
        &OomKilled::KIND,
        &GraceOverrun::KIND,
    ];

    fn check(_: &Facts<'_>) -> Option<Self> {
        None
    }

    fn check_round(round: &RoundFacts<'_>) -> Option<Self> {
        let (RoundName::Stop, Work::Failed(exit)) = (round.trial.round, round.trial.work) else {
            return None;
        };
        let casualty = round.stops.iter().find_map(|facts| {
            let is_lost = facts.stop.process.is_worker() && facts.ending != Ending::Drained;
            Some((Relative::of(facts.stop), facts.exit().filter(|_| is_lost)?))
        });
        Some(Self { signal: round.trial.signal, exit, casualty })
    }

    fn message(&self) -> String {
        let failure = self.exit.map_or("never finished".into(), |exit| exit.to_string());
        let casualty =
            self.casualty.as_ref().map(|(worker, exit)| format!(" The worker {worker} {exit}."));
        format!(
            "The work that was in flight at the {} {failure}.{}",
            self.signal,
            casualty.unwrap_or_default()
        )
    }

    fn fix(&self, software: &Software) -> Option<Fix> {
        let edit = match self.casualty {
            Some(_) => software.edit("Have each worker finish its job when it is asked to stop, and have the master wait for that.", &[]),
            None => software.edit(Self::ADVICE, recipes::FINISH_WORK),
        };
        edit.or_else(|| software.setting(Topic::Patience)).or_else(|| {
            Some(Fix::saying(format!(
                "Look for a graceful stop signal or a shutdown timeout in the manual of {}.",
                software.name
            )))
        })
    }

    fn victim(&self) -> Option<ProcessId> {
        self.casualty.as_ref().map(|(worker, _)| worker.id)
    }
}

#[cfg(test)]
mod tests {
    use super::WorkDropped;
    use crate::judge::tests::prelude::*;

    fn stop(work: Work, script: Script) -> Option<crate::model::Finding> {
        found_in::<WorkDropped>(
            &Trial { work, ..trial(RoundName::Stop) },
            script.term(0, systemd(), &api()).exit(500, &api(), OK),
        )
    }

    #[test]
    fn the_work_must_finish() {
        assert_says(
            stop(Work::Failed(Some(Exit::Code(52))), Script::new()),
            "at the SIGTERM exited 52",
            "wait for the requests",
        );
        assert_says(
            stop(Work::Failed(None), Script::new()),
            "never finished",
            "wait for the requests",
        );
        assert_eq!(stop(Work::Finished, Script::new()), None);
    }

    #[test]
    fn a_worker_that_died_is_named() {
        let finding = stop(
            Work::Failed(None),
            Script::new().fatal(5, Signal::TERM, from(&api()), &worker(&api(), 11)),
        );
        assert_eq!(finding.as_ref().unwrap().victim, Some(id(11)));
        assert_says(finding, "The worker api (11) died of SIGTERM", "each worker");
    }
}
