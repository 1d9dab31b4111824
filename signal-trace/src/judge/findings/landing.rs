//! A request that never lands.

use super::raise;
use crate::{
    judge::{
        case::Case,
        stop::{Basis, Life, Stop},
    },
    model::{Disposition, Ending, Finding, FindingKind, Role, Severity, ThreadState, time::Brief},
};

pub(super) fn ignored(case: Case<'_>, ending: Ending) -> Option<Finding> {
    let first = case.first();
    let timeline = &case.stop.timeline;
    let shielded_echo = || {
        let before_any_repeat = timeline.iter().take_while(|entry| entry.role != Role::Repeat);
        before_any_repeat
            .filter(|entry| entry.role == Role::Echo)
            .find(|echo| echo.disposition == Disposition::Shielded)
    };
    let discarded =
        Some(first).filter(|first| first.disposition.is_discarded()).or_else(shielded_echo)?;
    let lived = case.ran_after(discarded);
    if case.stop.basis != Basis::Firm || lived < case.policy.react {
        return None;
    }
    let fate = match (discarded.role, discarded.disposition) {
        (Role::Echo, _) => "reached a handler that raised it again, which does nothing to PID 1",
        (_, Disposition::Shielded) => {
            "was discarded, because it is PID 1 of its namespace and has no handler"
        }
        _ => "was ignored",
    };
    let message = format!("{first} {fate}; it was still running {} later.", Brief(lived));
    let landed_later = discarded.role != Role::Echo && timeline.taken().is_some();
    Some(raise(FindingKind::StopIgnored, message).at(severity(case, ending, landed_later)))
}

pub(super) fn blocked(case: Case<'_>, ending: Ending) -> Option<Finding> {
    let first = case.first();
    let waited = first.pending_until.min(case.stop.running_until(case.now)) - first.at;
    if case.stop.basis != Basis::Firm || waited < case.policy.react {
        return None;
    }
    let landed = first.disposition != Disposition::Pending;
    let sample = case.stop.snapshot.as_ref().map(|snapshot| &snapshot.sample);
    let why = match sample.filter(|_| !landed) {
        Some(sample) if sample.has(ThreadState::Stopped) => {
            ": the process is stopped, and takes no signal before a SIGCONT"
        }
        Some(sample) if sample.has(ThreadState::Traced) => ": a debugger holds the process",
        Some(sample) if sample.has(ThreadState::Frozen) => ": its cgroup is frozen",
        Some(sample) if sample.blocked.contains(first.signal) => {
            ": every thread blocks it, and none waits for it"
        }
        Some(sample) if sample.has(ThreadState::Uninterruptible) => {
            ": the process is in uninterruptible sleep"
        }
        Some(sample) if sample.has(ThreadState::Running) => ": the process has had no CPU time",
        _ => "",
    };
    let message = format!("{first} was still pending after {}{why}.", Brief(waited));
    Some(raise(FindingKind::StopBlocked, message).at(severity(case, ending, landed)))
}

/// A warning while it may yet stop by other means, a note once it has, and else an error.
fn severity(case: Case<'_>, ending: Ending, landed: bool) -> Severity {
    let late = case.deadline().is_some_and(|deadline| case.stop.alive_until(case.now) >= deadline);
    match ending {
        _ if landed => Severity::Note,
        _ if late || case.stop.timeline.kill().is_some() => Severity::Error,
        _ if is_waiting_for_its_parent(case) => Severity::Note,
        Ending::Running if case.is_final => Severity::Error,
        Ending::Running | Ending::Unknown => Severity::Warning,
        _ => Severity::Note,
    }
}

/// A helper, such as Python's resource tracker, may sit out its group's signal and exit with its parent.
fn is_waiting_for_its_parent(case: Case<'_>) -> bool {
    let (process, first) = (&case.stop.process, case.first());
    let is_draining = |parent: &Stop| {
        parent.basis == Basis::Firm
            && parent.life == Life::Alive
            && parent.timeline.taken().is_some()
            && !parent.signalled.contains(&process.id)
    };
    !process.main
        && first.disposition == Disposition::Ignored
        && case.parent().is_some_and(is_draining)
}
