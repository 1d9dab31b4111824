//! `died-on-reload`: SIGHUP ended it.

use std::time::Duration;

use super::Rule;
use crate::{
    judge::{
        advice::{
            Software,
            recipes::{self, Recipe},
        },
        facts::{AuditFacts, Facts, Fate, Reload, RoundFacts},
        stops::Basis,
    },
    model::{Exit, FindingKind, Fix, Severity, Signal, Step, time::Brief},
};

pub enum DiedOnReload {
    Died {
        hangup: Step,
        after: Duration,
        exit: Exit,
        has_reloaded: bool,
    },
    /// `check` found it gone or no longer ready, though it did not plainly die of the signal.
    Failed(Reload),
    Foreseen(Signal),
}

impl Rule for DiedOnReload {
    const KIND: FindingKind = FindingKind {
        name: "died-on-reload",
        severity: Severity::Error,
        title: "SIGHUP ended it",
        meaning: "Outside a stop, the process died of a SIGHUP, or exited non-zero within --react of one. \
            A reload must leave the service running, even with a bad configuration.",
    };
    const ADVICE: &str = "Handle SIGHUP. Check the new configuration before using it, and keep the old one if it \
        is bad.";
    const RECIPES: &[Recipe] = &[recipes::RELOAD];

    fn check(facts: &Facts<'_>) -> Option<Self> {
        let exit = facts.exit().filter(|_| facts.stop.basis == Basis::Reload)?;
        let has_reloaded = facts.stop.has_reloaded;
        Some(Self::Died {
            hangup: facts.first.step.clone(),
            after: facts.drain,
            exit,
            has_reloaded,
        })
    }

    fn check_round(round: &RoundFacts<'_>) -> Option<Self> {
        let has_died = round.chief().is_some_and(|chief| Self::check(chief).is_some());
        round.trial.reload.clone().filter(|_| !has_died).map(Self::Failed)
    }

    fn foresee(audit: &AuditFacts<'_>) -> Option<Self> {
        audit.terms.reload_signals().find(|it| audit.fate(*it) == Fate::Fatal).map(Self::Foreseen)
    }

    fn message(&self) -> String {
        match self {
            Self::Died { hangup, after, exit, has_reloaded } => {
                let before = if *has_reloaded { " It had survived an earlier one." } else { "" };
                format!(
                    "It {exit}, {} after {hangup}, which should only make it reload.{before}",
                    Brief(*after)
                )
            }
            Self::Failed(Reload { which, unready: Some(what), .. }) => {
                format!("It was no longer ready after the {which} SIGHUP: {what}.")
            }
            Self::Failed(Reload { which, exit, .. }) => {
                format!(
                    "It {} after the {which} SIGHUP.",
                    exit.map_or("ended".into(), |exit| exit.to_string())
                )
            }
            Self::Foreseen(signal) => format!(
                "Its unit reloads it with {signal}, and it has no handler, so a reload would kill it."
            ),
        }
    }

    fn fix(&self, software: &Software) -> Option<Fix> {
        if let Self::Foreseen(signal) = self
            && *signal != Signal::HUP
        {
            return Some(Fix::saying(format!(
                "Handle {signal}, or set ReloadSignal to the signal that it reloads on."
            )));
        }
        if matches!(self, Self::Died { has_reloaded: true, exit, .. } if exit.signal() == Some(Signal::HUP))
            && !software.is_stock()
        {
            return Some(Fix::saying(
                "Keep the SIGHUP handler installed: it ran once, and then the default action was back.",
            ));
        }
        software.edit(Self::ADVICE, recipes::RELOAD).or_else(|| {
            Some(Fix::saying(format!("Test the configuration before a reload. If {} does not reload on SIGHUP, restart it instead.", software.name)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::DiedOnReload;
    use crate::judge::tests::prelude::*;

    #[test]
    fn a_bad_configuration_must_not_end_it() {
        let exits = |at| {
            found::<DiedOnReload>(Script::new().handled(0, Signal::HUP, systemd(), &api()).exit(
                at,
                &api(),
                Exit::Code(1),
            ))
        };
        assert_says(exits(1_000), "should only make it reload", "keep the old one");
        assert_eq!(exits(1_001), None);
    }

    #[test]
    fn to_a_process_that_has_reloaded_a_sighup_is_no_dismissal_however_much_later() {
        let parent = process(9, "parent");
        for process in [child(&parent, 10, "helper"), worker(&parent, 10)] {
            for later in [500, 3_600_000] {
                let script = Script::new().handled(0, Signal::HUP, from(&parent), &process).fatal(
                    later,
                    Signal::HUP,
                    from(&parent),
                    &process,
                );
                let verdicts = verdicts(&script.run(Policy::default(), later + 100, END));
                assert_eq!(verdicts[0].severity(), Some(Severity::Error));
                assert_says(
                    verdicts[0].findings.first().cloned(),
                    "survived an earlier one",
                    "Keep the SIGHUP handler",
                );
            }
        }
    }

    #[test]
    fn check_finds_a_service_that_is_no_longer_ready() {
        let reload =
            Some(Reload { which: "second", unready: Some("nothing listened".into()), exit: None });
        assert_says(
            found_in::<DiedOnReload>(&Trial { reload, ..trial(RoundName::Reload) }, Script::new()),
            "after the second SIGHUP: nothing listened",
            "keep the old one",
        );
        assert_eq!(found_in::<DiedOnReload>(&trial(RoundName::Reload), Script::new()), None);
    }

    #[test]
    fn it_is_foreseen_where_the_unit_reloads_with_sighup() {
        let reloading = unit(Terms { reloads_with_hangup: true, ..terms() });
        assert_says(
            pick::<DiedOnReload>(foreseen(&reloading, deep(&api()))),
            "a reload would kill it",
            "Handle SIGHUP",
        );
        assert_eq!(pick::<DiedOnReload>(foreseen(&unit(terms()), deep(&api()))), None);
    }
}
