//! The signals of one stop, and the part that each plays.

use std::time::Duration;

use super::Sighting;
use crate::model::{
    Disposition, Moment, Network, Process, Role, SAME_REQUEST, Sample, Sent, Signal, SignalSet,
    Step, ThreadState,
};

/// What a process sends this soon after a request, it sends because of that request.
const RELAY_WINDOW: Duration = Duration::from_secs(1);
/// The signals that a timeline keeps.
pub const CAPACITY: usize = 32;

#[derive(Clone)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Entry {
    pub step: Step,
    /// When the first signal in its chain of relays was sent.
    pub origin: Moment,
    /// When it left the queue, as far as that is known.
    pub resolved: Option<Moment>,
    /// The last moment at which it is known to have been queued.
    pub pending_until: Moment,
    /// What became of the handler after it.
    pub handler: Handler,
    pub hangup: bool,
    pub network: Network,
    pub more_descriptors: bool,
    pub bare: bool,
    /// When last seen, a debugger held the process, and may have taken the signal.
    intercepted: bool,
    to_thread: bool,
}

/// What was seen of a signal's handler after the signal. A later sample only adds to it.
#[derive(Clone, Copy, Default)]
pub struct Handler {
    /// The kernel restored the default action as it ran the handler.
    pub one_shot: bool,
    /// The last sample that showed it in place, before any showed it gone.
    pub kept_until: Option<Moment>,
    /// The first sample that showed the default action.
    pub removed_by: Option<Moment>,
    /// A sample showed a handler for a signal that had been discarded.
    pub installed_later: bool,
}

impl std::ops::Deref for Entry {
    type Target = Step;

    fn deref(&self) -> &Step {
        &self.step
    }
}

impl Entry {
    pub fn new(at: Moment, time: jiff::Timestamp, sent: &Sent) -> Self {
        let asked = sent.from.sender().and_then(|sender| sender.asked);
        Self {
            step: Step {
                time,
                at,
                signal: sent.signal,
                from: sent.from.clone(),
                disposition: sent.disposition,
                role: Role::Other,
            },
            origin: asked
                .filter(|asked| at - asked.at < RELAY_WINDOW)
                .map_or(at, |asked| asked.origin),
            resolved: None,
            pending_until: at,
            handler: Handler::default(),
            hangup: sent.hangup,
            network: sent.network,
            more_descriptors: sent.more_descriptors,
            bare: sent.bare,
            intercepted: false,
            to_thread: sent.to_thread,
        }
    }

    /// The signal again, as it would be seen with what is now known of its receiver.
    pub fn sent_to(&self, to: Process) -> Sent {
        Sent {
            signal: self.signal,
            from: self.from.clone(),
            to,
            disposition: self.disposition,
            to_thread: self.to_thread,
            hangup: self.hangup,
            network: self.network,
            more_descriptors: self.more_descriptors,
            bare: self.bare,
            enquiry: false,
        }
    }

    /// Whether someone else asked with it.
    pub fn is_request(&self) -> bool {
        matches!(self.role, Role::Request | Role::Duplicate | Role::Repeat)
    }

    /// Whether its default action ends the process.
    pub fn is_fatal(&self) -> bool {
        self.disposition == Disposition::Default && !SignalSet::JOB_CONTROL.contains(self.signal)
    }

    /// When the process had it: when it left the queue, or else when it was sent.
    pub fn landed(&self) -> Moment {
        self.resolved.unwrap_or(self.at)
    }

    fn see_handler(&mut self, at: Moment, sample: &Sample) {
        let is_caught = sample.caught.contains(self.signal);
        self.handler.installed_later |= is_caught && self.disposition.is_discarded();
        let is_open = self.disposition == Disposition::Handled && self.handler.removed_by.is_none();
        if !is_open || at < self.landed() || self.signal == Signal::STOP_COMMAND {
            return;
        }
        if is_caught || sample.ignored.contains(self.signal) {
            self.handler.kept_until = Some(at);
        } else {
            self.handler.removed_by = Some(at);
        }
    }
}

/// Never empty: the first entry began the stop.
#[derive(Clone)]
pub struct Timeline {
    entries: Vec<Entry>,
    pub omitted: u64,
    /// Counts those omitted too.
    pub repeats: u64,
}

impl Timeline {
    pub fn new(mut first: Entry, role: Role) -> Self {
        first.step.role = role;
        // It joined one that was queued before the stop began, and shares that one's fate.
        if first.disposition == Disposition::Merged {
            first.step.disposition = Disposition::Pending;
        }
        Self { entries: vec![first], omitted: 0, repeats: 0 }
    }

    pub fn first(&self) -> &Entry {
        &self.entries[0]
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Entry> {
        self.entries.iter()
    }

    pub fn with_role(&self, role: Role) -> impl DoubleEndedIterator<Item = &Entry> {
        self.iter().filter(move |entry| entry.role == role)
    }

    pub fn requests(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.iter().filter(|entry| entry.is_request())
    }

    pub fn kill(&self) -> Option<&Entry> {
        self.with_role(Role::Kill).next()
    }

    /// The first request that the program's own code got.
    pub fn taken(&self) -> Option<&Entry> {
        self.requests().find(|entry| entry.disposition.is_taken())
    }

    /// The same, or else a request that was on its way to the program when a fatal signal came
    /// `within` this time of it. Which of the two wins that race is chance.
    pub fn accepted(&self, within: Duration) -> Option<&Entry> {
        let first = self.first();
        let is_overtaken = first.disposition == Disposition::Pending
            && self.iter().any(|entry| entry.is_fatal() && entry.at - first.at < within);
        self.taken().or(is_overtaken.then_some(first))
    }

    pub fn last_request(&self) -> &Entry {
        self.requests().next_back().unwrap_or(self.first())
    }

    /// Whether `signal` asked for this stop, or was raised in answer.
    pub fn asked_with(&self, signal: Signal) -> bool {
        // A stop command's way of asking is unseen, and programs end it as they would end a SIGTERM.
        (signal == Signal::TERM && self.first().signal == Signal::STOP_COMMAND)
            || self.iter().any(|entry| {
                entry.signal == signal && (entry.is_request() || entry.role == Role::Echo)
            })
    }

    /// Whether a further request from someone else is news.
    pub fn repeat_or_duplicate(&self, new: &Entry) -> Role {
        let mut distinct = self.requests().filter(|entry| entry.role != Role::Duplicate);
        let origin = self.slow_relay(new).unwrap_or(new.origin);
        let is_duplicate = distinct.any(|earlier| {
            new.at - earlier.at <= SAME_REQUEST || origin.distance(earlier.origin) <= SAME_REQUEST
        });
        if is_duplicate { Role::Duplicate } else { Role::Repeat }
    }

    /// A wrapper may take its time: the first thing that it sends after a request passes that on.
    fn slow_relay(&self, new: &Entry) -> Option<Moment> {
        let sender = new.from.sender()?;
        let asked = sender.asked?;
        let already = |entry: &Entry| entry.from.is(sender.id) && entry.at >= asked.at;
        (!self.requests().any(already)).then_some(asked.origin)
    }

    pub fn push(&mut self, mut entry: Entry, role: Role) {
        entry.step.role = role;
        self.repeats += u64::from(role == Role::Repeat);
        if self.entries.len() == CAPACITY {
            self.make_room();
        }
        self.entries.push(entry);
    }

    /// Verdicts rest on the first few and the last few signals of each role, so the most common
    /// role loses one from its middle.
    fn make_room(&mut self) {
        let positions = |role| -> Vec<usize> {
            (1..self.entries.len()).filter(|&index| self.entries[index].role == role).collect()
        };
        let roles = [Role::Repeat, Role::Echo, Role::Duplicate, Role::Other].map(positions);
        let common = roles.iter().max_by_key(|positions| positions.len());
        if let Some(&middle) = common.and_then(|positions| positions.get(positions.len() / 2)) {
            self.entries.remove(middle);
            self.omitted += 1;
        }
    }

    /// Settles the pending signals that `sighting`, seen at `now`, tells about.
    pub fn learn(&mut self, now: Moment, sighting: Sighting<'_>, one_shot: bool) {
        for entry in &mut self.entries {
            if let Sighting::Sampled(at, sample) = sighting {
                entry.see_handler(at, sample);
                entry.intercepted = sample.has(ThreadState::Traced);
            }
            if entry.disposition != Disposition::Pending
                || (entry.intercepted && matches!(sighting, Sighting::Exited(_)))
            {
                continue;
            }
            let disposition = sighting.resolves(entry.signal, entry.at, entry.to_thread);
            match (disposition, sighting) {
                (Some(_), Sighting::Delivered(..)) => {
                    entry.pending_until = now;
                    entry.resolved = Some(now);
                    entry.handler.one_shot = one_shot;
                }
                (None, Sighting::Sampled(at, _)) => {
                    entry.pending_until = entry.pending_until.max(at);
                }
                (None, Sighting::Exited(_)) => entry.pending_until = now,
                _ => {}
            }
            if let Some(disposition) = disposition {
                entry.step.disposition = disposition;
                if sighting.is_single() {
                    return;
                }
            }
        }
    }
}
