//! `stop-blocked`: the request stayed in the queue.

use std::time::Duration;

use super::{Rule, Wake};
use crate::{
    judge::{
        advice::{
            Software,
            recipes::{self, Recipe},
        },
        facts::{AuditFacts, Facts, Fate},
    },
    model::{Disposition, FindingKind, Fix, Severity, Signal, Step, ThreadState, time::Brief},
};

pub struct StopBlocked {
    why: Why,
    /// `None` where it is only foreseen.
    seen: Option<Seen>,
    signal: Signal,
    pub landed_later: bool,
}

struct Seen {
    request: Step,
    waited: Duration,
}

#[derive(Clone, Copy)]
enum Why {
    Stopped,
    Traced,
    Frozen,
    Masked,
    Uninterruptible,
    Starved,
    Unknown,
}

impl Rule for StopBlocked {
    const KIND: FindingKind = FindingKind {
        name: "stop-blocked",
        severity: Severity::Error,
        title: "the request stayed in the queue",
        meaning: "The first request was still pending after --react: every thread blocks it, or the \
            process is stopped, frozen or in uninterruptible sleep.",
    };
    const ADVICE: &str = "Continue or thaw the process if it is held. If it blocks the signal, unblock it at start \
        or keep a thread waiting for it.";
    const RECIPES: &[Recipe] = &[recipes::UNBLOCK];

    fn check(facts: &Facts<'_>) -> Option<Self> {
        let first = facts.first;
        let waited = first.pending_until.min(facts.running_until()) - first.at;
        let has_landed = first.disposition != Disposition::Pending;
        (facts.is_firm() && waited >= facts.react).then(|| Self {
            why: facts
                .stop
                .sample()
                .filter(|_| !has_landed)
                .map_or(Why::Unknown, |it| why(it, first.signal)),
            seen: Some(Seen { request: first.step.clone(), waited }),
            signal: first.signal,
            landed_later: has_landed && facts.is_in_time(first.pending_until),
        })
    }

    fn foresee(audit: &AuditFacts<'_>) -> Option<Self> {
        let foreseen =
            Self { why: Why::Masked, seen: None, signal: audit.signal, landed_later: false };
        (audit.request()? == Fate::Blocked).then_some(foreseen)
    }

    fn wakes(facts: &Facts<'_>) -> Vec<Wake> {
        let deadline =
            facts.timer.deadline().filter(|_| facts.first.disposition == Disposition::Pending);
        [facts.first.at + facts.react].into_iter().chain(deadline).map(Wake::Sample).collect()
    }

    fn message(&self) -> String {
        let Some(Seen { request, waited }) = &self.seen else {
            return format!("Every thread blocks {}, and none is waiting for it.", self.signal);
        };
        let why = match self.why {
            Why::Stopped => ": the process is stopped, and takes no signal before a SIGCONT",
            Why::Traced => ": a debugger holds the process",
            Why::Frozen => ": its cgroup is frozen",
            Why::Masked => ": every thread blocks it, and none waits for it",
            Why::Uninterruptible => ": the process is in uninterruptible sleep",
            Why::Starved => ": the process has had no CPU time",
            Why::Unknown => "",
        };
        format!("{request} was still pending after {}{why}.", Brief(*waited))
    }

    fn fix(&self, software: &Software) -> Option<Fix> {
        let text = match self.why {
            Why::Stopped => {
                "Send SIGCONT after the request, as systemd does, and find out what stopped it."
            }
            Why::Traced => "Detach the debugger, or have it pass the signal on.",
            Why::Frozen => "Thaw its cgroup before stopping it, as with `docker unpause`.",
            Why::Uninterruptible => {
                "Read /proc/PID/stack to see what it waits for, then restore that device or mount."
            }
            Why::Starved => "Raise its CPU limit or its priority.",
            Why::Masked => {
                let general = "Unblock the signal at start, or keep a thread waiting for it.";
                let inherited =
                    "Have whatever starts it unblock the signal first: a mask is inherited.";
                return software.edit(general, recipes::UNBLOCK).or(Some(Fix::saying(inherited)));
            }
            Why::Unknown => Self::ADVICE,
        };
        Some(Fix::saying(text))
    }
}

fn why(sample: &crate::model::Sample, signal: Signal) -> Why {
    let candidates = [
        (sample.has(ThreadState::Stopped), Why::Stopped),
        (sample.has(ThreadState::Traced), Why::Traced),
        (sample.has(ThreadState::Frozen), Why::Frozen),
        (sample.blocked.contains(signal), Why::Masked),
        (sample.has(ThreadState::Uninterruptible), Why::Uninterruptible),
        (sample.has(ThreadState::Running), Why::Starved),
    ];
    candidates.into_iter().find(|(holds, _)| *holds).map_or(Why::Unknown, |(_, why)| why)
}

#[cfg(test)]
mod tests {
    use super::StopBlocked;
    use crate::judge::{advice::recipes, tests::prelude::*};

    fn pending(at: u64, sample: Sample) -> Option<crate::model::Finding> {
        let script = Script::new().send(0, Signal::TERM, systemd(), &api(), Disposition::Pending);
        found::<StopBlocked>(script.sample(
            at,
            &api(),
            Sample { pending: only(Signal::TERM), ..sample },
        ))
    }

    #[test]
    fn the_fix_follows_the_cause_and_not_the_runtime() {
        let python = written_in(Runtime::Python, &api());
        for (state, message, fix) in [
            (ThreadState::Stopped, "is stopped", "SIGCONT"),
            (ThreadState::Traced, "a debugger", "Detach"),
            (ThreadState::Frozen, "frozen", "Thaw"),
            (ThreadState::Uninterruptible, "uninterruptible", "/proc/PID/stack"),
            (ThreadState::Running, "no CPU time", "CPU limit"),
        ] {
            assert_says(
                pending(1_000, Sample { threads: threads(state, "wait"), ..python.clone() }),
                message,
                fix,
            );
        }
        assert_follows_recipe(
            pending(1_000, Sample { blocked: SignalSet::ALL, ..python }),
            recipes::UNBLOCK,
        );
    }

    #[test]
    fn it_must_be_seen_pending_after_react() {
        assert_eq!(pending(999, deep(&api())), None);
    }

    #[test]
    fn it_is_foreseen_unless_the_process_is_at_work() {
        let blocking = Sample { blocked: SignalSet::ALL, ..deep(&api()) };
        assert_says(
            pick::<StopBlocked>(foreseen(&api(), blocking.clone())),
            "Every thread blocks SIGTERM",
            "Unblock",
        );
        assert_eq!(
            foreseen(&api(), Sample { threads: threads(ThreadState::Running, ""), ..blocking }),
            []
        );
    }
}
