//! `killed-without-warning`: SIGKILL came with no time to drain.

use std::time::Duration;

use super::{NotForwarded, Rule, Wake};
use crate::{
    judge::{
        advice::Software,
        facts::{EarlierRequest, Facts, KillEffect},
    },
    model::{Cause, FindingKind, Fix, Moment, Severity, Source, Step, time::Brief},
};

pub struct KilledWithoutWarning {
    kill: Step,
    request: Step,
    effect: KillEffect,
    /// How much of its life was seen before the kill, if not all of it, and if that matters.
    watched: Option<Duration>,
    pub earlier: Option<EarlierRequest>,
}

impl Rule for KilledWithoutWarning {
    const KIND: FindingKind = FindingKind {
        name: "killed-without-warning",
        severity: Severity::Note,
        title: "SIGKILL came with no time to drain",
        meaning: "The process was killed with no request before it, or less than --react after one. That \
            is routine for helpers.",
    };
    const ADVICE: &str =
        "Have the sender ask with SIGTERM first, and wait out the grace before it kills.";
    const CAUSES: &[&FindingKind] = &[&NotForwarded::KIND];

    fn check(facts: &Facts<'_>) -> Option<Self> {
        let kill = facts.kill.filter(|kill| {
            matches!(kill.effect, KillEffect::Unasked | KillEffect::NoGrace | KillEffect::Hasty)
        })?;
        if awaits_exit_until(facts).is_some_and(|until| facts.now < until) {
            return None;
        }
        let earlier = facts.earlier_request().filter(|_| kill.effect == KillEffect::Unasked);
        Some(Self {
            kill: kill.entry.step.clone(),
            request: facts.first.step.clone(),
            effect: kill.effect,
            watched: facts.watched_for().filter(|_| facts.stop.process.main || earlier.is_some()),
            earlier,
        })
    }

    fn wakes(facts: &Facts<'_>) -> Vec<Wake> {
        awaits_exit_until(facts).map(Wake::Review).into_iter().collect()
    }

    fn message(&self) -> String {
        let Self { kill, request, effect, .. } = self;
        let timing = format!("{kill} came {} after {request}", Brief(kill.at - request.at));
        match effect {
            KillEffect::Unasked => self.unasked(),
            KillEffect::NoGrace => format!("{timing}; it is given no grace."),
            _ => format!("{timing}, which left no time to drain."),
        }
    }

    fn fix(&self, _: &Software) -> Option<Fix> {
        if self.earlier.is_some() {
            return Some(Fix::saying(
                "Trace its next stop from the start, to see why it is killed.",
            ));
        }
        Some(Fix::saying(match (&self.kill.from, self.effect) {
            (_, KillEffect::NoGrace) => "Give it a grace period.",
            (Source::Kernel(Cause::CpuLimit), _) => "Raise its limit of CPU time.",
            (Source::Kernel(Cause::NamespaceExit | Cause::ParentDeath), _) => {
                "If it has work to finish, have its parent ask it to stop, and wait for it, before exiting."
            }
            (Source::Kernel(_), _) => return None,
            (Source::Process(_), KillEffect::Hasty) => {
                "Have the sender wait out the grace before it kills."
            }
            (Source::Process(_), _) => Self::ADVICE,
        }))
    }
}

impl KilledWithoutWarning {
    fn unasked(&self) -> String {
        let kill = &self.kill;
        let Some(watched) = self.watched else {
            return format!("{kill}, with no request to stop seen before it.");
        };
        let rest = match self.earlier {
            None => "with no request to stop seen in that time".into(),
            Some(EarlierRequest::UnitWasStopping) => "when its unit was already stopping".into(),
            Some(EarlierRequest::StillPending(signal)) => {
                format!("with an earlier {signal} still pending")
            }
            Some(EarlierRequest::WithinGrace(grace)) => {
                format!("so it may end a grace of {} that was already running", Brief(grace))
            }
        };
        format!("{kill} came {} after tracing began, {rest}.", Brief(watched))
    }
}

/// Only its exit tells whether a request from before the run was pending, so an early warning waits.
fn awaits_exit_until(facts: &Facts<'_>) -> Option<Moment> {
    let is_unasked = facts.kill.is_some_and(|kill| kill.effect == KillEffect::Unasked);
    let is_dying = is_unasked && !facts.is_final && facts.exit().is_none();
    facts.watched_for().filter(|_| is_dying).map(|_| facts.first.at + facts.react)
}

#[cfg(test)]
mod tests {
    use super::KilledWithoutWarning;
    use crate::judge::tests::prelude::*;

    #[test]
    fn a_kill_needs_a_request_well_before_it() {
        assert_says(
            found::<KilledWithoutWarning>(Script::new().kill(0, systemd(), &api())),
            "no request to stop",
            "SIGTERM first",
        );
        let killed = |at| {
            found::<KilledWithoutWarning>(Script::new().term(0, systemd(), &api()).kill(
                at,
                systemd(),
                &api(),
            ))
        };
        assert_says(killed(999), "left no time to drain", "wait out the grace");
        assert_eq!(killed(1_000), None);
    }

    const WARNING: [&str; 1] = ["api killed warning:killed-without-warning"];
    const NOTE: [&str; 1] = ["api killed note:killed-without-warning"];

    /// A kill one second into the run, of a process that is older than the run.
    fn soon(by: Source, process: Process) -> Script {
        Script::beginning(2_000).kill(3_000, by, &forked_at(1, process))
    }

    #[test]
    fn a_grace_may_have_been_running_when_the_run_began() {
        let docker = |grace| under(Supervisor::Docker, Terms { grace, ..terms() }, api());
        let timed_out = soon(runc(20), docker(terms().grace));
        assert_eq!(usual(timed_out.clone()), NOTE);
        assert_says(found::<KilledWithoutWarning>(timed_out), "a grace of 5", "from the start");
        let manager = process(9, "supervisord");
        assert_eq!(usual(soon(from(&manager), child(&manager, 10, "api"))), NOTE);

        for grace in [None, Some(std::time::Duration::from_secs(1))] {
            assert_eq!(usual(soon(runc(20), docker(grace))), WARNING);
        }
        let young = forked_at(2_500, docker(terms().grace));
        assert_eq!(usual(Script::beginning(2_000).kill(3_000, runc(20), &young)), WARNING);
        let by_hand = soon(operator(), docker(terms().grace));
        assert_eq!(usual(by_hand.clone()), WARNING);
        assert_says(found::<KilledWithoutWarning>(by_hand), "seen in that time", "SIGTERM first");
    }

    #[test]
    fn time_spent_suspended_makes_no_process_seem_young_or_old() {
        let killed = |start| {
            let process = forked_at(start, container(Supervisor::Docker));
            usual(Script::beginning(2_000).after_sleeping(60_000).kill(3_000, runc(20), &process))
        };
        assert_eq!(killed(61_999), NOTE);
        assert_eq!(killed(62_000), WARNING);
    }

    #[test]
    fn a_unit_tells_when_it_began_to_stop() {
        assert_eq!(usual(soon(systemd(), unit(stopping(1_999)))), NOTE);
        assert_eq!(usual(soon(operator(), unit(stopping(1_999)))), NOTE);
        assert_eq!(usual(soon(systemd(), unit(stopping(2_500)))), WARNING);
        let active = Terms { active: Some(ms(1)..=ms(2_000)), ..terms() };
        assert_eq!(usual(soon(systemd(), unit(active))), WARNING);
    }

    #[test]
    fn a_request_that_is_still_pending_shows_at_the_exit() {
        let old = forked_at(1, main(api()));
        let doomed = Script::beginning(2_000).send(
            3_000,
            Signal::KILL,
            operator(),
            &old,
            Disposition::Default,
        );
        let with = |name| {
            let (exit, pending) = (died_of(Signal::KILL), only(signal(name)));
            doomed.clone().at(3_500, Observation::Exited { process: old.id, exit, pending })
        };
        assert_eq!(usual(with("TERM")), NOTE);
        assert_eq!(usual(with("USR1")), WARNING);
        assert!(warned_by::<KilledWithoutWarning>(3_900, doomed.clone()).is_none());
        assert!(warned_by::<KilledWithoutWarning>(4_100, doomed).is_some());
    }

    #[test]
    fn the_kernel_cannot_be_told_to_ask_first() {
        assert_says(
            found::<KilledWithoutWarning>(Script::new().kill(
                0,
                Source::Kernel(Cause::CpuLimit),
                &api(),
            )),
            "CPU time limit",
            "Raise its limit",
        );
    }

    #[test]
    fn a_process_managers_child_is_a_main_process_and_its_own_parts_are_not() {
        let manager = process(9, "nomad");
        let killed =
            |name| usual(Script::new().kill(0, from(&manager), &child(&manager, 10, name)));
        assert_eq!(killed("api"), ["api killed warning:killed-without-warning"]);
        assert_eq!(killed("nomad"), ["nomad killed note:killed-without-warning"]);
    }
}
