//! Endings that are findings in themselves.

use super::raise;
use crate::{
    judge::{
        case::Case,
        stop::{Basis, Stop},
    },
    model::{Ending, Exit, Finding, FindingKind, Severity, time::Brief},
};

pub(super) fn ended_badly(case: Case<'_>, ending: Ending) -> Option<Finding> {
    let (_, exit) = case.stop.exit().filter(|_| case.stop.basis != Basis::Watchdog)?;
    let (first, taken) = (case.first(), case.stop.timeline.taken());
    let ended = format!("It {exit}, {} after {first}", Brief(case.drain()));
    match ending {
        _ if case.stop.basis == Basis::Reload && !case.is_hangup() => Some(raise(
            FindingKind::DiedOnReload,
            format!("{ended}, which should only make it reload."),
        )),
        Ending::Crashed => Some(raise(FindingKind::CrashedInDrain, format!("{ended}."))),
        Ending::Terminated if case.was_hung_up() => {
            Some(raise(FindingKind::NoDrain, format!("{ended}, which sends both at once.")))
        }
        Ending::Terminated if taken.is_some() => Some(raise(
            FindingKind::NoDrain,
            format!("{ended}: its handler only raised the signal again."),
        )),
        Ending::Terminated => {
            Some(raise(FindingKind::NoDrain, format!("{ended}, with no handler to drain it.")))
        }
        // A process that never got the request did not exit because of it.
        Ending::Failed if taken.is_some() => Some(match passed_on_from(case, exit) {
            Some(child) => {
                let (name, pid) = (case.of(child).title(), child.id().pid);
                let message =
                    format!("{ended}, passing on the status of its child {name} ({pid}).");
                raise(FindingKind::DirtyExit, message).at(Severity::Note)
            }
            None => raise(FindingKind::DirtyExit, format!("{ended}; a finished drain exits 0.")),
        }),
        _ => None,
    }
}

/// The child whose status a wrapper exited with. That child has a verdict of its own.
fn passed_on_from(case: Case<'_>, exit: Exit) -> Option<&Stop> {
    case.stops.related(case.stop.id()).find(|child| {
        !child.process.is_worker()
            && child.exit().is_some_and(|(at, theirs)| {
                theirs.status() == exit.status()
                    && (case.stop.began()..=case.stop.alive_until(case.now)).contains(&at)
            })
    })
}
