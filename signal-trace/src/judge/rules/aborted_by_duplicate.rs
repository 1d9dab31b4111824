//! `aborted-by-duplicate`: one request arrived twice and ended the drain.

use std::time::Duration;

use super::Rule;
use crate::{
    judge::{
        advice::{
            Software,
            recipes::{self, Recipe},
        },
        facts::Facts,
    },
    model::{Disposition, Exit, FindingKind, Fix, Role, Runtime, Severity, Step, time::Brief},
};

pub struct AbortedByDuplicate {
    request: Step,
    duplicate: Step,
    exit: Exit,
    /// The time from the duplicate to the exit.
    later: Duration,
    /// It is a Python that had removed all its handlers, as it does on its way out.
    pub was_leaving: bool,
    /// The same sender asked again, and did not pass a request on.
    pub is_retry: bool,
}

impl AbortedByDuplicate {
    pub fn is_fatal(&self) -> bool {
        self.duplicate.disposition == Disposition::Default
    }
}

impl Rule for AbortedByDuplicate {
    const KIND: FindingKind = FindingKind {
        name: "aborted-by-duplicate",
        severity: Severity::Error,
        title: "one request arrived twice and ended the drain",
        meaning: "One request came by two roads, such as to the process group and through a wrapper, and \
            the program took the second for an operator's abort.",
    };
    const ADVICE: &str = "Send the request by one road only, or disregard further signals for the first 200 ms of the drain.";
    const RECIPES: &[Recipe] = &[recipes::DUPLICATE];

    fn check(facts: &Facts<'_>) -> Option<Self> {
        /// `timeout` signals twice within this. A sender that takes longer is a loop that asks again.
        const RETRY_GAP: Duration = Duration::from_millis(15);
        let (first, duplicate) = (facts.first, facts.abort?.by);
        let (exited, exit) = facts.stop.exit().filter(|_| duplicate.role == Role::Duplicate)?;
        let is_same_sender =
            duplicate.from.sender().zip(first.from.sender()).is_some_and(|(again, first)| {
                again.id == first.id || (again.parent == first.parent && again.name == first.name)
            });
        Some(Self {
            request: first.step.clone(),
            duplicate: duplicate.step.clone(),
            exit,
            later: exited - duplicate.at,
            was_leaving: facts.is_written_in(Runtime::Python)
                && duplicate.is_fatal()
                && duplicate.bare,
            is_retry: is_same_sender
                && duplicate.origin == duplicate.at
                && duplicate.at - first.at > RETRY_GAP,
        })
    }

    fn message(&self) -> String {
        let Self { request, duplicate, exit, .. } = self;
        let took = format!(
            "It got {request}, then the same request came again {} later as {duplicate}",
            Brief(duplicate.at - request.at)
        );
        if self.was_leaving {
            format!("{took} and killed it, perhaps as it was exiting anyway.")
        } else if self.is_fatal() {
            format!("{took} and killed it.")
        } else {
            format!("{took}, and {} after that it {exit}.", Brief(self.later))
        }
    }

    fn fix(&self, software: &Software) -> Option<Fix> {
        if self.duplicate.signal != self.request.signal {
            return Some(Fix::saying(format!(
                "Send {} alone, and wait out the grace before any other signal.",
                self.request.signal
            )));
        }
        let one_road =
            "Send the request by one road only: to the main process, and not to its whole group.";
        software.edit(Self::ADVICE, recipes::DUPLICATE).or(Some(Fix::saying(one_road)))
    }
}

#[cfg(test)]
mod tests {
    use super::AbortedByDuplicate;
    use crate::judge::{advice::recipes, tests::prelude::*};

    fn again(to: &Process) -> Script {
        Script::new().term(0, systemd(), to).fatal(
            5,
            Signal::TERM,
            relayed(&process(9, "wrapper"), 0),
            to,
        )
    }

    #[test]
    fn the_same_request_by_another_road_kills() {
        assert_says(found::<AbortedByDuplicate>(again(&api())), "came again 5ms later", "one road");
        assert_follows_recipe(
            found::<AbortedByDuplicate>(again(&api()).sample(
                3,
                &api(),
                written_in(Runtime::Go, &api()),
            )),
            recipes::DUPLICATE,
        );
    }

    #[test]
    fn a_jvm_is_slow_to_halt() {
        let halts = |name| {
            let server = process(10, name);
            let script = Script::new().term(0, systemd(), &server).term(50, systemd(), &server);
            found::<AbortedByDuplicate>(script.exit(370, &server, Exit::Code(3))).is_some()
        };
        assert_eq!([halts("java"), halts("api")], [true, false]);
    }

    #[test]
    fn a_stock_servers_spawned_worker_is_that_servers_affair() {
        let severity = |name| {
            let master = process(9, name);
            let worker = child(&master, 10, "python3");
            let script = Script::new().term(0, systemd(), &master).term(0, systemd(), &worker);
            let script = script.sample(9, &master, deep(&worker)).sample(9, &worker, deep(&worker));
            found::<AbortedByDuplicate>(script.fatal(
                90,
                Signal::TERM,
                relayed(&master, 0),
                &worker,
            ))
            .unwrap()
            .severity
        };
        assert_eq!([severity("uvicorn"), severity("launcher")], [Severity::Note, Severity::Error]);
    }

    #[test]
    fn a_repeat_is_no_duplicate() {
        assert_eq!(
            usual(Script::new().term(0, systemd(), &api()).fatal(
                101,
                Signal::TERM,
                systemd(),
                &api()
            )),
            ["api aborted"]
        );
    }

    #[test]
    fn another_signal_on_its_heels_kills_whether_or_not_the_first_was_taken() {
        let api = main(api());
        let untaken = Script::new()
            .send(0, Signal::INT, systemd(), &api, Disposition::Pending)
            .send(1, Signal::TERM, systemd(), &api, Disposition::Default)
            .at(
                2,
                Observation::Exited {
                    process: api.id,
                    exit: died_of(Signal::TERM),
                    pending: only(Signal::INT),
                },
            );
        let taken = Script::new().handled(0, Signal::INT, systemd(), &api).fatal(
            1,
            Signal::TERM,
            systemd(),
            &api,
        );
        for script in [taken, untaken] {
            assert_says(found::<AbortedByDuplicate>(script), "killed it", "Send SIGINT alone");
        }
    }
}
