//! What systemd does before any request: its watchdog, and a stop command that takes too long.

use std::time::Duration;

use super::{MOST_OF_THE_GRACE, raise};
use crate::{
    judge::{case::Case, stop::Basis, timeline::SAME_REQUEST},
    model::{Ending, Finding, FindingKind, ProcessId, Severity, time::Brief},
};

pub(super) fn watchdog(case: Case<'_>, _: Ending) -> Option<Finding> {
    if case.stop.basis != Basis::Watchdog {
        return None;
    }
    let first = case.first();
    // With `TimeoutStopFailureMode=abort`, a stop command that times out ends in the same signal.
    let finding = match spent_unsignalled(case) {
        Some((spent, grace)) => raise(
            FindingKind::GraceOverrun,
            format!(
                "{first} came {} after the unit began to stop, with no request before it; the timeout is {}.",
                Brief(spent),
                Brief(grace)
            ),
        ),
        None if case.terms()?.watchdog != Some(first.signal) => return None,
        None => raise(
            FindingKind::WatchdogAbort,
            format!("{first}, the unit's watchdog signal, came outside any stop."),
        ),
    };
    Some(if case.stop.process.main { finding } else { finding.at(Severity::Note) })
}

pub(super) fn slow_stop_command(case: Case<'_>, _: Ending) -> Option<Finding> {
    let (process, first) = (&case.stop.process, case.first());
    let (spent, grace) = spent_unsignalled(case).filter(|_| case.stop.basis == Basis::Firm)?;
    // Once for the unit: on the stop command itself only if the main process had gone by then.
    let main = case.terms()?.main.map(|pid| ProcessId { pid, start: u64::MAX });
    let is_alone = || main.is_none_or(|main| case.stops.predecessors(main).is_empty());
    // What the main process left behind is swept at the end of its drain, by the same manager.
    let is_stop_command = case.is_from_supervisor(first)
        && first.from.is(process.parent)
        && spent + SAME_REQUEST >= grace;
    (process.main || (is_stop_command && is_alone())).then(|| {
        let message = format!(
            "The unit had been stopping for {} of its {} timeout when {first} came.",
            Brief(spent),
            Brief(grace)
        );
        raise(FindingKind::SlowStopCommand, message)
    })
}

/// How long its unit had been stopping before the first signal, if that is most of the timeout; and the timeout.
fn spent_unsignalled(case: Case<'_>) -> Option<(Duration, Duration)> {
    let (began, grace) = (case.stop.began(), case.terms().filter(|it| it.stop_command)?.grace?);
    let spent = began - case.stopping_since(began)?;
    (spent >= grace.mul_f64(MOST_OF_THE_GRACE)).then_some((spent, grace))
}
