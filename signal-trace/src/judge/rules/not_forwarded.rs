//! `not-forwarded`: a child was never asked to stop.

use std::time::Duration;

use super::{Rule, StopBlocked, StopIgnored};
use crate::{
    judge::{
        advice::{Software, recipes, recipes::Recipe, stock},
        facts::{Facts, Fate, Launch, Outlook, Relative, RoundFacts, TOGETHER},
        stops::{Orphan, Stop},
    },
    model::{
        FindingKind, Fix, KillMode, Moment, Network, ProcessId, Runtime, Severity, Signal,
        SignalSet, time::Brief,
    },
};

pub struct NotForwarded {
    child: Neglected,
    /// How many more children were left unasked.
    others: usize,
    signal: Signal,
    launch: Launch,
    /// How long after the request the child was started, if it replaced one that had been asked.
    replaced_after: Option<Duration>,
    pub stake: Stake,
}

/// A child that nobody asked to stop.
struct Neglected {
    who: Relative,
    end: End,
    network: Network,
    ignores: SignalSet,
    is_utility: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    KilledAlong,
    /// It was still running this long after its parent had exited.
    Outlived(Duration),
    /// The same, after the main process of a service under test. It may be no child of that.
    LeftOver(Duration),
    Foreseen,
}

/// What is lost with a child that is not asked, the least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stake {
    Utility,
    NoSocket,
    MeantToOutlive,
    Detached,
    /// A client that is left to run usually finishes by itself.
    Client,
    Work,
}

impl NotForwarded {
    pub const NO_REPLACEMENTS: &str = "Once it has been asked to stop, it must not replace a child that exits: check for that before each restart.";

    fn plain(
        child: Neglected,
        others: usize,
        signal: Signal,
        launch: Launch,
        stake: Stake,
    ) -> Self {
        Self { child, others, signal, launch, replaced_after: None, stake }
    }
}

impl Rule for NotForwarded {
    const KIND: FindingKind = FindingKind {
        name: "not-forwarded",
        severity: Severity::Error,
        title: "a child was never asked to stop",
        meaning: "The process got the request and did not pass it on: a child in its session outlived it \
            by --react, or was SIGKILLed with it. check also counts what has left that session.",
    };
    const ADVICE: &str = "Replace the launcher with its child by exec, or forward the signal and wait for the \
        child.";
    const RECIPES: &[Recipe] = &[recipes::FORWARD, recipes::PIPELINE, recipes::PACKAGE_SCRIPT];
    const CAUSES: &[&FindingKind] = &[&StopIgnored::KIND, &StopBlocked::KIND];

    fn check(facts: &Facts<'_>) -> Option<Self> {
        let (exited, _) = facts.stop.exit().filter(|_| facts.is_firm())?;
        let orphans = || facts.family.unasked_orphans();
        let stops =
            facts.family.children().chain(orphans().filter_map(|it| facts.scene.stops.get(it.id)));
        let killed = stops.filter_map(|child| killed_along(facts, child, exited));
        let outliving = orphans().filter(|it| it.gone.unwrap_or(facts.now) - exited >= facts.react);
        let mut neglected: Vec<_> = killed.chain(outliving.map(|it| outlived(facts, it))).collect();
        neglected.sort_by_key(|child| child.who.id);
        neglected.dedup_by_key(|child| child.who.id);

        let others = neglected.len().checked_sub(1)?;
        let child =
            neglected.into_iter().rev().max_by_key(|child| (stake(facts, child), child.network))?;
        Some(Self {
            others,
            signal: facts.first.signal,
            launch: Launch::of(facts, child.who.id.pid),
            replaced_after: facts.replaced_after(
                &child.who.name,
                child.network,
                child.who.id.start,
            ),
            stake: stake(facts, &child),
            child,
        })
    }

    fn check_round(round: &RoundFacts<'_>) -> Option<Self> {
        let mut orphans: Vec<_> = round
            .stops
            .iter()
            .flat_map(|it| it.family.unasked_orphans())
            .map(|it| it.id.pid)
            .collect();
        let mut left = Vec::new();
        // Parents come before their children, and an orphan answers for all that it has started.
        for leftover in &round.trial.leftovers {
            if orphans.contains(&leftover.pid) || orphans.contains(&leftover.parent) {
                orphans.push(leftover.pid);
            } else {
                left.push(leftover);
            }
        }
        let stake = |it: &crate::judge::Leftover| match (it.listens, stock::is_utility(&it.name)) {
            (true, _) => Stake::Work,
            (false, true) => Stake::Utility,
            (false, false) => Stake::NoSocket,
        };
        let worst = left.iter().rev().max_by_key(|it| stake(it))?;
        let child = Neglected {
            who: Relative { id: ProcessId { pid: worst.pid, start: 0 }, name: worst.name.clone() },
            end: End::LeftOver(round.react),
            network: if worst.listens { Network::Server } else { Network::None },
            ignores: SignalSet::default(),
            is_utility: stock::is_utility(&worst.name),
        };
        Some(Self::plain(child, left.len() - 1, round.trial.signal, Launch::Plain, stake(worst)))
    }

    fn foresee(outlook: &Outlook<'_>) -> Option<Self> {
        let is_bare_shell = outlook.subject.runtime == Some(Runtime::Shell)
            && matches!(outlook.request()?, Fate::Fatal | Fate::Shielded);
        let server =
            outlook.sample.children.iter().find(|child| child.network == Network::Server)?;
        (is_bare_shell && !outlook.is_signalled_as_a_group()).then(|| {
            let child = Neglected {
                who: Relative {
                    id: ProcessId { pid: server.pid, start: server.start },
                    name: server.name.clone(),
                },
                end: End::Foreseen,
                network: server.network,
                ignores: SignalSet::default(),
                is_utility: false,
            };
            Self::plain(
                child,
                0,
                outlook.signal,
                Launch::foreseen(outlook, server.pid),
                Stake::Work,
            )
        })
    }

    fn message(&self) -> String {
        let (Neglected { who, end, network, ignores, .. }, signal) = (&self.child, self.signal);
        let socket = match network {
            Network::None => "",
            Network::Client => ", with a network connection in its tree,",
            Network::Server => ", with a listening socket in its tree,",
        };
        let missed = match self.replaced_after {
            Some(after) => {
                format!("was started {} after the request, never got the {signal}", Brief(after))
            }
            // A shell starts its background jobs with SIGINT ignored.
            None if ignores.contains(signal) => format!("ignores {signal}"),
            None => format!("never got the {signal}"),
        };
        let told = match end {
            End::KilledAlong => {
                format!("Its child {who}{socket} {missed}, and was SIGKILLed with it.")
            }
            End::Outlived(by) => format!(
                "Its child {who}{socket} {missed}, and was still running {} after it exited.",
                Brief(*by)
            ),
            End::LeftOver(by) => format!(
                "{who} was never asked to stop, and was still running {} after the main process had gone.",
                Brief(*by)
            ),
            End::Foreseen => format!(
                "It is a shell with no trap, so its child {who}{socket} would never get {signal}."
            ),
        };
        let others = if self.others == 0 {
            String::new()
        } else {
            format!(" It left {} more unasked.", self.others)
        };
        told + &self.launch.sentence() + &others
    }

    fn fix(&self, software: &Software) -> Option<Fix> {
        let is_detached = matches!(self.child.end, End::LeftOver(_));
        if self.stake == Stake::Utility {
            None
        } else if self.replaced_after.is_some() {
            Some(Fix::saying(Self::NO_REPLACEMENTS))
        } else if is_detached {
            Some(Fix::saying(format!(
                "Keep {} in the foreground, or stop it and wait for it before exiting.",
                self.child.who.name
            )))
        } else {
            Some(self.launch.fix(software))
        }
    }
}

fn stake(facts: &Facts<'_>, child: &Neglected) -> Stake {
    let is_left_running = child.end != End::KilledAlong;
    // A unit such as cron's means its jobs to outlive it.
    let is_left_on_purpose =
        facts.terms().is_some_and(|it| matches!(it.kill_mode, KillMode::Process | KillMode::None))
            && !facts.is_written_in(Runtime::Shell);
    let is_under_nohup = child.ignores.contains(Signal::HUP) && !facts.stop.process.main;
    let lesser = [
        (child.network == Network::None && child.is_utility, Stake::Utility),
        (child.network == Network::None, Stake::NoSocket),
        (is_left_running && is_left_on_purpose, Stake::MeantToOutlive),
        (is_left_running && is_under_nohup, Stake::Detached),
        (is_left_running && child.network == Network::Client, Stake::Client),
    ];
    lesser.into_iter().find(|(holds, _)| *holds).map_or(Stake::Work, |(_, stake)| stake)
}

fn last_network(facts: &Facts<'_>, child: ProcessId) -> Network {
    facts.stop.networks.get(&child.pid).copied().unwrap_or_default()
}

fn outlived(facts: &Facts<'_>, orphan: &Orphan) -> Neglected {
    Neglected {
        who: Relative { id: orphan.id, name: orphan.name.clone() },
        end: End::Outlived(facts.react),
        network: orphan.network.max(last_network(facts, orphan.id)),
        ignores: orphan.ignores.unwrap_or_default(),
        is_utility: stock::is_utility(&orphan.name),
    }
}

/// A child in its session that was SIGKILLed by what ended the parent, or by the parent's end.
fn killed_along(facts: &Facts<'_>, child: &Stop, exited: Moment) -> Option<Neglected> {
    let (kill, own) = (child.timeline.kill()?, facts.stop.id());
    let is_along = kill.at + TOGETHER >= facts.running_until() && kill.at - exited < facts.react;
    let is_unasked =
        !facts.family.was_asked(child.id()) && !kill.from.is(own) && !kill.from.is(child.id());
    let is_its_own = child.process.session == facts.stop.process.session
        && facts.scene.stops.left_by(child.id()).is_none_or(|parent| parent == own);
    (is_along && is_unasked && is_its_own).then(|| Neglected {
        who: Relative { id: child.id(), name: child.process.name.clone() },
        end: End::KilledAlong,
        network: kill.network.max(last_network(facts, child.id())),
        ignores: SignalSet::default(),
        is_utility: stock::is_utility(&child.process.name),
    })
}
