//! Holds each queued signal back until its disposition is known, so that it makes one line.

use std::{collections::VecDeque, time::Duration};

use foldhash::HashMap;

use super::Output;
use crate::{
    judge::stops::Sighting,
    model::{Disposition, Moment, Probe, ProcessId, SignalLine, Update},
};

/// How long a signal may stay queued before its receiver is read.
const PROBE_AFTER: Duration = Duration::from_millis(20);
/// A signal that a reading this late finds queued is written as pending.
const PENDING_AFTER: Duration = Duration::from_millis(250);
/// With no reading to tell, a signal is written as pending after this.
const GIVE_UP_AFTER: Duration = Duration::from_secs(2);
/// The signals held at once. Past this they are written as pending straight away.
pub const CAPACITY: usize = 1 << 14;

struct Queued {
    at: Moment,
    to_thread: bool,
    line: SignalLine,
}

#[derive(Default)]
struct Queue {
    signals: VecDeque<Queued>,
    probed: Moment,
}

impl Queue {
    fn next_probe(&self) -> Option<Moment> {
        let ends = [self.signals.front()?, self.signals.back()?];
        let moments = ends.into_iter().flat_map(|queued| {
            [PROBE_AFTER, PENDING_AFTER, GIVE_UP_AFTER].map(|delay| queued.at + delay)
        });
        moments.filter(|moment| *moment > self.probed).min()
    }
}

#[derive(Default)]
pub(super) struct PendingSignals {
    queues: HashMap<ProcessId, Queue>,
    held: usize,
    due: Option<Moment>,
}

impl PendingSignals {
    pub fn add(&mut self, at: Moment, to_thread: bool, line: SignalLine, out: &mut Output) {
        if line.disposition != Disposition::Pending || self.held >= CAPACITY {
            return out.updates.push(Update::Signal(line));
        }
        self.held += 1;
        self.queues.entry(line.to.id).or_default().signals.push_back(Queued {
            at,
            to_thread,
            line,
        });
        let probe = at + PROBE_AFTER;
        self.due = Some(self.due.map_or(probe, |due| due.min(probe)));
    }

    /// Writes the lines that `sighting` settles.
    pub fn learn(&mut self, process: ProcessId, sighting: Sighting<'_>, out: &mut Output) {
        let Some(queue) = self.queues.get_mut(&process) else {
            return;
        };
        let mut index = 0;
        while let Some(queued) = queue.signals.get(index) {
            let stays_pending = match sighting {
                Sighting::Sampled(at, _) => at - queued.at >= PENDING_AFTER,
                Sighting::Exited(_) => true,
                Sighting::Delivered(..) | Sighting::Requeued(_) => false,
            };
            let disposition = sighting
                .resolves(queued.line.signal, queued.at, queued.to_thread)
                .or(stays_pending.then_some(Disposition::Pending));
            if let Some(disposition) = disposition
                && let Some(Queued { line, .. }) = queue.signals.remove(index)
            {
                self.held -= 1;
                out.updates.push(Update::Signal(SignalLine { disposition, ..line }));
                if sighting.is_single() {
                    return;
                }
            } else {
                index += 1;
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.held == 0
    }

    pub fn due(&self) -> Option<Moment> {
        self.due
    }

    /// Asks for the readings that are due, and gives up on signals that have waited too long.
    pub fn advance(&mut self, now: Moment, out: &mut Output) {
        let mut expired = Vec::new();
        self.queues.retain(|&process, queue| {
            let old = queue.signals.iter().take_while(|queued| queued.at + GIVE_UP_AFTER <= now);
            expired.extend(queue.signals.drain(..old.count()));
            if queue.next_probe().is_some_and(|probe| probe <= now) {
                queue.probed = now;
                out.probes.push(Probe { process, deep: false });
            }
            !queue.signals.is_empty()
        });
        self.held -= expired.len();
        // The order of a hash map must not reach the output.
        expired.sort_by_key(|queued| (queued.at, queued.line.to.id));
        out.updates.extend(expired.into_iter().map(|queued| Update::Signal(queued.line)));
        let next = self.queues.values().filter_map(Queue::next_probe).min();
        self.due = next.map(|next| next.max(now + PROBE_AFTER));
    }

    /// Writes every signal still held.
    pub fn flush(&mut self, out: &mut Output) {
        self.advance(Moment(u64::MAX), out);
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.held.max(self.queues.len())
    }
}
