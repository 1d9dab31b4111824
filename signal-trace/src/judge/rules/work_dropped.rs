//! `work-dropped`: the work that was running at the signal failed.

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
        facts::{Facts, Relative, RoundFacts, Work, WorkPosition},
    },
    model::{Closed, Ending, Exit, FindingKind, Fix, ProcessId, RoundName, Severity, Signal},
};

pub struct WorkDropped {
    signal: Signal,
    /// With none, the work never finished.
    exit: Option<Exit>,
    position: Option<WorkPosition>,
    whereabouts: Whereabouts,
    /// A worker that did not live to finish a drain.
    casualty: Option<(Relative, Exit)>,
}

/// How far the work's request had come, as the service's sockets show it.
#[derive(Clone, Copy, PartialEq)]
enum Whereabouts {
    InFlight,
    /// It came after this port had closed.
    Refused(u16),
    Unknown,
}

impl Whereabouts {
    fn of(round: &RoundFacts<'_>) -> Self {
        // The load's connections cannot be told from the work's.
        let stops = round.stops.iter().filter(|_| round.trial.load.is_none());
        let mut logs = stops.filter_map(|facts| Some(facts.traffic()?.log));
        if logs.clone().any(|log| Closed { idle: 0, ..log.closed } != Closed::default()) {
            return Self::InFlight;
        }
        let refusal = logs.find_map(|log| log.refusals.first());
        refusal.map_or(Self::Unknown, |it| Self::Refused(it.last.port))
    }
}

impl Rule for WorkDropped {
    const KIND: FindingKind = FindingKind {
        name: "work-dropped",
        severity: Severity::Error,
        title: "the work failed",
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
        Some(Self {
            signal: round.trial.signal,
            exit,
            position: round.trial.failed_work,
            whereabouts: Whereabouts::of(round),
            casualty,
        })
    }

    fn message(&self) -> String {
        let failure = self.exit.map_or("never finished".into(), |exit| exit.to_string());
        let which = self.position.map(|it| format!(" ({it})")).unwrap_or_default();
        let casualty =
            self.casualty.as_ref().map(|(worker, exit)| format!(" The worker {worker} {exit}."));
        let signal = self.signal;
        let told = match self.whereabouts {
            Whereabouts::InFlight => {
                format!("The work that was in flight at the {signal}{which} {failure}.")
            }
            Whereabouts::Refused(port) => format!(
                "The work{which} {failure}. It was refused: it connected only after the {signal}, when port {port} had closed."
            ),
            Whereabouts::Unknown => {
                format!("The work that was running at the {signal}{which} {failure}.")
            }
        };
        told + &casualty.unwrap_or_default()
    }

    fn fix(&self, software: &Software) -> Option<Fix> {
        if matches!(self.whereabouts, Whereabouts::Refused(_)) {
            return Some(Fix::saying(
                "Have each --work make one request, and raise --work-delay until that is sent before the \
                 signal. To test clients that come late, use --load and --lag.",
            ));
        }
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
    fn only_a_request_that_had_arrived_is_called_in_flight() {
        let closing = |closed| {
            let asked = Script::new().term(0, systemd(), &api()).close(1, &api(), closed);
            let script = asked.exit(2, &api(), OK).refuse(300, &api());
            found_in::<WorkDropped>(
                &Trial { work: Work::Failed(None), ..trial(RoundName::Stop) },
                script,
            )
        };
        assert_says(closing(unanswered(1)), "in flight", "wait for the requests");
        assert_says(closing(Closed::default()), "refused: it connected only after", "--work-delay");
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
