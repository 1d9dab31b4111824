//! How a stop ended.

use std::time::Duration;

use super::{
    case::{Case, Killer},
    stop::{Basis, Life},
    timeline::{Entry, Handler, SAME_REQUEST},
};
use crate::model::{Disposition, Ending, Exit, Moment, Role, Runtime, Signal, SignalSet};

/// A handler that raises its signal again within this time has drained nothing.
const AT_ONCE: Duration = Duration::from_millis(20);

impl<'a> Case<'a> {
    pub fn ending(self) -> Ending {
        let exit = match self.stop.life {
            Life::Alive => return Ending::Running,
            Life::Vanished => return Ending::Unknown,
            Life::Exited(_, exit) => exit,
        };
        let timeline = &self.stop.timeline;
        match exit.signal() {
            Some(Signal::KILL) if matches!(self.killer(), Some((_, Killer::Oom))) => {
                Ending::OomKilled
            }
            Some(Signal::KILL) => Ending::Killed,
            // An abort at the deadline, however the program took it.
            _ if self.stop.basis == Basis::Firm
                && timeline.kill().is_some_and(|kill| kill.signal != Signal::KILL) =>
            {
                Ending::Killed
            }
            Some(signal) if SignalSet::CRASHES.contains(signal) && !timeline.asked_with(signal) => {
                Ending::Crashed
            }
            Some(_) if self.was_hung_up() || self.never_drained() => Ending::Terminated,
            _ if self.abort().is_some() => Ending::Aborted,
            _ if self.is_orderly(exit) => Ending::Drained,
            _ => Ending::Failed,
        }
    }

    /// Status 0 or one that its unit allows, 128 plus the request, or death by raising the request again.
    fn is_orderly(self, exit: Exit) -> bool {
        let signal = exit.status().checked_sub(128).and_then(Signal::new);
        let is_allowed = |code| self.terms().is_some_and(|terms| terms.success.contains(&code));
        matches!(exit, Exit::Code(code) if code == 0 || is_allowed(code))
            || signal.is_some_and(|signal| self.stop.timeline.asked_with(signal))
    }

    /// Whether it died of the SIGHUP that a unit with `SendSIGHUP` gets along with its request.
    pub fn was_hung_up(self) -> bool {
        let mut others = self.stop.timeline.with_role(Role::Other);
        self.stop.exit().is_some_and(|(_, exit)| exit.signal() == Some(Signal::HUP))
            && others.any(|entry| entry.signal == Signal::HUP && self.is_from_supervisor(entry))
    }

    /// Whether no code of the program's own can have answered the request.
    fn never_drained(self) -> bool {
        let Some(taken) = self.stop.timeline.taken() else {
            return true;
        };
        let at_once = |at: Moment| taken.resolved.is_some_and(|resolved| at - resolved <= AT_ONCE);
        // A duplicate can kill these two before their stock handlers get to raise the signal again.
        let stock_handler = match self.runtime() {
            Some(Runtime::Node) => taken.handler == Handler::OneShot,
            Some(Runtime::Python) => {
                taken.signal == Signal::INT && self.fatal().is_some_and(|fatal| at_once(fatal.at))
            }
            _ => false,
        };
        let echo = self.stop.timeline.with_role(Role::Echo).next();
        stock_handler || echo.is_some_and(|echo| echo.signal == taken.signal && at_once(echo.at))
    }

    /// The signal whose default action it died of.
    fn fatal(self) -> Option<&'a Entry> {
        let signal = self.stop.exit()?.1.signal()?;
        self.stop
            .timeline
            .iter()
            .find(|entry| entry.signal == signal && entry.disposition == Disposition::Default)
    }

    /// The repeat or duplicate that ended the drain.
    pub fn abort(self) -> Option<&'a Entry> {
        let (exited, exit) = self.stop.exit()?;
        let timeline = &self.stop.timeline;
        let taken = timeline.taken()?;
        if let Some(fatal) = self.fatal().filter(|fatal| fatal.is_request()) {
            return Some(fatal);
        }
        // From here on, timing is the only evidence, and only a signal that was taken can be a cause.
        let is_cause = |entry: &Entry, within: Duration| {
            entry.disposition.is_taken() && entry.at > taken.at && exited - entry.landed() <= within
        };
        let repeats = || timeline.with_role(Role::Repeat);
        let repeat = if exit.status() == 0 {
            repeats().next().filter(|first| is_cause(first, SAME_REQUEST))
        } else if exit.signal().is_none() && self.is_orderly(exit) {
            // The JVM ends every drain with 143, however many repeats it has swallowed.
            repeats().take(2).find(|repeat| is_cause(repeat, self.policy.react))
        } else {
            repeats().find(|repeat| is_cause(repeat, self.policy.react))
        };
        let duplicate = || {
            let within = if exit.signal().is_some() { SAME_REQUEST } else { AT_ONCE };
            timeline.with_role(Role::Duplicate).find(|duplicate| {
                exit.status() != 0
                    && duplicate.at - taken.landed() > AT_ONCE
                    && is_cause(duplicate, within)
            })
        };
        repeat.or_else(duplicate)
    }
}
