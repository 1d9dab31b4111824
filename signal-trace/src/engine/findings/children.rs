//! A request that stops at the parent.

use super::raise;
use crate::{
    engine::{
        case::Case,
        stop::{Basis, Stop},
        timeline::SAME_REQUEST,
    },
    model::{Ending, Finding, FindingKind, Name, ProcessId, Severity, time::Brief},
};

/// A child that nobody asked to stop.
struct Neglected<'a> {
    id: ProcessId,
    name: &'a Name,
    killed: bool,
    networked: bool,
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
        .filter(|orphan| orphan.gone.unwrap_or(case.now) - exited >= case.rules.react)
        .map(|orphan| Neglected {
            id: orphan.id,
            name: &orphan.name,
            killed: false,
            networked: false,
        });

    let mut neglected: Vec<_> = killed.chain(outliving).collect();
    for child in &mut neglected {
        child.networked |= case.stop.networked.contains(&child.id.pid);
    }
    neglected.sort_by_key(|child| (!child.networked, child.id));
    neglected.dedup_by_key(|child| child.id);
    let child = neglected.first()?;

    let fate = if child.killed {
        "was SIGKILLed with it".into()
    } else {
        format!("was still running {} after it exited", Brief(case.rules.react))
    };
    let socket = if child.networked { ", which held a network socket," } else { "" };
    let others = match neglected.len() - 1 {
        0 => String::new(),
        more => format!(" It left {more} more unasked."),
    };
    let (name, pid, signal) = (child.name, child.id.pid, case.first().signal);
    let message =
        format!("Its child {name} ({pid}){socket} never got the {signal}, and {fate}.{others}");
    let finding = raise(FindingKind::NotForwarded, message);
    Some(if child.networked { finding } else { finding.at(Severity::Note) })
}

/// A child in its session that was SIGKILLed by what ended the parent, or by the parent's end.
fn killed_along<'a>(case: Case<'a>, child: &'a Stop) -> Option<Neglected<'a>> {
    let kill = child.timeline.kill()?;
    let (exited, _) = case.stop.exit()?;
    let along = kill.at + SAME_REQUEST >= case.stop.running_until(case.now)
        && kill.at - exited < case.rules.react;
    let unasked =
        !case.was_asked(child.id()) && !kill.from.is(case.stop.id()) && !kill.from.is(child.id());
    (along && unasked && child.process.session == case.stop.process.session).then_some(Neglected {
        id: child.id(),
        name: &child.process.name,
        killed: true,
        networked: kill.networked,
    })
}
