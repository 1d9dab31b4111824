//! `stop-ignored`: the request was discarded.

use std::time::Duration;

use super::{InterruptDiffers, Rule, Wake};
use crate::{
    judge::{
        advice::{
            Software,
            recipes::{self, Recipe},
        },
        facts::{AuditFacts, Facts, Fate, Launch},
    },
    model::{
        Disposition, FindingKind, Fix, Network, Role, RoundName, Runtime, Severity, Signal, Step,
        time::Brief,
    },
};

pub struct StopIgnored {
    why: Why,
    /// `None` where it is only foreseen.
    seen: Option<Seen>,
    signal: Signal,
    /// How it runs its child, where it is a launcher with a server behind it.
    launch: Option<Launch>,
    pub landed_later: bool,
}

struct Seen {
    request: Step,
    lived: Duration,
}

#[derive(Clone, Copy, PartialEq)]
enum Why {
    Ignores,
    /// It is PID 1, and has no handler.
    Shielded,
    /// It is PID 1, and its handler relies on the default action.
    RaisedAgain,
    /// A later sample showed a handler, or `check` saw one in another round.
    TooEarly,
}

impl Rule for StopIgnored {
    const KIND: FindingKind = FindingKind {
        name: "stop-ignored",
        severity: Severity::Error,
        title: "the request was discarded",
        meaning: "The first request was thrown away and the process ran on. Either it ignores the signal, \
            perhaps by inheritance, or it is PID 1 of a container, where a signal with no handler \
            does nothing.",
    };
    const ADVICE: &str = "Install a handler for the signal. In a container, exec the server from the entry point, \
        or run it under an init such as tini.";
    const RECIPES: &[Recipe] = &[recipes::HANDLER];
    const CAUSES: &[&FindingKind] = &[&InterruptDiffers::KIND];

    fn check(facts: &Facts<'_>) -> Option<Self> {
        let (first, timeline) = (facts.first, &facts.stop.timeline);
        let before_any_repeat = timeline.iter().take_while(|entry| entry.role != Role::Repeat);
        let mut echoes = before_any_repeat.filter(|entry| entry.role == Role::Echo);
        let is_starting = facts.test.is_some_and(|test| test.trial.round == RoundName::Startup);
        let (discarded, why) = match first.disposition {
            _ if first.handler.installed_later => (first, Why::TooEarly),
            Disposition::Shielded if is_starting => (first, Why::TooEarly),
            Disposition::Ignored => (first, Why::Ignores),
            Disposition::Shielded => (first, Why::Shielded),
            _ => (echoes.find(|echo| echo.disposition == Disposition::Shielded)?, Why::RaisedAgain),
        };
        let lived = facts.ran_after(discarded);
        (facts.is_firm() && lived >= facts.react).then(|| Self {
            why,
            seen: Some(Seen { request: first.step.clone(), lived }),
            signal: first.signal,
            launch: facts.stop.sample().and_then(server).map(|child| Launch::of(facts, child)),
            landed_later: why != Why::RaisedAgain
                && timeline.taken().is_some_and(|it| facts.is_in_time(it.at)),
        })
    }

    fn foresee(audit: &AuditFacts<'_>) -> Option<Self> {
        // That is how a login shell is ended.
        let is_hung_up =
            audit.terms.hangs_up && matches!(audit.fate(Signal::HUP), Fate::Taken | Fate::Fatal);
        let why = match audit.request()? {
            Fate::Ignored if !is_hung_up => Why::Ignores,
            Fate::Shielded => Why::Shielded,
            _ => return None,
        };
        let launch = server(audit.sample).map(|child| Launch::foreseen(audit, child));
        Some(Self { why, seen: None, signal: audit.signal, launch, landed_later: false })
    }

    fn wakes(facts: &Facts<'_>) -> Vec<Wake> {
        let discarded = facts
            .stop
            .timeline
            .iter()
            .filter(|it| it.disposition.is_discarded() && it.role != Role::Other);
        discarded
            .map(|it| it.at + facts.react)
            .chain(facts.timer.deadline())
            .map(Wake::Review)
            .collect()
    }

    fn message(&self) -> String {
        let signal = self.signal;
        let Some(Seen { request, lived }) = &self.seen else {
            return match self.why {
                Why::Ignores => format!("It ignores {signal}, so a stop would end in SIGKILL."),
                _ => format!(
                    "It is PID 1 of its namespace and has no handler, so {signal} would be discarded."
                ),
            };
        };
        let fate = match self.why {
            Why::Ignores => "was ignored",
            Why::Shielded => {
                "was discarded, because it is PID 1 of its namespace and has no handler"
            }
            Why::RaisedAgain => {
                "reached a handler that raised it again, which does nothing to PID 1"
            }
            Why::TooEarly => "was discarded, because it came before it had installed its handler",
        };
        let launch = self.launch.as_ref().map(Launch::sentence).unwrap_or_default();
        format!("{request} {fate}; it was still running {} later.{launch}", Brief(*lived))
    }

    fn fix(&self, software: &Software) -> Option<Fix> {
        let is_script = software.runtime == Some(Runtime::Shell);
        let name = &software.name;
        Some(match (self.why, &self.launch) {
            (Why::TooEarly, _) if is_script => {
                let trap = format!(
                    "trap 'exit {}' {}",
                    128 + u16::from(self.signal.number()),
                    self.signal.to_string().trim_start_matches("SIG")
                );
                let text = format!("Begin the script with `{trap}`, before any slow start-up.");
                Fix { code: trap.into(), ..Fix::saying(text) }
            }
            (Why::TooEarly, _) if !software.is_stock() => Fix::saying("Install the handler first of all, before any slow start-up."),
            // What a shell ignores stays ignored after an exec, and it cannot trap what it inherited so.
            (Why::Ignores, _) if is_script || software.is_stock() => Fix::saying(format!(
                "Do not start {name} with {} ignored, as `trap ''` does; or stop it with the signal that it expects.",
                self.signal
            )),
            (_, Some(launch)) if is_script || software.is_stock() => launch.fix(software),
            _ => software.edit(Self::ADVICE, recipes::HANDLER).unwrap_or_else(|| {
                Fix::saying(format!("Run {name} under an init, as with `docker run --init` or tini, so that it is not PID 1."))
            }),
        })
    }
}

/// The pid of a child that listens.
fn server(sample: &crate::model::Sample) -> Option<u32> {
    sample.children.iter().find(|child| child.network == Network::Server).map(|child| child.pid)
}

#[cfg(test)]
mod tests {
    use super::StopIgnored;
    use crate::judge::{advice::recipes, tests::prelude::*};

    fn discarded(to: &Process, how: Disposition) -> Script {
        Script::new().send(0, Signal::TERM, systemd(), to, how)
    }

    #[test]
    fn pid_1_with_no_handler_needs_one() {
        let init = init(api());
        let script = discarded(&init, Disposition::Shielded).sample(
            10,
            &init,
            written_in(Runtime::Python, &init),
        );
        assert_says(found::<StopIgnored>(script.clone()), "it is PID 1", "Fix (Python)");
        assert_follows_recipe(found::<StopIgnored>(script), recipes::HANDLER);
    }

    #[test]
    fn an_exit_within_react_is_no_finding() {
        assert_eq!(
            found::<StopIgnored>(discarded(&api(), Disposition::Ignored).exit(999, &api(), OK)),
            None
        );
    }

    #[test]
    fn a_request_can_come_before_the_handler() {
        let script = discarded(&init(api()), Disposition::Shielded).sample(500, &api(), catching());
        assert_says(
            found::<StopIgnored>(script),
            "before it had installed its handler",
            "first of all",
        );
    }

    #[test]
    fn a_stock_program_needs_an_init() {
        assert_says(
            found::<StopIgnored>(discarded(&init(process(10, "sleep")), Disposition::Shielded)),
            "PID 1",
            "--init",
        );
    }

    #[test]
    fn exec_does_not_cure_a_shell_that_ignores_the_signal() {
        assert_says(
            found::<StopIgnored>(discarded(&process(10, "sh"), Disposition::Ignored)),
            "was ignored",
            "Do not start sh",
        );
    }

    #[test]
    fn it_is_foreseen() {
        let ignoring = Sample { ignored: only(Signal::TERM), ..deep(&api()) };
        assert_says(
            pick::<StopIgnored>(foreseen(&api(), ignoring.clone())),
            "It ignores SIGTERM",
            "handler",
        );
        assert_says(
            pick::<StopIgnored>(foreseen(&init(api()), deep(&api()))),
            "would be discarded",
            "handler",
        );
        assert_eq!(
            pick::<StopIgnored>(foreseen(&unit(Terms { hangs_up: true, ..terms() }), ignoring)),
            None
        );
    }
}
