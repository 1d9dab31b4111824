//! `not-forwarded`: a child was never asked to stop.

use std::time::Duration;

use super::{Rule, StopBlocked, StopIgnored};
use crate::{
    judge::{
        advice::{
            Software,
            recipes::{self, Recipe},
            stock,
        },
        facts::{AuditFacts, Facts, Fate, Launch, Relative, RoundFacts, TOGETHER},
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
    pub stake: AtStake,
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
pub enum AtStake {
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
        stake: AtStake,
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
            facts.family.children().chain(orphans().filter_map(|it| facts.run.stops.get(it.id)));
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
            (true, _) => AtStake::Work,
            (false, true) => AtStake::Utility,
            (false, false) => AtStake::NoSocket,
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

    fn foresee(audit: &AuditFacts<'_>) -> Option<Self> {
        let is_bare_shell = audit.subject.runtime == Some(Runtime::Shell)
            && matches!(audit.request()?, Fate::Fatal | Fate::Shielded);
        let server = audit.sample.children.iter().find(|child| child.network == Network::Server)?;
        (is_bare_shell && !audit.is_signalled_as_a_group()).then(|| {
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
            Self::plain(child, 0, audit.signal, Launch::foreseen(audit, server.pid), AtStake::Work)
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
        if self.stake == AtStake::Utility {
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

fn stake(facts: &Facts<'_>, child: &Neglected) -> AtStake {
    let is_left_running = child.end != End::KilledAlong;
    // A unit such as cron's means its jobs to outlive it.
    let is_left_on_purpose =
        facts.terms().is_some_and(|it| matches!(it.kill_mode, KillMode::Process | KillMode::None))
            && !facts.is_written_in(Runtime::Shell);
    let is_under_nohup = child.ignores.contains(Signal::HUP) && !facts.stop.process.main;
    let lesser = [
        (child.network == Network::None && child.is_utility, AtStake::Utility),
        (child.network == Network::None, AtStake::NoSocket),
        (is_left_running && is_left_on_purpose, AtStake::MeantToOutlive),
        (is_left_running && is_under_nohup, AtStake::Detached),
        (is_left_running && child.network == Network::Client, AtStake::Client),
    ];
    lesser.into_iter().find(|(holds, _)| *holds).map_or(AtStake::Work, |(_, stake)| stake)
}

/// The most that a child was seen to do with the network, before or after it was orphaned.
fn network_of(facts: &Facts<'_>, child: ProcessId) -> Network {
    facts.stop.networks.get(&child.pid).copied().unwrap_or_default()
}

fn outlived(facts: &Facts<'_>, orphan: &Orphan) -> Neglected {
    Neglected {
        who: Relative { id: orphan.id, name: orphan.name.clone() },
        end: End::Outlived(facts.react),
        network: network_of(facts, orphan.id),
        ignores: orphan.ignores.unwrap_or_default(),
        is_utility: stock::is_utility(&orphan.name),
    }
}

/// A child in its session that was SIGKILLed by what ended the parent, or by the parent's end.
fn killed_along(facts: &Facts<'_>, child: &Stop, exited: Moment) -> Option<Neglected> {
    let (kill, own) = (child.timeline.kill()?, facts.stop.id());
    let is_along = kill.at + TOGETHER >= facts.running_until() && kill.at - exited < facts.react;
    // What a third party killed while the parent lived is no part of the parent's end.
    let has_one_cause = kill.at >= exited || facts.kill.is_some() || kill.from.sender().is_none();
    // What a drain starts is meant to run until the drain is over.
    let is_the_drains = facts
        .stop
        .moment_of(child.id().start)
        .is_some_and(|at| (facts.first.at..=exited).contains(&at))
        && facts.replaced_after(&child.process.name, kill.network, child.id().start).is_none();
    let is_unasked =
        !facts.family.was_asked(child.id()) && !kill.from.is(own) && !kill.from.is(child.id());
    let is_its_own = child.process.session == facts.stop.process.session
        && facts.run.stops.left_by(child.id()).is_none_or(|parent| parent == own);
    (is_along && has_one_cause && !is_the_drains && is_unasked && is_its_own).then(|| Neglected {
        who: Relative { id: child.id(), name: child.process.name.clone() },
        end: End::KilledAlong,
        network: kill.network.max(network_of(facts, child.id())),
        ignores: SignalSet::default(),
        is_utility: stock::is_utility(&child.process.name),
    })
}

#[cfg(test)]
mod tests {
    use super::NotForwarded;
    use crate::judge::{advice::recipes, tests::prelude::*};

    fn serving(server: &Process) -> Sample {
        Sample { network: Network::Server, ..deep(server) }
    }

    fn leaves(parent: &Process, child: &Process, sample: Sample) -> Script {
        Script::new().term(0, systemd(), parent).leave(100, parent, child, sample)
    }

    #[test]
    fn a_server_must_be_asked() {
        let shell = process(9, "sh");
        let server = child(&shell, 10, "server");
        let script = leaves(&shell, &server, serving(&server));
        assert_says(
            found::<NotForwarded>(script.clone()),
            "server (10), with a listening socket in its tree, never got the SIGTERM",
            "exec",
        );
        assert_eq!(found::<NotForwarded>(script.clone().exit(1_099, &server, OK)), None);
        assert_eq!(found::<NotForwarded>(script.term(50, from(&shell), &server)), None);
    }

    #[test]
    fn a_child_that_is_killed_for_another_reason_was_not_neglected() {
        let killed = |start, at| {
            let job = Process {
                id: ProcessId { pid: 11, start: ms(start).0 },
                ..child(&api(), 11, "job")
            };
            let script = Script::new().term(100, systemd(), &api()).exit(500, &api(), OK);
            found::<NotForwarded>(script.kill(at, operator(), &job)).is_some()
        };
        // An old child is swept; another is killed before its parent exits; the drain started a third.
        assert_eq!([killed(50, 501), killed(50, 499), killed(200, 501)], [true, false, false]);
    }

    #[test]
    fn a_later_sample_does_not_take_its_socket_away() {
        let server = child(&api(), 11, "server");
        let script = leaves(&api(), &server, serving(&server)).sample(
            900,
            &server,
            Sample { ignored: SignalSet::ALL, ..deep(&server) },
        );
        assert_eq!(usual(script), ["api drained error:not-forwarded"]);
    }

    #[test]
    fn exec_in_a_pipeline_replaces_only_a_subshell() {
        let shell = process(9, "sh");
        let (server, reader) = (child(&shell, 10, "server"), child(&shell, 11, "pino-pretty"));
        let writing = Sample { pipes: Pipes { input: None, output: Some(7) }, ..serving(&server) };
        let reading = Sample { pipes: Pipes { input: Some(7), output: None }, ..deep(&reader) };
        let script = leaves(&shell, &server, writing).leave(100, &shell, &reader, reading);
        assert_says(
            found::<NotForwarded>(script.clone()),
            "in a pipeline with pino-pretty",
            "Fix (shell)",
        );
        assert_follows_recipe(found::<NotForwarded>(script), recipes::PIPELINE);
    }

    #[test]
    fn npm_is_mended_in_package_json_and_blamed_once() {
        let npm = init(process(8, "npm start"));
        let shell = child(&npm, 9, "sh");
        let server = child(&npm, 10, "node");
        let script = Script::new().term(0, systemd(), &npm).term(1, relayed(&npm, 0), &shell);
        let script = script.leave(2, &shell, &server, serving(&server)).leave(
            500,
            &npm,
            &server,
            serving(&server),
        );
        let script = script.kill(501, Source::Kernel(Cause::NamespaceExit), &server);
        assert_eq!(
            usual(script.clone())[..2],
            ["npm start drained", "sh drained error:not-forwarded"]
        );
        assert_follows_recipe(found::<NotForwarded>(script), recipes::PACKAGE_SCRIPT);
    }

    #[test]
    fn a_replacement_was_started_too_late_to_be_asked() {
        let replacement =
            Process { id: ProcessId { pid: 11, start: ms(40).0 }, ..worker(&api(), 11) };
        let script = leaves(&api(), &replacement, serving(&replacement));
        assert_says(
            found::<NotForwarded>(script),
            "was started 40ms after the request",
            "must not replace",
        );
    }

    #[test]
    fn check_also_counts_what_has_left_the_session() {
        let left =
            |pid, parent, name: &str, listens| Leftover { pid, parent, name: name.into(), listens };
        let sleep = child(&api(), 11, "sleep");
        let finding = |leftovers| {
            found_in::<NotForwarded>(
                &Trial { leftovers, ..trial(RoundName::Stop) },
                leaves(&api(), &sleep, deep(&sleep)),
            )
        };
        assert_eq!(
            finding(vec![left(11, 5, "sleep", false), left(12, 11, "helper", false)])
                .unwrap()
                .severity,
            Severity::Note
        );
        assert_says(
            finding(vec![left(11, 5, "sleep", false), left(12, 5, "daemon", true)]),
            "daemon (12) was never asked",
            "foreground",
        );
    }

    #[test]
    fn it_is_foreseen_of_a_shell_with_no_trap() {
        let shell = process(9, "sh");
        let sample = Sample { children: vec![listed(&api(), Network::Server)], ..deep(&shell) };
        assert_says(
            pick::<NotForwarded>(foreseen(&shell, sample.clone())),
            "would never get SIGTERM",
            "exec",
        );
        assert_eq!(foreseen(&shell, Sample { caught: SignalSet::ALL, ..sample }), []);
    }
}
