//! `no-drain`: it died of the signal at once.

use std::time::Duration;

use super::{InterruptDiffers, NotForwarded, Rule, WorkersCutOff};
use crate::{
    judge::{
        advice::{
            Software,
            recipes::{self, Recipe},
            stock,
        },
        facts::{AuditFacts, Ended, Facts, Fate},
    },
    model::{Ending, FindingKind, Fix, Severity, Signal, time::Brief},
};

pub enum NoDrain {
    /// With its age, if it may not yet have installed one.
    NoHandler(Ended, Option<Duration>),
    RaisedAgain(Ended),
    /// It died of the SIGHUP that came with the request.
    HungUp(Ended),
    Foreseen(Signal),
}

impl NoDrain {
    /// A process that is younger than this may still be starting up.
    pub const STARTING_UP: Duration = Duration::from_secs(5);
}

impl Rule for NoDrain {
    const KIND: FindingKind = FindingKind {
        name: "no-drain",
        severity: Severity::Note,
        title: "it died of the signal at once",
        meaning: "No code of the program's own ran between the request and its death. That suits a helper, \
            but a server drops whatever it was doing.",
    };
    const ADVICE: &str =
        "If it has work in flight, handle the signal: stop accepting, finish, and exit 0.";
    const RECIPES: &[Recipe] = &[recipes::HANDLER];
    const CAUSES: &[&FindingKind] =
        &[&NotForwarded::KIND, &WorkersCutOff::KIND, &InterruptDiffers::KIND];

    fn check(facts: &Facts<'_>) -> Option<Self> {
        let ended = Ended::of(facts).filter(|_| facts.ending == Ending::Terminated)?;
        // `check` waits until a service is ready.
        let may_be_early = facts.test.is_none() && !stock::is_utility(&facts.subject.name);
        Some(if facts.was_hung_up() {
            Self::HungUp(ended)
        } else if facts.stop.timeline.taken().is_some() {
            Self::RaisedAgain(ended)
        } else {
            Self::NoHandler(
                ended,
                facts.age().filter(|age| may_be_early && *age < Self::STARTING_UP),
            )
        })
    }

    fn foresee(audit: &AuditFacts<'_>) -> Option<Self> {
        (audit.request()? == Fate::Fatal).then_some(Self::Foreseen(audit.signal))
    }

    fn message(&self) -> String {
        match self {
            Self::NoHandler(ended, None) => format!("{ended}, with no handler to drain it."),
            Self::NoHandler(ended, Some(age)) => format!(
                "{ended}, with no handler to drain it. It was only {} old, so that may have been before it had installed one.",
                Brief(*age)
            ),
            Self::RaisedAgain(ended) => {
                format!("{ended}: its handler only raised the signal again.")
            }
            Self::HungUp(ended) => format!("{ended}, which sends both at once."),
            Self::Foreseen(signal) => {
                format!("It has no handler, so {signal} would end it at once.")
            }
        }
    }

    fn fix(&self, software: &Software) -> Option<Fix> {
        if matches!(self, Self::HungUp(_)) {
            return Some(Fix::saying("Set SendSIGHUP=no in its unit, or handle SIGHUP."));
        }
        if stock::is_utility(&software.name) {
            return None;
        }
        let fix = software.edit_or_accept(&Self::KIND, Self::ADVICE, recipes::HANDLER);
        Some(match self {
            Self::NoHandler(_, Some(_)) if !software.is_stock() => Fix {
                text: format!("{} Do that before any slow start-up.", fix.text).into(),
                ..fix
            },
            _ => fix,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::NoDrain;
    use crate::judge::tests::prelude::*;

    fn dies(process: &Process) -> Script {
        Script::new().fatal(9_000, Signal::TERM, systemd(), process)
    }

    #[test]
    fn it_has_no_handler_or_one_that_only_raises_the_signal_again() {
        assert_says(
            found::<NoDrain>(dies(&api())),
            "with no handler to drain it.",
            "handle the signal",
        );
        let raises = |at| {
            found::<NoDrain>(Script::new().term(0, systemd(), &api()).fatal(
                at,
                Signal::TERM,
                from(&api()),
                &api(),
            ))
        };
        assert_says(raises(20), "only raised the signal again", "handle the signal");
        assert_eq!(raises(21), None);
    }

    #[test]
    fn a_young_process_may_not_have_installed_its_handler_yet() {
        let born = |at| {
            dies(&Process { id: ProcessId { pid: 10, start: ms(at).0 }, ..process(10, "node") })
        };
        assert_says(found::<NoDrain>(born(8_700)), "only 300ms old", "before any slow start-up");
        assert_says(found::<NoDrain>(born(1_000)), "to drain it.", "Fix (Node)");
        assert!(!found::<NoDrain>(born(1_000)).unwrap().message.contains("old"));
    }

    #[test]
    fn a_utility_needs_no_fix() {
        assert_says(found::<NoDrain>(dies(&process(10, "sleep"))), "no handler", "");
    }

    #[test]
    fn it_is_foreseen() {
        assert_says(
            pick::<NoDrain>(foreseen(&api(), deep(&api()))),
            "would end it at once",
            "handle the signal",
        );
        assert_eq!(foreseen(&api(), Sample { caught: SignalSet::ALL, ..deep(&api()) }), []);
    }
}
