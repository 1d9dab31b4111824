//! Which processes are watched.
//!
//! With targets, a process is watched if it has a mark. On a whole host it gets its mark with its
//! first signal, so forks cost nothing and exits one lookup.
//!
//! A mark is kept in its pid's slot, and spills into a hash table only if another pid holds that. An
//! array is read in line, where a hash table takes calls into the kernel.

use core::intrinsics::{AtomicOrdering::Relaxed, atomic_xadd};

use aya_ebpf::{
    bindings::BPF_NOEXIST,
    macros::map,
    maps::{Array, HashMap, LruHashMap},
};
use signal_trace_ebpf::config::{self, Mark, MarkSlot, Priority, SLOTS};

use crate::{kernel::EEXIST, loaded, ring, task::Process};

#[map]
static MARK_SLOTS: Array<MarkSlot> = Array::with_max_entries(SLOTS, 0);

#[map]
static SPILLED_MARKS: HashMap<u32, Mark> = HashMap::with_max_entries(1 << 15, 0);

/// The flags of processes that have just exited, by start time: their zombies are still signalled,
/// and their other threads may still be on the way out.
#[map]
static DEPARTED: LruHashMap<u64, u32> = LruHashMap::with_max_entries(1 << 12, 0);

#[inline(always)]
fn slot_of(pid: u32) -> Option<&'static mut MarkSlot> {
    // SAFETY: map entries are preallocated, so the memory stays valid. The signal programs write a
    // mark under the process's signal lock, and others only set flags.
    MARK_SLOTS.get_ptr_mut(config::slot(pid)).map(|slot| unsafe { &mut *slot })
}

#[inline(always)]
pub fn get(pid: u32) -> Option<&'static mut Mark> {
    let slot = slot_of(pid)?;
    if slot.pid == u64::from(pid) {
        return Some(&mut slot.mark);
    }
    // SAFETY: as for a slot.
    (slot.spilled != 0)
        .then(|| SPILLED_MARKS.get_ptr_mut(pid))
        .flatten()
        .map(|mark| unsafe { &mut *mark })
}

/// A literal would be cleared by a loop, whose every turn the verifier counts.
#[inline(always)]
fn fresh(flags: u32) -> Mark {
    static BLANK: u64 = 0;
    // SAFETY: it is a reference.
    let zero = unsafe { core::ptr::read_volatile(&raw const BLANK) };
    Mark { deliveries: zero, burst_began: zero, burst: 0, flags }
}

/// The mark of `pid`, made with `flags` if it has none.
#[inline(always)]
pub fn obtain(pid: u32, flags: u32) -> Option<&'static mut Mark> {
    if let Some(mark) = get(pid) {
        return Some(mark);
    }
    let slot = slot_of(pid)?;
    if slot.pid == 0 {
        // Only a pid that is 65,536 away, and is marked in the same instant, could contend for it.
        (slot.mark, slot.pid) = (fresh(flags), pid.into());
        return Some(&mut slot.mark);
    }
    // Counted first, so that a mark is never there unseen.
    count_spilled(slot, 1);
    // This fails too when another CPU has just made it, so only the lookup tells.
    if SPILLED_MARKS.insert(pid, fresh(flags), BPF_NOEXIST.into()).is_err() {
        count_spilled(slot, -1);
    }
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
    mark.flags &= !Mark::VIA_CONTAINER;
    Some(mark)
}

/// Gives a new process its mark, or none, whatever an earlier owner of the pid left. Returns
/// whether there was room.
#[inline(always)]
pub fn reset(pid: u32, flags: Option<u32>) -> bool {
    remove(pid);
    flags.is_none_or(|flags| obtain(pid, flags).is_some())
}

/// Takes the mark from a dead process. Two threads can both find it dead; this is true for one.
#[inline(always)]
pub fn retire(process: Process, pid: u32, flags: u32) -> bool {
    let key = process.started() ^ u64::from(pid);
    let is_first = DEPARTED.insert(key, flags, BPF_NOEXIST.into()) != Err(-EEXIST);
    remove(pid);
    is_first
}

#[inline(always)]
fn remove(pid: u32) {
    match slot_of(pid) {
        Some(slot) if slot.pid == u64::from(pid) => slot.pid = 0,
        Some(slot) if slot.spilled != 0 && SPILLED_MARKS.remove(pid).is_ok() => {
            count_spilled(slot, -1);
        }
        _ => {}
    }
}

#[inline(always)]
fn count_spilled(slot: &mut MarkSlot, change: i64) {
    // SAFETY: it points into a reference. The target's library has no atomic addition, and this is
    // the only atomic operation that Linux 5.15 has on arm64.
    unsafe { atomic_xadd::<_, _, { Relaxed }>(&raw mut slot.spilled, change.cast_unsigned()) };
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
