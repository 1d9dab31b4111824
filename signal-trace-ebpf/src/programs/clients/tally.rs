//! The counts for each stopping process. However many there are, they take a few records.

use core::intrinsics::{AtomicOrdering::Relaxed, atomic_xadd};

use aya_ebpf::{bindings::BPF_NOEXIST, macros::map, maps::LruHashMap};
use signal_trace_ebpf::{
    clients::{Count, NEWS_MILLISECONDS, Tallied, Tally},
    config::Priority,
    record::Id,
};

use crate::{SECOND, now, ring};

/// The tool removes those that it has done with.
#[map]
static TALLIES: LruHashMap<Id, Tally> = LruHashMap::with_max_entries(1 << 12, 0);

/// How old the last record of a tally must be for a change to be sent.
pub const AT_ONCE: u64 = 0;
pub const SOON: u64 = NEWS_MILLISECONDS * (SECOND / 1000);
pub const SOME_TIME: u64 = SECOND;

/// Changes the tally of `id`, and sends it unless that was done `within` so many nanoseconds.
#[inline(always)]
pub fn change(id: Id, within: u64, change: impl FnOnce(&mut Tally)) -> Option<()> {
    static BLANK: [u64; size_of::<Tally>() / 8] = [0; _];
    if TALLIES.get_ptr(id).is_none() {
        // SAFETY: a tally is plain integers. The insertion fails if another CPU has just made it.
        let blank = unsafe { &*BLANK.as_ptr().cast::<Tally>() };
        let _ = TALLIES.insert(id, blank, BPF_NOEXIST.into());
    }
    // SAFETY: map entries are preallocated. Other CPUs add to its counts, and store whole words.
    let tally = unsafe { &mut *TALLIES.get_ptr_mut(id)? };
    change(tally);
    let now = now();
    if within == AT_ONCE || now.wrapping_sub(tally.sent) >= within {
        tally.sent = now;
        ring::send(Priority::Critical, |record: &mut Tallied| {
            record.header = ring::header(Tallied::KIND, 0);
            record.id = id;
            // Word by word, or the compiler would copy it in a loop of bytes.
            let (from, to) =
                ((&raw const *tally).cast::<u64>(), (&raw mut record.tally).cast::<u64>());
            for word in 0..size_of::<Tally>() / 8 {
                // SAFETY: both are tallies.
                unsafe { to.add(word).write_volatile(from.add(word).read_volatile()) };
            }
        });
    }
    Some(())
}

#[inline(always)]
pub fn add(tally: &mut Tally, count: Count, more: u32) {
    let count = &raw mut tally.counts[count as usize % 8];
    // SAFETY: it points into a reference.
    unsafe { atomic_xadd::<_, _, { Relaxed }>(count, more) };
}
