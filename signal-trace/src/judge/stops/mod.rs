//! All that has been seen of the open stops, with who is related to whom and when each is next due.

mod clients;
mod looks;
mod sighting;
mod stop;
mod timeline;

use std::collections::{BTreeMap, BTreeSet};

#[cfg(test)]
pub use self::timeline::CAPACITY as TIMELINE_CAPACITY;
pub use self::{
    clients::{ClientLog, Server},
    sighting::Sighting,
    stop::{Basis, Life, Orphan, Stop},
    timeline::{Entry, Timeline},
};
use crate::model::{Moment, ProcessId};

/// The stops held at once. A further one is counted as lost.
pub const CAPACITY: usize = 1 << 15;
/// The processes that one stop is filed under: its parent, and a timeline's senders with theirs.
const LINKS: usize = 1 + 2 * timeline::CAPACITY;

struct Slot {
    stop: Stop,
    due: Option<Moment>,
    /// The pids that it is filed under in `related`.
    links: Vec<u32>,
}

#[derive(Default)]
pub struct Stops {
    slots: BTreeMap<ProcessId, Box<Slot>>,
    schedule: BTreeSet<(Moment, ProcessId)>,
    /// A pid, and a stop of its child or of a process that it or its child asked.
    related: BTreeSet<(u32, ProcessId)>,
    /// An orphan, and the stop that left it behind.
    orphans: BTreeMap<ProcessId, ProcessId>,
}

fn with_pid(pid: u32) -> (ProcessId, ProcessId) {
    (ProcessId { pid, start: 0 }, ProcessId { pid, start: u64::MAX })
}

impl Stops {
    pub fn get(&self, id: ProcessId) -> Option<&Stop> {
        self.slots.get(&id).map(|slot| &slot.stop)
    }

    pub fn get_mut(&mut self, id: ProcessId) -> Option<&mut Stop> {
        self.slots.get_mut(&id).map(|slot| &mut slot.stop)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Stop> {
        self.slots.values().map(|slot| &slot.stop)
    }

    pub fn ids(&self) -> Vec<ProcessId> {
        self.slots.keys().copied().collect()
    }

    /// The stops of earlier owners of a process's pid.
    pub fn predecessors(&self, id: ProcessId) -> Vec<ProcessId> {
        self.slots.range(with_pid(id.pid).0..id).map(|(id, _)| *id).collect()
    }

    /// Replaces any stop of the same process. Returns whether there was room.
    pub fn insert(&mut self, stop: Stop) -> bool {
        let (id, parent) = (stop.id(), stop.process.parent.pid);
        self.remove(id);
        if self.slots.len() >= CAPACITY {
            return false;
        }
        self.slots.insert(id, Box::new(Slot { stop, due: None, links: Vec::new() }));
        self.link(parent, id);
        true
    }

    pub fn remove(&mut self, id: ProcessId) {
        let Some(slot) = self.slots.remove(&id) else {
            return;
        };
        if let Some(due) = slot.due {
            self.schedule.remove(&(due, id));
        }
        for pid in slot.links {
            self.related.remove(&(pid, id));
        }
        for orphan in slot.stop.orphans {
            if self.orphans.get(&orphan.id) == Some(&id) {
                self.orphans.remove(&orphan.id);
            }
        }
    }

    /// Files the stop of `id` under `pid`. With no room for that, a stop of `pid` is incomplete.
    pub fn link(&mut self, pid: u32, id: ProcessId) {
        let is_new = pid != id.pid && !self.related.contains(&(pid, id));
        let Some(slot) = self.slots.get_mut(&id).filter(|_| is_new) else {
            return;
        };
        if slot.links.len() < LINKS {
            slot.links.push(pid);
            self.related.insert((pid, id));
            return;
        }
        let (low, high) = with_pid(pid);
        if let Some((_, slot)) = self.slots.range_mut(low..=high).next_back() {
            slot.stop.is_incomplete = true;
        }
    }

    /// The stops of `id`'s children, and of the processes that it or one of its children asked.
    pub fn related(&self, id: ProcessId) -> impl Iterator<Item = &Stop> {
        let (low, high) = (with_pid(0).0, with_pid(u32::MAX).1);
        self.related.range((id.pid, low)..=(id.pid, high)).filter_map(|(_, id)| self.get(*id))
    }

    pub fn children(&self, id: ProcessId) -> impl Iterator<Item = &Stop> {
        self.related(id).filter(move |stop| stop.process.parent == id)
    }

    /// The stops of the few siblings of `stop` that are nearest to it in pid. The members of a
    /// pipeline are forked together, and a parent can have thousands of other children.
    pub fn nearest_siblings(&self, stop: &Stop) -> impl Iterator<Item = &Stop> {
        const EACH_WAY: usize = 16;
        let (id, parent) = (stop.id(), stop.process.parent);
        let older = self.related.range((parent.pid, with_pid(0).0)..(parent.pid, id)).rev();
        let younger = self.related.range((parent.pid, id)..=(parent.pid, with_pid(u32::MAX).1));
        let near = older.take(EACH_WAY).chain(younger.take(EACH_WAY));
        near.filter_map(|(_, id)| self.get(*id))
            .filter(move |it| it.process.parent == parent && it.id() != id)
    }

    pub fn adopt(&mut self, orphan: ProcessId, parent: ProcessId) {
        self.orphans.insert(orphan, parent);
    }

    /// The process that left `orphan` behind.
    pub fn left_by(&self, orphan: ProcessId) -> Option<ProcessId> {
        self.orphans.get(&orphan).copied()
    }

    /// Makes sure that a stop is looked at by `at`.
    pub fn wake(&mut self, id: ProcessId, at: Moment) {
        let Some(slot) = self.slots.get_mut(&id) else {
            return;
        };
        if slot.due.is_none_or(|due| at < due) {
            if let Some(due) = slot.due.replace(at) {
                self.schedule.remove(&(due, id));
            }
            self.schedule.insert((at, id));
        }
    }

    pub fn due(&self) -> Option<Moment> {
        self.schedule.first().map(|(due, _)| *due)
    }

    /// Takes the stop that is due first off the schedule.
    pub fn pop_due(&mut self) -> Option<ProcessId> {
        let (_, id) = self.schedule.pop_first()?;
        self.slots.get_mut(&id)?.due = None;
        Some(id)
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.slots.len() + self.schedule.len() + self.related.len() + self.orphans.len()
    }
}
