//! Files each event with the stop that it belongs to, and opens stops.

use std::{sync::Arc, time::Duration};

use super::{
    Engine, Output,
    late_terms::{may_be_declared, may_end_an_unknown_grace},
    roles::{Effect, shares_interrupt},
};
use crate::{
    judge::{
        advice::stock,
        facts::TOGETHER,
        stops::{self, Basis, Entry, Life, Sighting, Stop, Timeline},
    },
    model::{
        Disposition, Exit, Moment, Name, Peer, Probe, ProcessId, Role, Sample, Sent, Service,
        Signal, SignalLine, Update,
    },
};

/// A stop is judged this long after it changes, so that a flood of signals is not a flood of work.
const REVIEW_AFTER: Duration = Duration::from_millis(10);

impl Engine {
    pub(super) fn sent(&mut self, at: Moment, mut sent: Sent, out: &mut Output) {
        let id = sent.to.id;
        self.describe_receiver(at, &mut sent);
        if let Some(sighting) = Sighting::of(&sent) {
            self.learn(at, id, sighting, false, out);
        }
        let matters = self.stops.get(id).is_some() || self.can_open(&sent);
        if matters && (sent.disposition != Disposition::TooLate || self.is_stuck_dying(at, &sent)) {
            sent.to.main |= is_managed(&sent);
            self.file(Entry::new(at, self.clock.time(at), &sent), &sent, out);
            self.place_receiver(&sent, out);
        }
        if sent.signal == Signal::STOP_COMMAND {
            return;
        }
        if sent.from.is(sent.to.parent)
            && sent.signal != Signal::KILL
            && let Some(parent) = self.stops.get_mut(sent.to.parent)
        {
            parent.note_signal(at, &sent);
        }
        if out.verdicts_only {
            return;
        }
        let to = Peer { id, host: None, name: sent.to.name, ns_pid: sent.to.ns_pid };
        let line = SignalLine {
            time: self.clock.time(at),
            signal: sent.signal,
            from: sent.from,
            to,
            disposition: sent.disposition,
        };
        self.pending_signals.add(at, sent.to_thread, line, out);
    }

    /// Whether this is a SIGKILL for a process that an earlier signal should long since have ended.
    fn is_stuck_dying(&self, at: Moment, sent: &Sent) -> bool {
        let last = self.stops.get(sent.to.id).and_then(|stop| stop.timeline.iter().next_back());
        sent.signal == Signal::KILL
            && last.is_some_and(|last| last.signal != Signal::KILL && at - last.at > TOGETHER)
    }

    fn file(&mut self, entry: Entry, sent: &Sent, out: &mut Output) {
        let (id, at) = (sent.to.id, entry.at);
        if self.stops.get(id).is_some_and(|stop| stop.life != Life::Alive) {
            return;
        }
        // What a hook has taken of the grace is known only with the kubelet's signal, which may not be the first.
        let has_a_lead = sent.to.terms().is_some_and(|it| it.hook.or(it.waited).is_some());
        let is_behind = |stop: &&mut Stop| has_a_lead || stop.process.terms().is_none();
        if let Some(stop) = self.stops.get_mut(id).filter(is_behind)
            && let Some(service) = &sent.to.service
        {
            stop.process.join(Arc::clone(service));
            self.apply_late_terms(id);
        }
        if let Some(signals) = self.stops.get_mut(id).and_then(|it| it.before_terms.as_mut()) {
            signals.push(entry.clone(), Role::Other);
        }
        let role = match self.effect(self.stops.get(id), &entry, sent) {
            None => return,
            Some(Effect::Open(basis, role)) => {
                self.open(Stop::new(sent.to.clone(), basis, Timeline::new(entry, role)), out);
                role
            }
            Some(Effect::Join(role)) => {
                if let Some(stop) = self.stops.get_mut(id) {
                    stop.timeline.push(entry, role);
                    stop.seen_alive = stop.seen_alive.max(at);
                }
                role
            }
        };
        if let Some(stop) = self.stops.get_mut(id) {
            let is_settled = stop.is_certain() && role != Role::Other;
            if !is_settled && may_be_declared(sent) {
                stop.before_terms.get_or_insert_with(|| stop.timeline.clone());
            }
            stop.is_incomplete |= stop.basis == Basis::Kill && may_end_an_unknown_grace(sent);
            stop.enquiry = sent.enquiry.then_some(at).or(stop.enquiry);
        }
        if let Some(sender) = sent.from.sender().filter(|_| role != Role::Other) {
            // `sudo` relays through a child of its own.
            self.stops.link(sender.id.pid, id);
            self.stops.link(sender.parent, id);
        }
        self.touch(id);
    }

    fn open(&mut self, mut stop: Stop, out: &mut Output) {
        let id = stop.id();
        self.remember_reload(id);
        stop.has_reloaded = self.reloaded.contains(&id);
        stop.is_incomplete = stop.basis == Basis::Reload
            && !stop.has_reloaded
            && self.reloaded.len() >= stops::CAPACITY;
        // These come at most once a second, and may have come with the stop that this one replaces.
        if let Some(earlier) = self.stops.get_mut(id) {
            stop.program = earlier.program.take();
            stop.process.lineage = stop.process.lineage.or(earlier.process.lineage.take());
            stop.before_terms = earlier.before_terms.take();
            if earlier.basis == Basis::StopCommand {
                stop.number = earlier.number.take_if(|_| stop.is_certain());
                out.updates.extend(earlier.number.map(Update::Withdrawn));
            }
        }
        for earlier in self.stops.predecessors(id) {
            self.gone(stop.began(), earlier, None);
        }
        // The request before a bare SIGKILL could have been lost as long ago as a grace.
        let reach = if stop.basis == Basis::Kill {
            self.policy.longest_grace(self.policy.grace_or_assumed())
        } else {
            Duration::ZERO
        };
        stop.loss = self.loss.filter(|loss| *loss + reach >= stop.began());
        let certain = stop.is_certain();
        if !self.stops.insert(stop) {
            return self.count_lost(1, 1, out);
        }
        if certain {
            self.confirm(id);
        }
    }

    /// Notes whether a process whose stop is about to be dropped has survived a SIGHUP.
    pub(super) fn remember_reload(&mut self, id: ProcessId) {
        let has_survived = |stop: &Stop| {
            stop.basis == Basis::Reload
                && stop.life == Life::Alive
                && stop.timeline.taken().is_some()
        };
        if self.stops.get(id).is_some_and(has_survived) && self.reloaded.len() < stops::CAPACITY {
            self.reloaded.insert(id);
        }
    }

    /// Numbers a stop that is now certain. A group's signal reaches children before their parent,
    /// so theirs may have been waiting for this one.
    pub(super) fn confirm(&mut self, id: ProcessId) {
        let mut confirmed = vec![id];
        while let Some(id) = confirmed.pop() {
            self.number(id);
            let Some(parent) = self.stops.get(id) else {
                continue;
            };
            let waiting = self.stops.children(id).filter(|child| {
                child.basis == Basis::Tentative
                    && !child.is_reported()
                    && shares_interrupt(parent, child.timeline.first())
            });
            for child in waiting.map(Stop::id).collect::<Vec<_>>() {
                if let Some(stop) = self.stops.get_mut(child) {
                    stop.basis = Basis::Firm;
                }
                self.touch(child);
                confirmed.push(child);
            }
        }
    }

    pub(super) fn number(&mut self, id: ProcessId) {
        if let Some(stop) = self.stops.get_mut(id).filter(|stop| stop.number.is_none()) {
            self.numbered += 1;
            stop.number = Some(self.numbered);
        }
    }

    pub(super) fn learn(
        &mut self,
        at: Moment,
        id: ProcessId,
        sighting: Sighting<'_>,
        one_shot: bool,
        out: &mut Output,
    ) {
        self.pending_signals.learn(id, sighting, out);
        if let Some(stop) = self.stops.get_mut(id).filter(|stop| stop.life == Life::Alive) {
            for signals in stop.before_terms.iter_mut().chain([&mut stop.timeline]) {
                signals.learn(at, sighting, one_shot);
            }
            self.touch(id);
        }
    }

    pub(super) fn supervised(&mut self, id: ProcessId, mut service: Arc<Service>) {
        let Some(stop) = self.stops.get_mut(id).filter(|stop| !stop.is_reported()) else {
            return;
        };
        // By now the service may have restarted, with another main process.
        if let Some(main) = stop.process.terms().and_then(|terms| terms.main)
            && stop.process.main
            && let Some(terms) = &mut Arc::make_mut(&mut service).terms
        {
            terms.main = terms.main.filter(|new| *new == id.pid).or(Some(main));
        }
        stop.process.join(service);
        stop.enquiry = None;
        self.apply_late_terms(id);
        self.settle_command(id);
        self.reconsider(id);
        self.touch(id);
    }

    pub(super) fn sampled(&mut self, began: Moment, id: ProcessId, sample: &Sample) {
        if let Some(stop) = self.stops.get_mut(id).filter(|stop| stop.life == Life::Alive) {
            stop.take_sample(began, self.clock.time(began), sample);
        }
        if let Some(parent) = self.stops.left_by(id).and_then(|parent| self.stops.get_mut(parent)) {
            parent.take_orphans_sample(id, sample);
        }
        if let Some(program) = &sample.program {
            self.describe_program(id, program);
            self.reconsider(id);
        }
    }

    /// A process has exited, with a status if its exit was seen.
    pub(super) fn gone(&mut self, at: Moment, id: ProcessId, exit: Option<Exit>) {
        self.reloaded.remove(&id);
        if let Some(stop) = self.stops.get_mut(id) {
            match (stop.life, exit) {
                (Life::Alive | Life::Vanished, Some(exit)) => {
                    stop.life = Life::Exited(at.max(stop.began()), exit);
                }
                (Life::Alive, None) => stop.life = Life::Vanished,
                _ => {}
            }
            self.touch(id);
            self.reconsider(id);
        }
        let Some(parent) = self.stops.left_by(id) else {
            return;
        };
        let orphans = self.stops.get_mut(parent).into_iter().flat_map(|stop| &mut stop.orphans);
        for orphan in orphans.filter(|orphan| orphan.id == id) {
            // With no exit to go by, it is not known to have outlived anything.
            orphan.gone.get_or_insert(if exit.is_some() { at } else { Moment::default() });
        }
        self.touch(parent);
    }

    pub(super) fn orphaned(
        &mut self,
        parent: ProcessId,
        id: ProcessId,
        name: Name,
        out: &mut Output,
    ) {
        // Whoever inherits an orphan is not to blame for it.
        let is_new = self.stops.left_by(id).is_none();
        // The sampler may not get through a large family in time, and a utility can best wait.
        let place = if stock::is_utility(&name) { out.probes.len() } else { 0 };
        let Some(stop) = self.stops.get_mut(parent) else {
            return;
        };
        let may_be_firm = stop.basis == Basis::Firm || stop.awaits_terms();
        if may_be_firm && !stop.is_reported() && is_new && stop.leave(id, name) {
            self.stops.adopt(id, parent);
            out.probes.insert(place, Probe { process: id, deep: true });
        }
    }

    pub(super) fn lost(&mut self, events: u64, critical: u64, until: Moment, out: &mut Output) {
        self.count_lost(events, critical, out);
        if critical > 0 {
            self.doubt(until);
        }
    }

    pub(super) fn count_lost(&mut self, events: u64, critical: u64, out: &mut Output) {
        let lost = Update::Lost { time: self.clock.time(self.now), events, critical };
        self.summary.add(&lost);
        out.updates.push(lost);
    }

    pub(super) fn touch(&mut self, id: ProcessId) {
        self.stops.wake(id, self.now + REVIEW_AFTER);
    }
}

/// Whether the receiver is a program that a process manager runs, and not one of its own parts.
fn is_managed(sent: &Sent) -> bool {
    let by_lineage = sent.to.lineage.as_ref().and_then(|it| Some(&it.ancestors.first()?.name));
    let as_sender = sent.from.sender().filter(|it| it.id == sent.to.parent).map(|it| &it.name);
    by_lineage
        .or(as_sender)
        .is_some_and(|parent| stock::is_manager(parent) && *parent != sent.to.name)
}
