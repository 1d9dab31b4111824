//! Decides the part that a signal plays: whether it opens a stop, joins one, or neither.

use super::{
    Engine, commands::effect_of_a_command, late_terms::may_be_declared, members::ToItsService,
};
use crate::{
    judge::{
        facts::Family,
        stops::{Basis, Entry, Stop},
    },
    model::{Disposition, Role, SAME_REQUEST, Sender, Sent, Signal, SignalSet, Supervisor},
};

/// What a signal does to its receiver's stop.
pub(super) enum Effect {
    Open(Basis, Role),
    Join(Role),
}

/// A signal that is only listed in a stop, if there is one.
fn bystander(stop: Option<&Stop>) -> Option<Effect> {
    stop.map(|_| Effect::Join(Role::Other))
}

impl Engine {
    pub(super) fn can_open(&self, sent: &Sent) -> bool {
        self.can_ask(sent)
            || matches!(sent.signal, Signal::KILL | Signal::STOP_COMMAND)
            || is_watchdog(sent)
    }

    fn can_ask(&self, sent: &Sent) -> bool {
        SignalSet::REQUESTS.contains(sent.signal)
            || self.is_stop_signal(sent)
            || may_be_declared(sent)
            || self.to_its_service(sent) != ToItsService::Nothing
    }

    pub(super) fn effect(&self, stop: Option<&Stop>, entry: &Entry, sent: &Sent) -> Option<Effect> {
        // A process can survive the watchdog's signal, and then be asked to stop.
        let is_past_asking = |stop: &Stop| {
            let survives = stop.basis == Basis::Watchdog && self.is_stop_signal(sent);
            stop.timeline.kill().is_some() && !survives
        };
        if sent.signal == Signal::STOP_COMMAND {
            effect_of_a_command(stop)
        } else if stop.is_some_and(is_past_asking) {
            bystander(stop)
        } else if sent.signal == Signal::KILL {
            self.effect_of_a_kill(stop, entry, sent)
        } else if stop.is_some() && sent.from.is(sent.to.id) && self.can_ask(sent) {
            Some(Effect::Join(Role::Echo))
        } else if let Some(firm) = stop.filter(|stop| stop.basis == Basis::Firm) {
            Some(Effect::Join(self.role_in_a_firm_stop(firm, entry, sent)))
        } else {
            self.effect_with_no_firm_stop(stop, entry, sent)
        }
    }

    fn effect_of_a_kill(&self, stop: Option<&Stop>, entry: &Entry, sent: &Sent) -> Option<Effect> {
        if sent.disposition != Disposition::Default {
            return bystander(stop);
        }
        let was_asked = stop.is_some_and(|stop| match stop.basis {
            Basis::Firm => true,
            Basis::Tentative => {
                stop.timeline.first().from.is_same_party(&sent.from)
                    || (stop.awaits_terms() && sent.is_from_supervisor())
            }
            // Before the timeout, systemd's SIGKILL is the unit's stop signal.
            Basis::StopCommand => {
                !sent.is_from_supervisor()
                    || Family::of(stop, &self.stops).is_past_setting(entry.at)
            }
            Basis::Reload | Basis::Kill | Basis::Watchdog | Basis::Command => false,
        });
        Some(if was_asked {
            Effect::Join(Role::Kill)
        } else {
            Effect::Open(Basis::Kill, Role::Kill)
        })
    }

    fn role_in_a_firm_stop(&self, stop: &Stop, entry: &Entry, sent: &Sent) -> Role {
        if is_final(sent) && Family::of(stop, &self.stops).is_past_setting(entry.at) {
            Role::Kill
        } else if sent.signal == Signal::INT || self.is_stop_signal(sent) {
            role_of_a_further_request(stop, entry)
        } else {
            Role::Other
        }
    }

    fn effect_with_no_firm_stop(
        &self,
        stop: Option<&Stop>,
        entry: &Entry,
        sent: &Sent,
    ) -> Option<Effect> {
        let is_own = sent.from.is(sent.to.id);
        if !is_own && self.is_firm(entry, sent) {
            return Some(Effect::Open(Basis::Firm, Role::Request));
        }
        if is_watchdog(sent) {
            return Some(Effect::Open(Basis::Watchdog, Role::Kill));
        }
        let is_on_trust =
            may_be_declared(sent) || self.to_its_service(sent) == ToItsService::OnTrust;
        if sent.disposition.is_discarded() && !is_on_trust {
            return bystander(stop);
        }
        if stop.is_some_and(|stop| self.supersedes(stop, sent)) {
            return Some(Effect::Open(Basis::Tentative, Role::Request));
        }
        if !self.can_ask(sent) {
            return bystander(stop);
        }
        let (basis, continues_for) = if sent.signal == Signal::HUP && !is_own {
            (Basis::Reload, SAME_REQUEST)
        } else {
            (
                Basis::Tentative,
                stop.map_or(&self.policy, |it| self.policy_of(it)).grace_or_assumed(),
            )
        };
        let continued =
            stop.filter(|it| it.basis == basis && entry.at - it.began() <= continues_for);
        Some(continued.map_or(Effect::Open(basis, Role::Request), |stop| {
            Effect::Join(role_of_a_further_request(stop, entry))
        }))
    }

    /// Whether a signal comes from a parent that began to stop only after a tentative request,
    /// which then meant something else: SIGINT asks PostgreSQL's checkpointer for a checkpoint.
    fn supersedes(&self, stop: &Stop, sent: &Sent) -> bool {
        stop.basis == Basis::Tentative
            && sent.from.is(sent.to.parent)
            && Family::of(stop, &self.stops).parent_began_later(SAME_REQUEST)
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
        by_terms
            || sent.signal == Signal::TERM
            || self.policy.declared.contains(sent.signal)
            || self.to_its_service(sent) == ToItsService::StopSignal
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

fn role_of_a_further_request(stop: &Stop, new: &Entry) -> Role {
    if is_next_phase(stop, new) { Role::Duplicate } else { stop.timeline.repeat_or_duplicate(new) }
}

/// Whether a new request is only the supervisor's next phase: its signal after a stop command or
/// a hook, or systemd's sweep of what the main process left.
fn is_next_phase(stop: &Stop, new: &Entry) -> bool {
    let (process, first) = (&stop.process, stop.timeline.first());
    let Some(sender) = new.from.sender() else {
        return false;
    };
    let is_from_it = |it: &Entry| it.from.sender().is_some_and(|it| it.name == sender.name);
    let is_its_first = !stop.timeline.requests().any(is_from_it);
    // The systemd of a system container is not asked, and is known only by its stop command.
    let is_its_command = |it: &Sender| it.parent == sender.id.pid && it.is_short_lived();
    let follows_its_command = is_its_first
        && Supervisor::Systemd.acts_through(sender)
        && first.from.sender().is_some_and(is_its_command);
    let service = process.service.as_ref().filter(|_| process.is_supervised_by(&new.from));
    follows_its_command
        || service.is_some_and(|service| match service.supervisor {
            Supervisor::Systemd => !process.was_active(first.at) && (is_its_first || !process.main),
            Supervisor::Kubernetes => {
                is_its_first && process.terms().is_some_and(|it| it.stop_command)
            }
            Supervisor::Docker | Supervisor::Podman => false,
        })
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
