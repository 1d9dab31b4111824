//! Which processes are watched.
//!
//! With targets, a process is watched if it has a mark. On a whole host it gets its mark with its
//! first signal, so forks cost nothing and exits one lookup.

use core::intrinsics::{AtomicOrdering, atomic_xadd};

use aya_ebpf::{
    bindings::{BPF_ANY, BPF_NOEXIST},
    macros::map,
    maps::{Array, HashMap, LruHashMap},
};
use signal_trace_ebpf::config::{Mark, Priority, SLOTS, slot};

use crate::{loaded, ring, task::Process};

#[map]
static MARKS: HashMap<u32, Mark> = HashMap::with_max_entries(1 << 16, 0);

/// How many marks each slot's pids have. An array is read in line, at a fraction of a hash table's
/// cost, and that is all that most unwatched signals pay.
#[map]
static OCCUPANCY: Array<u64> = Array::with_max_entries(SLOTS, 0);

/// The flags of processes that have just exited, by start time: their zombies are still signalled,
/// and their other threads may still be on the way out.
#[map]
static DEPARTED: LruHashMap<u64, u32> = LruHashMap::with_max_entries(1 << 12, 0);

#[inline(always)]
pub fn get(pid: u32) -> Option<&'static mut Mark> {
    OCCUPANCY.get(slot(pid)).filter(|marks| **marks != 0)?;
    // SAFETY: map entries are preallocated, so the memory stays valid. The signal programs write a
    // mark under the process's signal lock, and others only set flags.
    MARKS.get_ptr_mut(pid).map(|mark| unsafe { &mut *mark })
}

/// The mark of `pid`, made with `flags` if it has none.
#[inline(always)]
pub fn obtain(pid: u32, flags: u32) -> Option<&'static mut Mark> {
    if let Some(mark) = get(pid) {
        return Some(mark);
    }
    // This fails too when another CPU has just made it, so only the lookup tells.
    insert(pid, flags);
    let mark = get(pid);
    if mark.is_none() {
        ring::count_lost(Priority::Critical);
    }
    mark
}

/// The mark of a process that is a target in its own right.
#[inline(always)]
pub fn claim(pid: u32) -> Option<&'static mut Mark> {
    let mark = obtain(pid, 0)?;
    mark.flags &= !Mark::LODGER;
    Some(mark)
}

/// Gives a new process its mark, or none, whatever an earlier owner of the pid left. Returns
/// whether there was room.
#[inline(always)]
pub fn reset(pid: u32, flags: Option<u32>) -> bool {
    if get(pid).is_some() {
        remove(pid);
    }
    let marked = flags.is_none_or(|flags| insert(pid, flags));
    if !marked {
        ring::count_lost(Priority::Critical);
    }
    marked
}

/// Takes the mark from a dead process. Two threads can both find it dead; this is true for one.
#[inline(always)]
pub fn retire(process: Process, pid: u32, flags: u32) -> bool {
    let _ = DEPARTED.insert(process.started() ^ u64::from(pid), flags, BPF_ANY.into());
    remove(pid)
}

/// Returns whether the mark is new.
#[inline(always)]
fn insert(pid: u32, flags: u32) -> bool {
    // Counted first, so that a mark is never there unseen.
    occupy(pid, 1);
    let inserted = MARKS.insert(pid, Mark::new(flags), BPF_NOEXIST.into()).is_ok();
    if !inserted {
        occupy(pid, -1);
    }
    inserted
}

#[inline(always)]
fn remove(pid: u32) -> bool {
    let removed = MARKS.remove(pid).is_ok();
    if removed {
        occupy(pid, -1);
    }
    removed
}

#[inline(always)]
fn occupy(pid: u32, change: i64) {
    if let Some(count) = OCCUPANCY.get_ptr_mut(slot(pid)) {
        // SAFETY: the count is valid for the whole run. The target's library has no atomic addition.
        unsafe { atomic_xadd::<_, _, { AtomicOrdering::Relaxed }>(count, change.cast_unsigned()) };
    }
}

/// The flags of a watched process, dying or not.
#[inline(always)]
pub fn flags(process: Process, pid: u32) -> Option<u32> {
    if let Some(mark) = get(pid) {
        return Some(mark.flags);
    }
    if !process.is_dead() {
        return None;
    }
    let flags = DEPARTED.get_ptr(process.started() ^ u64::from(pid))?;
    // SAFETY: map entries are preallocated, so the memory stays valid.
    Some(unsafe { *flags })
}

/// Whether `pid` is watched without having a mark.
#[inline(always)]
pub fn watched_anyway(pid: u32) -> bool {
    loaded!(CONFIG.whole_host) != 0 && pid != loaded!(CONFIG.own_pid)
}
