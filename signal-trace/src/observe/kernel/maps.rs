//! The kernel's maps that the tool reads or writes while it runs.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use anyhow::{Context as _, Result, ensure};
use aya::{
    Ebpf,
    maps::{Array, HashMap, Map, MapData, MapError, PerCpuArray},
    programs::{RawTracePoint, RawTracePointRunOptions, TestRun as _},
};
use signal_trace_ebpf::config::{self, CgroupSettings, LEGACY, LastRequest, Priority, watched};

use crate::model::{Moment, SignalSet};

pub(super) fn take<M: TryFrom<Map, Error = MapError>>(ebpf: &mut Ebpf, name: &str) -> Result<M> {
    Ok(ebpf.take_map(name).with_context(|| format!("no {name} map"))?.try_into()?)
}

/// Which processes are watched. The programs write the marks all the while, and a write from here
/// would replace a whole entry, so each change is made by running a program.
pub struct Marks(pub(super) Arc<Ebpf>);

impl Marks {
    /// Stops watching a process, and so the children that it has yet to fork.
    pub fn remove(&mut self, pid: u32) {
        let _ = self.run("unwatch", pid, 0);
    }

    /// Watches a process, with at least these `flags` of a mark. Returns whether that is new.
    pub fn add(&mut self, pid: u32, flags: u64) -> Result<bool> {
        let outcome = self.run("watch", pid, flags)?;
        ensure!(
            outcome != watched::NO_ROOM,
            "the targets have too many processes; watch the whole host instead"
        );
        Ok(outcome == watched::NEWLY)
    }

    fn run(&self, name: &str, pid: u32, flags: u64) -> Result<u32> {
        let program = self.0.program(name).with_context(|| format!("no {name} program"))?;
        let mut options = RawTracePointRunOptions::new();
        options.args[..2].copy_from_slice(&[pid.into(), flags]);
        Ok(<&RawTracePoint>::try_from(program)?.test_run(options)?.return_value)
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
    /// The newest cgroup of each hierarchy that has been dealt with, here and in the kernel.
    newest: ([u64; 2], Array<MapData, [u64; 2]>),
    refused: Arc<AtomicU64>,
}

impl CgroupMap {
    pub(super) fn take(ebpf: &mut Ebpf, losses: &Losses) -> Result<Self> {
        let refused = Arc::clone(&losses.refused);
        let declared = (SignalSet::default(), take(ebpf, "DECLARED")?);
        let newest = ([0; 2], take(ebpf, "NEWEST_KNOWN")?);
        Ok(Self { entries: take(ebpf, "CGROUP_SETTINGS")?, declared, newest, refused })
    }

    /// Says that these cgroups, and all older ones, have been [set](Self::set) if they need to be.
    /// With container targets, the kernel watches any that is newer.
    pub fn acknowledge(&mut self, cgroups: impl Iterator<Item = u64>) {
        let before = self.newest.0;
        for id in cgroups {
            let newest = &mut self.newest.0[usize::from(id & LEGACY != 0)];
            *newest = id.max(*newest);
        }
        if self.newest.0 != before {
            let _ = self.newest.1.set(0, self.newest.0, 0);
        }
    }

    pub fn set(&mut self, cgroup: u64, settings: CgroupSettings) {
        self.declared.0 = self.declared.0 | SignalSet(settings.declared);
        let settings: [u8; size_of::<CgroupSettings>()] = bytemuck::cast(settings);
        if settings.iter().all(|byte| *byte == 0) {
            let _ = self.entries.remove(&cgroup);
            return;
        }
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
