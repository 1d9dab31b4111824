//! A request that stops at the parent.

use std::cmp::Reverse;

use super::raise;
use crate::{
    judge::{
        case::Case,
        stop::{Basis, Stop},
        timeline::SAME_REQUEST,
    },
    model::{
        Ending, Finding, FindingKind, KillMode, Name, Network, ProcessId, Runtime, Severity,
        Signal, SignalSet, time::Brief,
    },
};

/// A child that nobody asked to stop.
struct Neglected<'a> {
    id: ProcessId,
    name: &'a Name,
    killed: bool,
    network: Network,
    ignores: SignalSet,
}

pub(super) fn not_forwarded(case: Case<'_>, _: Ending) -> Option<Finding> {
    let (exited, _) = case.stop.exit().filter(|_| case.stop.basis == Basis::Firm)?;
    let orphans = case.unasked_orphans().filter_map(|orphan| case.stops.get(orphan.id));
    let killed = case
        .stops
        .children(case.stop.id())
        .chain(orphans)
        .filter_map(|child| killed_along(case, child));
    let outliving = case
        .unasked_orphans()
        .filter(|orphan| orphan.gone.unwrap_or(case.now) - exited >= case.policy.react)
        .map(|orphan| {
            let (network, ignores) =
                orphan.seen.unwrap_or((last_known(case, orphan.id), SignalSet::default()));
            Neglected { id: orphan.id, name: &orphan.name, killed: false, network, ignores }
        });

    let mut neglected: Vec<_> = killed.chain(outliving).collect();
    neglected.sort_by_key(|child| (Reverse(severity(case, child)), child.id));
    neglected.dedup_by_key(|child| child.id);
    let child = neglected.first()?;

    let fate = if child.killed {
        "was SIGKILLed with it".into()
    } else {
        format!("was still running {} after it exited", Brief(case.policy.react))
    };
    let socket = match child.network {
        Network::None => "",
        Network::Client => ", with a network connection in its tree,",
        Network::Server => ", with a listening socket in its tree,",
    };
    let others = match neglected.len() - 1 {
        0 => String::new(),
        more => format!(" It left {more} more unasked."),
    };
    let (name, pid, signal) = (child.name, child.id.pid, case.first().signal);
    // A shell starts its background jobs with SIGINT ignored.
    let missed = if child.ignores.contains(signal) { "ignores" } else { "never got the" };
    let message =
        format!("Its child {name} ({pid}){socket} {missed} {signal}, and {fate}.{others}");
    Some(raise(FindingKind::NotForwarded, message).at(severity(case, child)))
}

/// A client that is left to run usually finishes by itself, and `nohup` detaches a server on purpose.
/// So does a unit such as cron's, whose jobs are meant to outlive it.
fn severity(case: Case<'_>, child: &Neglected<'_>) -> Severity {
    let is_left_on_purpose =
        case.terms().is_some_and(|it| matches!(it.kill_mode, KillMode::Process | KillMode::None))
            && case.runtime() != Some(Runtime::Shell);
    match child.network {
        Network::None => Severity::Note,
        _ if child.killed => Severity::Error,
        _ if is_left_on_purpose => Severity::Note,
        _ if child.ignores.contains(Signal::HUP) && !case.stop.process.main => Severity::Note,
        Network::Client => Severity::Warning,
        Network::Server => Severity::Error,
    }
}

fn last_known(case: Case<'_>, child: ProcessId) -> Network {
    case.stop.networks.get(&child.pid).copied().unwrap_or_default()
}

/// A child in its session that was SIGKILLed by what ended the parent, or by the parent's end.
fn killed_along<'a>(case: Case<'a>, child: &'a Stop) -> Option<Neglected<'a>> {
    let kill = child.timeline.kill()?;
    let (exited, _) = case.stop.exit()?;
    let along = kill.at + SAME_REQUEST >= case.stop.running_until(case.now)
        && kill.at - exited < case.policy.react;
    let unasked =
        !case.was_asked(child.id()) && !kill.from.is(case.stop.id()) && !kill.from.is(child.id());
    (along && unasked && child.process.session == case.stop.process.session).then_some(Neglected {
        id: child.id(),
        name: &child.process.name,
        killed: true,
        network: kill.network.max(last_known(case, child.id())),
        ignores: SignalSet::default(),
    })
}
