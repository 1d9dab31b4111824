//! `drain-cut-short`: it was SIGKILLed mid-drain, before its deadline.

use super::Rule;
use crate::{
    judge::{
        advice::{
            Software,
            recipes::{self, Recipe},
        },
        facts::{Facts, KillEffect, Killer},
        stops::Stop,
    },
    model::{Cause, FindingKind, Fix, Runtime, Severity, Source, Step, time::Brief},
};

pub struct DrainCutShort {
    request: Step,
    kill: Step,
    by: By,
}

enum By {
    Itself,
    /// Its parent exited without waiting, and took it along. The runtime is the parent's.
    ParentsExit(Option<Runtime>),
    StoppingWrapper,
    Asker,
    Stranger,
}

impl Rule for DrainCutShort {
    const KIND: FindingKind = FindingKind {
        name: "drain-cut-short",
        severity: Severity::Error,
        title: "it was SIGKILLed mid-drain, before its deadline",
        meaning: "The process was draining and had time left when something else killed it: a wrapper that \
            was itself stopping, the exit of its container's PID 1, a parent-death signal or a third \
            party.",
    };
    const ADVICE: &str = "Make whatever sent the SIGKILL wait. A wrapper or entry point must outlive its children, \
        with a time limit no shorter than theirs.";
    const RECIPES: &[Recipe] = &[recipes::WAIT_AGAIN];

    fn check(facts: &Facts<'_>) -> Option<Self> {
        let kill = facts.kill.filter(|kill| kill.effect == KillEffect::CutShort)?;
        let (from, parent) = (&kill.entry.from, facts.family.parent());
        let has_just_left = |parent: &Stop| {
            parent.exit().is_some_and(|(at, _)| at.distance(kill.entry.at) < facts.react)
        };
        let is_swept = parent.is_some_and(has_just_left) && !from.is(facts.stop.process.parent);
        let by = if from.is(facts.stop.id()) {
            By::Itself
        } else if is_swept
            || matches!(from, Source::Kernel(Cause::NamespaceExit | Cause::ParentDeath))
        {
            let by_name =
                || crate::model::interpreter::runtime_of(facts.family.parent_name()?.raw());
            By::ParentsExit(parent.and_then(Stop::runtime).or_else(by_name))
        } else {
            match kill.killer {
                Killer::Wrapper => By::StoppingWrapper,
                Killer::Asker { .. } => By::Asker,
                _ => By::Stranger,
            }
        };
        Some(Self { request: facts.first.step.clone(), kill: kill.entry.step.clone(), by })
    }

    fn message(&self) -> String {
        let Self { request, kill, by } = self;
        let elapsed = Brief(kill.at - request.at);
        let when = match by {
            By::Itself => return format!("It sent itself SIGKILL {elapsed} after {request}."),
            By::ParentsExit(_) => "mid-drain; what ran it had exited without waiting for it",
            By::StoppingWrapper => "mid-drain; the sender had itself been asked to stop",
            By::Asker | By::Stranger => "mid-drain and before its deadline",
        };
        format!("{kill} came {elapsed} after {request}, {when}.")
    }

    fn fix(&self, _: &Software) -> Option<Fix> {
        let sender = &self.kill.from;
        match self.by {
            By::Itself => None,
            By::ParentsExit(runtime) => {
                runtime.and_then(|runtime| recipes::fix(recipes::WAIT_AGAIN, runtime)).or(Some(
                    Fix::saying("Make its parent wait for it to exit before exiting itself."),
                ))
            }
            By::StoppingWrapper => Some(Fix::saying(format!(
                "Make {sender} wait for it, with a time limit no shorter than its drain."
            ))),
            By::Asker => Some(Fix::saying(format!(
                "Make {sender} wait out the whole grace before it kills."
            ))),
            By::Stranger => Some(Fix::saying(format!(
                "Find out why {sender} kills it, and have that spare a process which is draining."
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::DrainCutShort;
    use crate::judge::{advice::recipes, tests::prelude::*};

    #[test]
    fn an_entry_point_that_exits_after_forwarding_cuts_it_short_whoever_wins_the_race() {
        let shell = init(process(9, "sh"));
        let (server, teardown) =
            (child(&shell, 10, "server"), Source::Kernel(Cause::NamespaceExit));
        let asked = || Script::new().term(0, systemd(), &shell).exit(2, &shell, Exit::Code(143));
        let taken = asked().term(1, relayed(&shell, 0), &server).kill(2, teardown.clone(), &server);
        let untaken = asked()
            .send(1, Signal::TERM, relayed(&shell, 0), &server, Disposition::Pending)
            .send(2, Signal::KILL, teardown, &server, Disposition::Default)
            .at(
                3,
                Observation::Exited {
                    process: server.id,
                    exit: died_of(Signal::KILL),
                    pending: only(Signal::TERM),
                },
            );
        for script in [taken, untaken] {
            assert_eq!(
                usual(script.clone()),
                ["sh drained", "server killed error:drain-cut-short"]
            );
            assert_follows_recipe(found::<DrainCutShort>(script), recipes::WAIT_AGAIN);
        }
    }

    #[test]
    fn the_fix_names_whoever_has_to_wait() {
        let wrapper = process(9, "wrapper");
        let asked = Script::new().term(0, relayed(&wrapper, 0), &api());
        let killed =
            |by| found_under::<DrainCutShort>(grace(9), asked.clone().kill(2_000, by, &api()));
        assert_says(
            killed(relayed(&wrapper, 0)),
            "had itself been asked",
            "Make wrapper (9) wait for it",
        );
        assert_says(killed(from(&wrapper)), "before its deadline", "Make wrapper (9) wait out");
        assert_says(killed(operator()), "before its deadline", "why bash (77) kills it");
        assert_says(killed(from(&api())), "sent itself", "");
    }

    #[test]
    fn a_request_that_was_discarded_began_no_drain() {
        let script = Script::new().send(0, Signal::TERM, systemd(), &api(), Disposition::Ignored);
        assert_eq!(found::<DrainCutShort>(script.kill(2_000, operator(), &api())), None);
    }
}
