//! Spares the verifier work.
//!
//! It checks all that follows a branch once for each thing that it knows there, which costs start-up
//! time, and Linux 6.1 gives up after a million instructions. So `signal_generate` passes the results
//! of each stage through memory that the verifier does not track. Its rare, long parts are global
//! functions, which are checked once and take plain numbers.

use aya_ebpf::{macros::map, maps::PerCpuArray};

use crate::kernel::{Pointer, Probed};

const WORDS: usize = 8;

#[map]
static HIDDEN: PerCpuArray<[u64; WORDS]> = PerCpuArray::with_max_entries(1, 0);

/// A copy of `value`, good until the next call. Only one program may use this, as another could interrupt it.
#[inline(always)]
pub fn hide<T: Copy>(value: T) -> Option<&'static T> {
    const { assert!(size_of::<T>() <= WORDS * 8 && align_of::<T>() <= 8) };
    let place = HIDDEN.get_ptr_mut(0)?.cast::<T>();
    // SAFETY: the place is valid for the whole run, fits the value, and belongs to this CPU.
    unsafe { place.write(value) };
    // A second lookup, so that the compiler cannot hand the value back as it was.
    // SAFETY: as above.
    HIDDEN.get_ptr(0).map(|place| unsafe { &*place.cast() })
}

/// An address as a plain number, which a global function can take where it cannot take a pointer.
#[inline(always)]
pub fn untyped(address: u64) -> u64 {
    Probed::new(&raw const address as u64).read(0)
}
