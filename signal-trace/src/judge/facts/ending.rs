//! How a stop ended.

use std::{fmt, time::Duration};

use super::{Facts, Killer};
use crate::{
    judge::stops::{Basis, Entry, Life},
    model::{Ending, Exit, Moment, Role, Runtime, Signal, SignalSet, Step, time::Brief},
};

/// A handler that raises its signal again within this time has drained nothing.
const AT_ONCE: Duration = Duration::from_millis(20);
/// An exit that tells nothing by its status was caused by a signal only if it came this soon.
const STRAIGHT_AFTER: Duration = Duration::from_millis(100);

/// A JVM that halts waits up to 300 ms for its threads in native code.
const JVM_HALT: Duration = Duration::from_millis(400);

/// The repeat or duplicate that ended a drain.
#[derive(Clone, Copy)]
pub struct Abort<'a> {
    pub by: &'a Entry,
    /// Set where the only evidence is that `check` knows the drain to take this long.
    pub usual_drain: Option<Duration>,
}

pub(super) fn of<'a>(facts: &Facts<'a>) -> (Ending, Option<Abort<'a>>) {
    let (exited, exit) = match facts.stop.life {
        Life::Alive => return (Ending::Running, None),
        Life::Vanished => return (Ending::Unknown, None),
        Life::Exited(at, exit) => (at, exit),
    };
    if let Some(ending) = forced(facts, exit) {
        return (ending, None);
    }
    let seen = abort(facts, exited, exit).map(|by| Abort { by, usual_drain: None });
    match seen.or_else(|| beaten_drain(facts)) {
        Some(abort) => (Ending::Aborted, Some(abort)),
        None if is_orderly(facts, exit) => (Ending::Drained, None),
        None => (Ending::Failed, None),
    }
}

/// The endings in which the program had no say.
fn forced(facts: &Facts<'_>, exit: Exit) -> Option<Ending> {
    // An abort at the deadline counts as a kill, however the program took it.
    let is_aborted_at_deadline =
        facts.is_firm() && facts.kill.is_some_and(|kill| kill.entry.signal != Signal::KILL);
    let is_crash =
        |signal| SignalSet::CRASHES.contains(signal) && !facts.stop.timeline.asked_with(signal);
    if exit.signal() == Some(Signal::KILL) {
        let is_oom = facts.kill.is_some_and(|kill| kill.killer == Killer::Oom);
        Some(if is_oom { Ending::OomKilled } else { Ending::Killed })
    } else if is_aborted_at_deadline {
        Some(Ending::Killed)
    } else if is_crash(exit.signal()?) {
        Some(Ending::Crashed)
    } else {
        (facts.was_hung_up() || never_drained(facts)).then_some(Ending::Terminated)
    }
}

/// Status 0 or one that its unit allows, 128 plus the request, or death by raising the request again.
fn is_orderly(facts: &Facts<'_>, exit: Exit) -> bool {
    let signal = exit.status().checked_sub(128).and_then(Signal::new);
    let is_allowed = |code| facts.terms().is_some_and(|terms| terms.success.contains(&code));
    matches!(exit, Exit::Code(code) if code == 0 || is_allowed(code))
        || signal.is_some_and(|signal| facts.stop.timeline.asked_with(signal))
}

impl Facts<'_> {
    /// Whether it died of the SIGHUP that a unit with `SendSIGHUP` gets along with its request.
    pub fn was_hung_up(&self) -> bool {
        let mut others = self.stop.timeline.with_role(Role::Other);
        self.exit().and_then(Exit::signal) == Some(Signal::HUP)
            && others
                .any(|it| it.signal == Signal::HUP && self.stop.process.is_supervised_by(&it.from))
    }
}

/// Whether no code of the program's own can have answered the request.
fn never_drained(facts: &Facts<'_>) -> bool {
    let Some(accepted) = facts.accepted else {
        return true;
    };
    let is_overtaken = !accepted.disposition.is_taken();
    let at_once =
        |at: Moment| is_overtaken || accepted.resolved.is_some_and(|it| at - it <= AT_ONCE);
    // A duplicate can kill these two before their stock handlers get to raise the signal again.
    let has_stock_handler = match facts.subject.runtime {
        Some(Runtime::Node) => accepted.handler.one_shot || is_overtaken,
        Some(Runtime::Python) => {
            accepted.signal == Signal::INT && fatal(facts).is_some_and(|fatal| at_once(fatal.at))
        }
        _ => false,
    };
    let echo = facts.stop.timeline.with_role(Role::Echo).next();
    has_stock_handler || echo.is_some_and(|echo| echo.signal == accepted.signal && at_once(echo.at))
}

/// The signal whose default action it died of.
fn fatal<'a>(facts: &Facts<'a>) -> Option<&'a Entry> {
    let signal = facts.exit()?.signal()?;
    facts.stop.timeline.iter().find(|entry| entry.signal == signal && entry.is_fatal())
}

fn abort<'a>(facts: &Facts<'a>, exited: Moment, exit: Exit) -> Option<&'a Entry> {
    let (timeline, accepted) = (&facts.stop.timeline, facts.accepted?);
    if let Some(fatal) = fatal(facts).filter(|fatal| fatal.is_request()) {
        return Some(fatal);
    }
    // From here on, timing is the only evidence, and only a signal that was taken can be a cause.
    let is_cause = |entry: &Entry, within: Duration| {
        entry.disposition.is_taken() && entry.at > accepted.at && exited - entry.landed() <= within
    };
    let repeats = || timeline.with_role(Role::Repeat);
    let repeat = if exit.status() == 0 {
        repeats().next().filter(|first| is_cause(first, STRAIGHT_AFTER))
    } else if exit.signal().is_none() && is_orderly(facts, exit) {
        // The JVM ends every drain with 143, however many repeats it has swallowed.
        repeats().take(2).find(|repeat| is_cause(repeat, facts.react))
    } else {
        repeats().find(|repeat| is_cause(repeat, facts.react))
    };
    let duplicate = || {
        let is_a_halt = facts.is_written_in(Runtime::Jvm) && !is_orderly(facts, exit);
        let lag = if is_a_halt { JVM_HALT } else { Duration::ZERO };
        let within = lag + if exit.signal().is_some() { STRAIGHT_AFTER } else { AT_ONCE };
        timeline.with_role(Role::Duplicate).find(|duplicate| {
            exit.status() != 0
                && duplicate.at - accepted.landed() > AT_ONCE
                && is_cause(duplicate, within)
        })
    };
    repeat.or_else(duplicate)
}

/// In `check`'s round `repeat`, an exit well before the drain's usual end is an abort.
fn beaten_drain<'a>(facts: &Facts<'a>) -> Option<Abort<'a>> {
    /// A shorter drain can vary enough by itself to pass for an abort.
    const STEADY: Duration = Duration::from_secs(1);
    let trial = facts.test.filter(|test| test.is_chief)?.trial;
    let usual = trial.usual_drain.filter(|usual| *usual >= STEADY)?;
    let by = facts.stop.timeline.with_role(Role::Repeat).next()?;
    trial.is_beaten_by(facts.drain).then_some(Abort { by, usual_drain: Some(usual) })
}

/// An exit that answered a request. It displays as "It exited 1, 2s after SIGTERM from systemd (1)".
pub struct Ended {
    pub exit: Exit,
    drain: Duration,
    request: Step,
}

impl Ended {
    /// `None` for an exit that a watchdog or a SIGHUP brought about, which have rules of their own.
    pub fn of(facts: &Facts<'_>) -> Option<Self> {
        let exit = facts
            .exit()
            .filter(|_| !matches!(facts.stop.basis, Basis::Watchdog | Basis::Reload))?;
        Some(Self { exit, drain: facts.drain, request: facts.first.step.clone() })
    }
}

impl fmt::Display for Ended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "It {}, {} after {}", self.exit, Brief(self.drain), self.request)
    }
}
