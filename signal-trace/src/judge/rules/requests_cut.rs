//! `requests-cut`: it closed connections whose requests had had no answer.

use std::time::Duration;

use super::{
    AbortedByDuplicate, BrokenPipe, CrashedInDrain, DiedOnReload, DrainCutShort, GraceOverrun,
    KilledWithoutWarning, NoDrain, NotForwarded, OomKilled, Rule, StopBlocked, StopIgnored,
    WatchdogAbort, WorkDropped, WorkersCutOff,
};
use crate::{
    judge::{
        advice::{
            Software,
            recipes::{self, Recipe},
            stock::Topic,
        },
        facts::{Cut, Facts, RoundFacts},
    },
    model::{Ending, FindingKind, Fix, Severity, time::Brief},
};

/// A process that does not wait for its requests is gone sooner than this.
const A_WAIT: Duration = Duration::from_millis(800);

pub struct RequestsCut {
    count: Count,
    ending: Ending,
    /// How long it had drained, where that is long enough to have been a wait for them.
    waited: Option<Duration>,
    is_final: bool,
}

enum Count {
    ByKernel(Cut),
    /// The client's own count also has answers that were begun, and those of other processes.
    OfLoad(usize),
}

impl RequestsCut {
    fn of(facts: &Facts<'_>, count: Count) -> Self {
        let waited = Some(facts.drain).filter(|it| *it >= A_WAIT && facts.exit().is_some());
        Self { count, ending: facts.ending, waited, is_final: facts.is_final }
    }
}

impl Rule for RequestsCut {
    const KIND: FindingKind = FindingKind {
        name: "requests-cut",
        severity: Severity::Warning,
        title: "it closed connections with requests unanswered",
        meaning: "During the stop, TCP connections that the process had accepted were closed with a request \
            unread or unanswered, or were still in the listener's queue. Behind a proxy, each is a 502 or a \
            retry. It shows in the state of the sockets, so it holds for TLS, and no payload is read.",
    };
    const ADVICE: &str = WorkDropped::ADVICE;
    const RECIPES: &[Recipe] = WorkDropped::RECIPES;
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
        &DiedOnReload::KIND,
        &OomKilled::KIND,
        &WatchdogAbort::KIND,
        &GraceOverrun::KIND,
        &KilledWithoutWarning::KIND,
        &WorkDropped::KIND,
    ];

    fn check(facts: &Facts<'_>) -> Option<Self> {
        Some(Self::of(facts, Count::ByKernel(facts.traffic()?.cut()?)))
    }

    fn check_round(round: &RoundFacts<'_>) -> Option<Self> {
        let load = round.trial.load_at_stop().filter(|load| load.cut > 0)?;
        Some(Self::of(round.chief()?, Count::OfLoad(load.cut)))
    }

    fn message(&self) -> String {
        let cut = match self.count {
            Count::ByKernel(cut) => cut,
            Count::OfLoad(count) => return format!("It cut {count} of the requests of --load."),
        };
        let Cut { unanswered, unread, queued } = cut;
        let parts = [
            (unanswered, "read and not answered"),
            (unread, "never read"),
            (queued, "still in the accept queue"),
        ];
        let parts: Vec<_> = parts.into_iter().filter(|(count, _)| *count > 0).collect();
        let how: Vec<_> = match parts[..] {
            [(_, how)] => vec![how.into()],
            _ => parts.iter().map(|(count, how)| format!("{count} {how}")).collect(),
        };
        let total = cut.total();
        let (plural, so_far) =
            (if total == 1 { "" } else { "s" }, if self.is_final { "" } else { " so far" });
        format!("It cut {total} request{plural}{so_far}: {}.", how.join(", "))
    }

    fn fix(&self, software: &Software) -> Option<Fix> {
        let edit = match self.ending {
            Ending::Killed | Ending::OomKilled | Ending::Crashed => return None,
            Ending::Terminated => software.edit(NoDrain::ADVICE, recipes::HANDLER),
            _ if matches!(self.count, Count::ByKernel(cut) if cut.unanswered == 0) => Some(Fix::saying(
                "Clients were still being sent to it. Take it out of the load balancer first, and go on \
                 serving until they have ceased.",
            )),
            _ => software.edit(Self::ADVICE, recipes::FINISH_WORK).map(|fix| match self.waited {
                Some(waited) => {
                    let text = format!(
                        "It exited after {}. If that is its own time limit, raise that and the grace \
                         above its slowest request. If it does not wait for them: {}",
                        Brief(waited),
                        fix.text
                    );
                    Fix { text: text.into(), ..fix }
                }
                None => fix,
            }),
        };
        edit.or_else(|| software.setting(Topic::Patience)).or_else(|| {
            Some(Fix::saying(format!(
                "Stop the clients of {} first, or send them elsewhere.",
                software.name
            )))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::RequestsCut;
    use crate::{
        judge::{advice::recipes, tests::prelude::*},
        model::Finding,
    };

    fn closes(process: &Process, at: u64, closed: Closed) -> Option<Finding> {
        let asked = Script::new().term(0, systemd(), process);
        found::<RequestsCut>(asked.close(at, process, closed).exit(at + 1, process, OK))
    }

    #[test]
    fn it_counts_requests_however_far_they_had_come() {
        let all = Closed { idle: 9, unanswered: 3, unread: 1, queued: 2, waiting: 1, unclear: 4 };
        assert_says(
            closes(&api(), 5, all),
            "It cut 6 requests: 3 read and not answered, 1 never read, 2 still in the accept queue.",
            "wait for the requests",
        );
        assert_says(closes(&api(), 5, unanswered(1)), "1 request: read and not answered.", "wait");
        assert_says(closes(&process(10, "nginx"), 5, unanswered(1)), "1 request", "SIGQUIT");
    }

    #[test]
    fn the_load_of_check_counts_what_the_kernel_cannot() {
        let with = |round, cut| {
            let trial = Trial { load: Some(Load { cut, ..Load::default() }), ..trial(round) };
            let script = Script::new().term(0, systemd(), &api()).exit(5, &api(), OK);
            found_in::<RequestsCut>(&trial, script)
        };
        assert_says(with(RoundName::Stop, 3), "3 of the requests of --load", "wait for the");
        assert_eq!([with(RoundName::Stop, 0), with(RoundName::Interrupt, 3)], [None, None]);
    }

    #[test]
    fn one_that_waited_may_have_run_into_its_own_time_limit() {
        assert_says(
            closes(&api(), 999, unanswered(3)),
            "3 requests",
            "after 1s. If that is its own time limit",
        );
    }

    #[test]
    fn what_the_kernel_cannot_tell_raises_nothing() {
        assert_eq!(
            closes(&api(), 5, Closed { idle: 9, waiting: 9, unclear: 9, ..unanswered(9) }),
            None
        );
        assert_eq!(closes(&process(10, "redis-server"), 5, unanswered(3)), None);
    }

    #[test]
    fn health_checks_may_be_all_that_queued_up() {
        let queued = |at, queued| closes(&api(), at, Closed { queued, ..Closed::default() });
        assert_eq!([queued(5, 2), queued(3_000, 7)], [None, None]);
        assert_says(queued(5, 3), "3 requests: still in the accept queue", "load balancer");
        assert_says(queued(3_000, 8), "8 requests", "load balancer");
    }

    #[test]
    fn a_process_with_no_handler_is_given_one() {
        let node = process(10, "node");
        let script = Script::new().fatal(0, Signal::TERM, systemd(), &node);
        assert_follows_recipe(
            found::<RequestsCut>(script.close(2, &node, unanswered(2))),
            recipes::HANDLER,
        );
    }

    #[test]
    fn the_verdict_waits_while_the_kernel_closes_the_sockets() {
        let closing = ClientNews { closing: true, ..ClientNews::default() };
        let killed = Script::new().kill(0, systemd(), &main(api()));
        assert_eq!(found::<RequestsCut>(killed.clone().close(900, &api(), unanswered(2))), None);
        let finding =
            found::<RequestsCut>(killed.hear(1, &api(), closing).close(900, &api(), unanswered(2)));
        assert_eq!(finding.unwrap().follows.unwrap().kind.name, "killed-without-warning");
    }
}
