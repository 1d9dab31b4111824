//! The second signal.

use std::time::Duration;

use super::raise;
use crate::{
    judge::{
        case::Case,
        timeline::{Entry, Handler, SAME_REQUEST},
    },
    model::{
        Disposition, Ending, Exit, Finding, FindingKind, Role, Runtime, Severity, time::Brief,
    },
};

/// `timeout` signals twice within this. A sender that takes longer is a loop that asks again.
const RETRY_GAP: Duration = Duration::from_millis(15);

pub(super) fn swallowed(case: Case<'_>, ending: Ending) -> Option<Finding> {
    let repeat = survived_repeat(case)?;
    if is_waiting_for_a_child(case, repeat) {
        return None;
    }
    let after = Brief(repeat.at - case.stop.began());
    let lived = Brief(case.ran_after(repeat));
    let next = case.stop.timeline.with_role(Role::Repeat).find(|next| next.at > repeat.at);
    let next_aborted = ending == Ending::Aborted
        && case.abort().zip(next).is_some_and(|(abort, next)| abort.at == next.at);
    // The default action does nothing to PID 1, so restoring it is no answer.
    let restored = matches!(repeat.handler, Handler::OneShot | Handler::Removed);
    if next_aborted || (restored && !case.stop.process.is_init()) {
        let then = if next_aborted {
            "the next one ended the drain"
        } else {
            "restored the default action, so the next one will end it"
        };
        let message = format!("A repeated {repeat} left it running for {lived}, and {then}.");
        return Some(raise(FindingKind::NeedsThirdSignal, message));
    }
    let fate = match repeat.disposition {
        Disposition::Handled => "reached the handler",
        Disposition::Waited => "was taken",
        Disposition::Ignored => "was ignored",
        Disposition::Shielded => "was discarded, because PID 1 has no default action",
        _ => "was never taken from the queue",
    };
    let count = match case.stop.timeline.repeats {
        ..=1 => String::new(),
        repeats => format!(" It was asked again {repeats} times."),
    };
    let message = format!(
        "A repeated {repeat}, {after} after the first, {fate}; it was still running {lived} later.{count}"
    );
    let next_failed = next.is_some_and(|next| next.disposition != Disposition::Default);
    if repeat.disposition == Disposition::Handled
        && repeat.handler == Handler::Unknown
        && !next_failed
    {
        let message = format!("{message} Whether a third would have ended it was not seen.");
        return Some(raise(FindingKind::SwallowedRepeat, message).at(Severity::Warning));
    }
    Some(raise(FindingKind::SwallowedRepeat, message))
}

/// The first repeat that came during the drain and did not end it.
fn survived_repeat(case: Case<'_>) -> Option<&Entry> {
    let timeline = &case.stop.timeline;
    let taken = timeline.taken()?;
    let repeat = timeline.with_role(Role::Repeat).find(|repeat| {
        // One that merged with the first request was sent before any drain began.
        repeat.at > taken.at && repeat.at >= taken.pending_until
    })?;
    // A process with much memory to release dies slowly, but it is dying.
    (repeat.disposition != Disposition::Default && case.ran_after(repeat) >= case.policy.react)
        .then_some(repeat)
}

/// A wrapper is not to blame when the program behind it got the same repeat and swallowed it. A
/// master answers for its workers.
fn is_waiting_for_a_child(case: Case<'_>, repeat: &Entry) -> bool {
    case.stops.related(case.stop.id()).filter(|stop| !stop.process.is_worker()).any(|stop| {
        stop.timeline.requests().any(|theirs| {
            let same =
                theirs.at + SAME_REQUEST >= repeat.at && theirs.at - repeat.at <= case.policy.react;
            // It got the repeat a moment later, so it has not yet run on for quite as long.
            same && stop.running_until(case.now) + SAME_REQUEST >= repeat.at + case.policy.react
        })
    })
}

pub(super) fn aborted(case: Case<'_>, ending: Ending) -> Option<Finding> {
    let abort = case.abort().filter(|_| ending == Ending::Aborted)?;
    let (exited, exit) = case.stop.exit()?;
    let after = Brief(abort.at - case.stop.began());
    let later = Brief(exited - abort.at);
    if abort.role != Role::Duplicate {
        let message = format!(
            "It exited 0, {later} after a repeated {abort}, so the abort looks like a finished drain."
        );
        return (exit == Exit::Code(0)).then(|| raise(FindingKind::AbortLooksClean, message));
    }
    let took = format!(
        "It took {}, then the same request came again {after} later as {abort}",
        case.first()
    );
    let first = case.first();
    let (message, severity) = if abort.disposition != Disposition::Default {
        (format!("{took}, and {later} after that it {exit}."), Severity::Warning)
    } else if case.runtime() == Some(Runtime::Python) && abort.bare {
        // Python removes every handler as it exits, that of SIGINT too.
        (format!("{took} and killed it, perhaps as it was exiting anyway."), Severity::Warning)
    } else {
        (format!("{took} and killed it."), Severity::Error)
    };
    let is_retry = abort.origin == abort.at
        && abort.at - first.at > RETRY_GAP
        && abort.from.sender().zip(first.from.sender()).is_some_and(|(again, first)| {
            again.id == first.id || (again.parent == first.parent && again.name == first.name)
        });
    Some(raise(FindingKind::AbortedByDuplicate, message).at(if is_retry {
        Severity::Note
    } else {
        severity
    }))
}
