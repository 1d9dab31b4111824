//! The one ring that carries every record, so that they arrive in order.

use aya_ebpf::{
    bindings::BPF_RB_AVAIL_DATA,
    macros::map,
    maps::{PerCpuArray, RingBuf},
};
use signal_trace_ebpf::{
    config::{Priority, RING_BYTES},
    record::Header,
};

#[map]
static RING: RingBuf = RingBuf::with_byte_size(RING_BYTES, 0);

#[map]
static LOST: PerCpuArray<u64> = PerCpuArray::with_max_entries(2, 0);

/// Ordinary records stop here, so that a flood of them leaves room for stops and exits.
const ORDINARY_BYTES: u64 = RING_BYTES as u64 / 2;

/// Fills a record in place and submits it, or counts it as lost. Returns whether it was sent.
///
/// The kernel wakes the reader only for the first record after it caught up. The reader then waits
/// before it reads again, so there is one wake-up for each batch, and none on an idle host.
#[inline(always)]
pub fn send<T: 'static>(priority: Priority, fill: impl FnOnce(&mut T)) -> bool {
    let admitted =
        priority == Priority::Critical || RING.query(BPF_RB_AVAIL_DATA.into()) < ORDINARY_BYTES;
    let Some(mut entry) = admitted.then(|| RING.reserve::<T>(0)).flatten() else {
        count_lost(priority);
        return false;
    };
    // SAFETY: a record is plain integers, and the ring holds only zeros and earlier records.
    fill(unsafe { entry.assume_init_mut() });
    entry.submit(0);
    true
}

/// Whether there is room to spare for a record that can be done without.
#[inline(always)]
pub fn is_quiet() -> bool {
    RING.query(BPF_RB_AVAIL_DATA.into()) < ORDINARY_BYTES / 2
}

/// Whether there is room for a large record, so that a crowd of them leaves the ring quiet.
#[inline(always)]
pub fn is_nearly_empty() -> bool {
    RING.query(BPF_RB_AVAIL_DATA.into()) < ORDINARY_BYTES / 8
}

#[inline(always)]
pub fn count_lost(priority: Priority) {
    if let Some(count) = LOST.get_ptr_mut(priority as u32) {
        // SAFETY: the counter is valid for the whole run, and belongs to this CPU.
        unsafe { *count += 1 };
    }
}

/// The header of a record that is about no signal.
#[inline(always)]
pub fn header(kind: u16, flags: u32) -> Header {
    Header { at: crate::now(), kind, signal: 0, fate: 0, flags }
}
