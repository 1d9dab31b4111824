//! The kernel's maps that the tool reads or writes while it runs.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use anyhow::{Context as _, Result};
use aya::{
    Ebpf,
    maps::{Array, HashMap, Map, MapData, MapError, PerCpuArray},
};
use signal_trace_ebpf::config::{
    CgroupSettings, LastRequest, Mark, MarkSlot, Priority, {self},
};

use crate::model::{Moment, SignalSet};

pub(super) fn take<M: TryFrom<Map, Error = MapError>>(ebpf: &mut Ebpf, name: &str) -> Result<M> {
    Ok(ebpf.take_map(name).with_context(|| format!("no {name} map"))?.try_into()?)
}

/// Which processes are watched. A mark is in its pid's slot, unless another pid's is.
pub struct Marks {
    slots: Array<MapData, [u8; size_of::<MarkSlot>()]>,
    spilled: HashMap<MapData, u32, [u8; size_of::<Mark>()]>,
}

impl Marks {
    pub(super) fn take(ebpf: &mut Ebpf) -> Result<Self> {
        Ok(Self { slots: take(ebpf, "MARK_SLOTS")?, spilled: take(ebpf, "SPILLED_MARKS")? })
    }

    fn slot(&self, pid: u32) -> Result<MarkSlot> {
        Ok(bytemuck::cast(self.slots.get(&config::slot(pid), 0)?))
    }

    fn set_slot(&mut self, pid: u32, slot: MarkSlot) -> Result<()> {
        Ok(self.slots.set(
            config::slot(pid),
            bytemuck::cast::<_, [u8; size_of::<MarkSlot>()]>(slot),
            0,
        )?)
    }

    /// Stops watching a process, and so the children that it has yet to fork.
    pub fn remove(&mut self, pid: u32) {
        match self.slot(pid) {
            Ok(slot) if slot.pid == u64::from(pid) => {
                _ = self.set_slot(pid, MarkSlot { pid: 0, ..slot });
            }
            _ => _ = self.spilled.remove(&pid),
        }
    }

    /// Watches a process, with at least these `flags` of [`Mark`]. Returns whether that is new.
    pub fn add(&mut self, pid: u32, flags: u32) -> Result<bool> {
        let mut slot = self.slot(pid)?;
        let in_slot = (slot.pid == u64::from(pid)).then_some(slot.mark);
        let spilled = (slot.spilled != 0).then(|| self.spilled.get(&pid, 0).ok()).flatten();
        let old = in_slot.or(spilled.map(bytemuck::cast));
        let mut mark = old.unwrap_or_default();
        mark.flags = (mark.flags | flags) & !Mark::VIA_CONTAINER;
        if old.is_some_and(|old| old.flags == mark.flags) {
            return Ok(false);
        }
        if in_slot.is_some() || (slot.pid == 0 && spilled.is_none()) {
            self.set_slot(pid, MarkSlot { pid: pid.into(), mark, ..slot })?;
            return Ok(true);
        }
        slot.spilled += u64::from(spilled.is_none());
        self.set_slot(pid, slot)?;
        self.spilled
            .insert(pid, bytemuck::cast::<_, [u8; size_of::<Mark>()]>(mark), 0)
            .context("the targets have too many processes; watch the whole host instead")?;
        Ok(true)
    }
}

/// The last request that each process was sent.
pub struct Requests(pub(super) Array<MapData, [u8; size_of::<LastRequest>()]>);

impl Requests {
    /// Whether one sender's last request reached both processes, as a terminal's or a group's does.
    pub fn reached_both(&self, one: u32, other: u32) -> bool {
        let last = |pid| {
            let last = self.0.get(&config::slot(pid), 0).ok().map(bytemuck::cast::<_, LastRequest>);
            last.filter(|last| last.asked.at != 0)
        };
        last(one).zip(last(other)).is_some_and(|(one, other)| {
            one.sender == other.sender
                && Moment::from_nanos(one.asked.at).distance(Moment::from_nanos(other.asked.at))
                    <= crate::model::SAME_REQUEST
        })
    }
}

/// What the kernel is told of each service's cgroups.
pub struct CgroupMap {
    entries: HashMap<MapData, u64, [u8; size_of::<CgroupSettings>()]>,
    /// Every signal that a cgroup has ever declared, here and in the kernel.
    declared: (SignalSet, Array<MapData, u64>),
    refused: Arc<AtomicU64>,
}

impl CgroupMap {
    pub(super) fn take(ebpf: &mut Ebpf, losses: &Losses) -> Result<Self> {
        let refused = Arc::clone(&losses.refused);
        let declared = (SignalSet::default(), take(ebpf, "DECLARED")?);
        Ok(Self { entries: take(ebpf, "CGROUP_SETTINGS")?, declared, refused })
    }

    pub fn set(&mut self, cgroup: u64, declared: SignalSet, watched: bool) {
        if declared.is_empty() && !watched {
            let _ = self.entries.remove(&cgroup);
            return;
        }
        let settings: [u8; size_of::<CgroupSettings>()] =
            bytemuck::cast(CgroupSettings { declared: declared.0, watched: watched.into() });
        self.declared.0 = self.declared.0 | declared;
        let written = self.entries.insert(cgroup, settings, 0);
        if let Err(error) = written.and_then(|()| self.declared.1.set(0, self.declared.0.0, 0)) {
            log::warn!("cannot follow cgroup {cgroup}: {error}");
            self.refused.fetch_add(1, Relaxed);
        }
    }
}

/// The records that found no room.
pub(super) struct Losses {
    counters: PerCpuArray<MapData, u64>,
    reported: [u64; 2],
    /// The cgroups that found no room in their map, whose stops may go unseen.
    refused: Arc<AtomicU64>,
}

impl Losses {
    pub fn new(ebpf: &mut Ebpf) -> Result<Self> {
        Ok(Self { counters: take(ebpf, "LOST")?, reported: [0; 2], refused: Arc::default() })
    }

    /// The ordinary and the critical records lost since the last call.
    pub fn take(&mut self) -> Result<[u64; 2]> {
        let mut new = [0; 2];
        for priority in [Priority::Ordinary, Priority::Critical] {
            let total: u64 = self.counters.get(&(priority as u32), 0)?.iter().sum();
            new[priority as usize] =
                total - std::mem::replace(&mut self.reported[priority as usize], total);
        }
        new[Priority::Critical as usize] += self.refused.swap(0, Relaxed);
        Ok(new)
    }
}
