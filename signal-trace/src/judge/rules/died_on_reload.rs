//! `died-on-reload`: SIGHUP ended it.

use std::time::Duration;

use super::Rule;
use crate::{
    judge::{
        advice::{Software, recipes, recipes::Recipe},
        facts::{Facts, Fate, Outlook, Reload, RoundFacts},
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
    Foreseen,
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

    fn foresee(outlook: &Outlook<'_>) -> Option<Self> {
        (outlook.terms.reloads_with_hangup && outlook.fate(Signal::HUP) == Fate::Fatal)
            .then_some(Self::Foreseen)
    }

    fn message(&self) -> String {
        match self {
            Self::Died { hangup, after, exit, has_reloaded } => {
                let before = if *has_reloaded { " It had survived an earlier one." } else { "" };
                format!("It {exit}, {} after {hangup}, which should only make it reload.{before}", Brief(*after))
            }
            Self::Failed(Reload { which, unready: Some(what), .. }) => format!("It was no longer ready after the {which} SIGHUP: {what}."),
            Self::Failed(Reload { which, exit, .. }) => {
                format!("It {} after the {which} SIGHUP.", exit.map_or("ended".into(), |exit| exit.to_string()))
            }
            Self::Foreseen => "Its unit's ExecReload sends SIGHUP, and it has no handler, so a reload would kill it.".into(),
        }
    }

    fn fix(&self, software: &Software) -> Option<Fix> {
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
