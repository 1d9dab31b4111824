//! Decides the part that a signal plays: whether it opens a stop, joins one, or neither.

use super::{
    Engine,
    stop::{Basis, Stop},
    timeline::{Entry, SAME_REQUEST},
};
use crate::model::{Disposition, Role, Sent, Signal, SignalSet};

/// What a signal does to its receiver's stop.
pub(super) enum Effect {
    Open(Basis, Role),
    Join(Role),
}

impl Engine {
    pub(super) fn can_open(&self, sent: &Sent) -> bool {
        self.can_ask(sent) || sent.signal == Signal::KILL || is_watchdog(sent)
    }

    fn can_ask(&self, sent: &Sent) -> bool {
        SignalSet::REQUESTS.contains(sent.signal) || self.is_stop_signal(sent)
    }

    pub(super) fn effect(&self, stop: Option<&Stop>, entry: &Entry, sent: &Sent) -> Option<Effect> {
        let basis = stop.map(|stop| stop.basis);
        let bystander = stop.map(|_| Effect::Join(Role::Other));
        let again = || {
            stop.map(|stop| match self.case(stop, false) {
                case if case.is_sweep(entry) => Effect::Join(Role::Duplicate),
                _ => Effect::Join(stop.timeline.repeat_or_duplicate(entry)),
            })
        };
        // A process can survive the watchdog's signal, and then be asked to stop.
        let survives = basis == Some(Basis::Watchdog) && self.is_stop_signal(sent);
        if stop.is_some_and(|stop| stop.timeline.kill().is_some()) && !survives {
            return bystander;
        }
        if sent.signal == Signal::KILL {
            let by_asker = |stop: &Stop| stop.timeline.first().from.is_same_party(&sent.from);
            return match basis {
                _ if sent.disposition != Disposition::Default => bystander,
                Some(Basis::Firm) => Some(Effect::Join(Role::Kill)),
                Some(Basis::Tentative) if stop.is_some_and(by_asker) => {
                    Some(Effect::Join(Role::Kill))
                }
                _ => Some(Effect::Open(Basis::Kill, Role::Kill)),
            };
        }
        let own = sent.from.is(sent.to.id);
        if own && stop.is_some() && self.can_ask(sent) {
            return Some(Effect::Join(Role::Echo));
        }
        if let Some(stop) = stop.filter(|stop| stop.basis == Basis::Firm) {
            if is_final(sent) && self.case(stop, false).is_past_setting(entry.at) {
                return Some(Effect::Join(Role::Kill));
            }
            let asks = sent.signal == Signal::INT || self.is_stop_signal(sent);
            return if asks { again() } else { bystander };
        }
        if !own && self.is_firm(entry, sent) {
            return Some(Effect::Open(Basis::Firm, Role::Request));
        }
        if is_watchdog(sent) {
            return Some(Effect::Open(Basis::Watchdog, Role::Kill));
        }
        if sent.disposition.is_discarded() || !self.can_ask(sent) {
            return bystander;
        }
        let (opens, continues_for) = if sent.signal == Signal::HUP && !own {
            (Basis::Reload, SAME_REQUEST)
        } else {
            (Basis::Tentative, self.policy.grace_or_assumed())
        };
        match stop {
            Some(stop) if stop.basis == opens && entry.at - stop.began() <= continues_for => {
                again()
            }
            _ => Some(Effect::Open(opens, Role::Request)),
        }
    }

    /// A service's stop signal can mean something else to the rest of its processes: SIGINT stops
    /// Postgres, and only cancels a query in one of its backends.
    fn is_stop_signal(&self, sent: &Sent) -> bool {
        let by_terms = sent.to.terms().is_some_and(|terms| {
            let is_stopping =
                || self.stops.get(sent.to.parent).is_some_and(|it| it.basis == Basis::Firm);
            (terms.signals().contains(sent.signal) && sent.is_from_supervisor())
                || (terms.signal == Some(sent.signal) && (sent.to.main || is_stopping()))
        });
        by_terms || sent.signal == Signal::TERM || self.policy.declared.contains(sent.signal)
    }

    /// SIGINT is firm for a main process, and for the children that the same SIGINT reaches.
    fn is_firm(&self, entry: &Entry, sent: &Sent) -> bool {
        let with_parent = || {
            let parent = self.stops.get(sent.to.parent);
            parent.is_some_and(|parent| shares_interrupt(parent, entry))
        };
        self.is_stop_signal(sent) || (sent.signal == Signal::INT && (sent.to.main || with_parent()))
    }
}

/// Whether its supervisor is aborting it: for its watchdog, or at the timeout of a stop command.
fn is_watchdog(sent: &Sent) -> bool {
    let by_watchdog = sent.to.terms().is_some_and(|it| it.watchdog == Some(sent.signal));
    (by_watchdog && sent.is_from_supervisor()) || is_final(sent)
}

/// Whether it is what its supervisor sends at the deadline in place of SIGKILL.
fn is_final(sent: &Sent) -> bool {
    sent.to.terms().is_some_and(|it| it.final_signals.contains(sent.signal))
        && sent.is_from_supervisor()
}

/// Whether `entry` is a SIGINT that a child got along with, or from, its stopping parent.
pub(super) fn shares_interrupt(parent: &Stop, entry: &Entry) -> bool {
    parent.basis == Basis::Firm
        && entry.signal == Signal::INT
        && !entry.disposition.is_discarded()
        && parent
            .timeline
            .requests()
            .any(|request| request.origin.distance(entry.origin) <= SAME_REQUEST)
}
