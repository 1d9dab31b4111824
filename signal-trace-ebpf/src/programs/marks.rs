//! Which processes are watched.
//!
//! With targets, a process is watched if it has a mark. On a whole host it gets its mark with its
//! first signal, so forks cost nothing and exits one lookup.
//!
//! A mark is kept in its pid's slot, and spills into a hash table only if another pid holds that. An
//! array is read in line, where a hash table takes calls into the kernel.
//!
//! Programs on several CPUs can write one mark at once, and none can wait for another. So each flag
//! is a byte, the other fields are written only under the process's signal lock, and a slot is won
//! by counting claims. The tool writes no mark itself, but runs [`watch`] and [`unwatch`].

use core::intrinsics::{AtomicOrdering::Relaxed, atomic_xadd};

use aya_ebpf::{
    bindings::BPF_NOEXIST,
    macros::{map, raw_tracepoint},
    maps::{Array, HashMap, LruHashMap},
    programs::RawTracePointContext,
};
use signal_trace_ebpf::config::{self, Mark, MarkSlot, Priority, SLOTS, watched};

use crate::{kernel::EEXIST, loaded, ring, task::Process};

#[map]
static MARK_SLOTS: Array<MarkSlot> = Array::with_max_entries(SLOTS, 0);

#[map]
static SPILLED_MARKS: HashMap<u32, Mark> = HashMap::with_max_entries(1 << 15, 0);

/// The flags of processes that have just exited, by start time: their zombies are still signalled,
/// and their other threads may still be on the way out.
#[map]
static DEPARTED: LruHashMap<u64, u64> = LruHashMap::with_max_entries(1 << 12, 0);

#[inline(always)]
fn slot_of(pid: u32) -> Option<&'static mut MarkSlot> {
    // SAFETY: map entries are preallocated, so the memory stays valid. Other CPUs share it, in the
    // ways described above.
    MARK_SLOTS.get_ptr_mut(config::slot(pid)).map(|slot| unsafe { &mut *slot })
}

#[inline(always)]
pub fn get(pid: u32) -> Option<&'static mut Mark> {
    let slot = slot_of(pid)?;
    if slot.pid == pid {
        return Some(&mut slot.mark);
    }
    spilled(slot, pid)
}

#[inline(always)]
fn spilled(slot: &MarkSlot, pid: u32) -> Option<&'static mut Mark> {
    // SAFETY: as for a slot.
    has_spilled(slot)
        .then(|| SPILLED_MARKS.get_ptr_mut(pid))
        .flatten()
        .map(|mark| unsafe { &mut *mark })
}

#[inline(always)]
fn has_spilled(slot: &MarkSlot) -> bool {
    !slot.users.is_multiple_of(MarkSlot::CLAIM)
}

/// Sets or clears one flag, and touches no other.
#[inline(always)]
pub fn set(mark: &mut Mark, flag: u64, is_set: bool) {
    let index = flag.trailing_zeros() as usize / 8;
    // SAFETY: the byte is within the field, which is little-endian.
    unsafe { (&raw mut mark.flags).cast::<u8>().add(index).write_volatile(is_set.into()) };
}

/// A literal would be cleared by a loop, whose every turn the verifier counts.
#[inline(always)]
fn fresh(flags: u64) -> Mark {
    static BLANK: u64 = 0;
    // SAFETY: it is a reference.
    let zero = unsafe { core::ptr::read_volatile(&raw const BLANK) };
    Mark { deliveries: zero, burst_began: zero, burst: zero, flags }
}

/// The mark of `pid`, made with `flags` if it has none.
#[inline(always)]
pub fn obtain(pid: u32, flags: u64) -> Option<&'static mut Mark> {
    get(pid).or_else(|| (make_mark(pid, flags) != 0).then(|| get(pid)).flatten())
}

/// Returns whether `pid` now has a mark. A [global function](crate::verifier).
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn make_mark(pid: u32, flags: u64) -> u32 {
    let Some(slot) = slot_of(pid) else { return 0 };
    // Of two that claim at once, at least one sees the other's claim, and gives way.
    count(slot, MarkSlot::CLAIM);
    // SAFETY: they are references. The compiler must keep the order of these accesses.
    unsafe {
        if (&raw const slot.users).read_volatile() / MarkSlot::CLAIM == 1 {
            (&raw mut slot.mark).write_volatile(fresh(flags));
            (&raw mut slot.pid).write_volatile(pid);
            return 1;
        }
    }
    // A spilled mark is counted first, so that it is never there unseen.
    count(slot, 1_u32.wrapping_sub(MarkSlot::CLAIM));
    // This fails too when another CPU has just made it, so only the lookup tells.
    if SPILLED_MARKS.insert(pid, fresh(flags), BPF_NOEXIST.into()).is_err() {
        count(slot, 1_u32.wrapping_neg());
    }
    let has_mark = get(pid).is_some();
    if !has_mark {
        ring::count_lost(Priority::Critical);
    }
    has_mark.into()
}

/// The mark of a process that is a target in its own right.
#[inline(always)]
pub fn claim(pid: u32) -> Option<&'static mut Mark> {
    let mark = obtain(pid, 0)?;
    set(mark, Mark::VIA_CONTAINER, false);
    Some(mark)
}

/// Never attached: the tool runs it with a pid and flags, to watch a process that already runs.
#[raw_tracepoint]
fn watch(ctx: RawTracePointContext) -> u32 {
    let (pid, flags): (u32, u64) = (ctx.arg(0), ctx.arg(1));
    let before = get(pid).map(|mark| mark.flags & (flags | Mark::VIA_CONTAINER));
    let Some(mark) = claim(pid) else {
        return watched::NO_ROOM;
    };
    if flags & Mark::NAMED != 0 {
        set(mark, Mark::NAMED, true);
    }
    if flags & Mark::MAIN != 0 {
        set(mark, Mark::MAIN, true);
    }
    if before == Some(flags) { watched::ALREADY } else { watched::NEWLY }
}

/// Never attached: the tool runs it with a pid, to stop watching that process.
#[raw_tracepoint]
fn unwatch(ctx: RawTracePointContext) -> u32 {
    remove(ctx.arg(0));
    0
}

/// Gives a new process its mark, or none, whatever an earlier owner of the pid left. Returns
/// whether there was room.
#[inline(always)]
pub fn reset(pid: u32, flags: Option<u64>) -> bool {
    remove(pid);
    flags.is_none_or(|flags| make_mark(pid, flags) != 0)
}

/// Takes the mark from a dead process. Two threads can both find it dead; this is true for one.
#[inline(always)]
pub fn retire(process: Process, pid: u32, flags: u64) -> bool {
    let key = process.started() ^ u64::from(pid);
    let is_first = DEPARTED.insert(key, flags, BPF_NOEXIST.into()) != Err(-EEXIST);
    if is_first {
        remove(pid);
    }
    is_first
}

#[inline(always)]
fn remove(pid: u32) {
    let Some(slot) = slot_of(pid) else { return };
    if slot.pid == pid {
        // SAFETY: it is a reference. The slot must be empty before the claim is given up.
        unsafe { (&raw mut slot.pid).write_volatile(0) };
        count(slot, MarkSlot::CLAIM.wrapping_neg());
    }
    if has_spilled(slot) && SPILLED_MARKS.remove(pid).is_ok() {
        count(slot, 1_u32.wrapping_neg());
    }
}

#[inline(always)]
fn count(slot: &mut MarkSlot, change: u32) {
    // SAFETY: it points into a reference. The target's library has no atomic addition, and this is
    // the only atomic operation that Linux 5.15 has on arm64.
    unsafe { atomic_xadd::<_, _, { Relaxed }>(&raw mut slot.users, change) };
}

/// The flags of a watched process, dying or not.
#[inline(always)]
pub fn flags(process: Process, pid: u32) -> Option<u64> {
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

/// The same for an exit. If two CPUs marked the process at once, one mark is in the slot and hides
/// the other, which may be the one that asks for the exit.
#[inline(always)]
pub fn flags_at_exit(process: Process, pid: u32) -> Option<u64> {
    let flags = flags(process, pid)?;
    let hidden = spilled(slot_of(pid)?, pid).map_or(0, |mark| mark.flags);
    Some(flags | hidden & (Mark::FOLLOWED | Mark::ASKED))
}

/// Whether `pid` is watched without having a mark.
#[inline(always)]
pub fn watched_anyway(pid: u32) -> bool {
    loaded!(CONFIG.whole_host) != 0 && pid != loaded!(CONFIG.own_pid)
}
