//! The signals of one stop, and the part that each plays.

use std::time::Duration;

use super::pending::Evidence;
pub(super) use crate::model::SAME_REQUEST;
use crate::model::{Disposition, Moment, Network, Role, Sent, Signal, Step, ThreadState};

/// What a process sends this soon after a request, it sends because of that request.
const RELAY_WINDOW: Duration = Duration::from_secs(1);
/// The signals that a timeline keeps.
pub(super) const CAPACITY: usize = 32;

#[derive(Clone)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub(super) struct Entry {
    pub step: Step,
    /// When the first signal in its chain of relays was sent.
    pub origin: Moment,
    /// When it left the queue, as far as that is known.
    pub resolved: Option<Moment>,
    /// The last moment at which it is known to have been queued.
    pub pending_until: Moment,
    /// What taking it did to the handler.
    pub handler: Handler,
    pub hangup: bool,
    pub network: Network,
    pub bare: bool,
    /// When last seen, a debugger held the process, and may have taken the signal.
    intercepted: bool,
    to_thread: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Handler {
    /// No reading has come since.
    Unknown,
    Kept,
    /// The kernel restored the default action as it ran the handler.
    OneShot,
    /// A later reading showed the default action.
    Removed,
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
            handler: Handler::Unknown,
            hangup: sent.hangup,
            network: sent.network,
            bare: sent.bare,
            intercepted: false,
            to_thread: sent.to_thread,
        }
    }

    /// Whether someone else asked with it.
    pub fn is_request(&self) -> bool {
        matches!(self.role, Role::Request | Role::Duplicate | Role::Repeat)
    }

    /// When the process had it: when it left the queue, or else when it was sent.
    pub fn landed(&self) -> Moment {
        self.resolved.unwrap_or(self.at)
    }
}

/// Never empty: the first entry began the stop.
#[derive(Clone)]
pub(super) struct Timeline {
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

    /// Whether `signal` asked for this stop, or was raised in answer.
    pub fn asked_with(&self, signal: Signal) -> bool {
        self.iter()
            .any(|entry| entry.signal == signal && (entry.is_request() || entry.role == Role::Echo))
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

    /// Settles the pending signals that `evidence`, seen at `now`, tells about.
    pub fn learn(&mut self, now: Moment, evidence: Evidence<'_>, one_shot: bool) {
        for entry in &mut self.entries {
            if let Evidence::Sampled(at, sample) = evidence
                && entry.disposition == Disposition::Handled
                && entry.landed() <= at
            {
                entry.handler = match entry.handler {
                    _ if (sample.caught | sample.ignored).contains(entry.signal) => Handler::Kept,
                    Handler::OneShot => Handler::OneShot,
                    Handler::Unknown | Handler::Kept | Handler::Removed => Handler::Removed,
                };
            }
            if let Evidence::Sampled(_, sample) = evidence {
                entry.intercepted = sample.has(ThreadState::Traced);
            }
            if entry.disposition != Disposition::Pending
                || (entry.intercepted && matches!(evidence, Evidence::Exited(_)))
            {
                continue;
            }
            let disposition = evidence.resolves(entry.signal, entry.at, entry.to_thread);
            match (disposition, evidence) {
                (Some(_), Evidence::Delivered(..)) => {
                    entry.pending_until = now;
                    entry.resolved = Some(now);
                    entry.handler = if one_shot { Handler::OneShot } else { Handler::Unknown };
                }
                (None, Evidence::Sampled(at, _)) => {
                    entry.pending_until = entry.pending_until.max(at);
                }
                (None, Evidence::Exited(_)) => entry.pending_until = now,
                _ => {}
            }
            if let Some(disposition) = disposition {
                entry.step.disposition = disposition;
                if evidence.is_single() {
                    return;
                }
            }
        }
    }
}
