//! Matches text against the automata that the loader compiles from the targets' globs.
//!
//! Deciding in the kernel leaves no moment in which a new process is a target and not yet watched.

use aya_ebpf::{
    helpers::generated::{bpf_probe_read_kernel_str, bpf_probe_read_user},
    macros::map,
    maps::{Array, PerCpuArray},
};
use signal_trace_ebpf::config::{ACCEPT, State, TEXT_BYTES};

#[map]
static STATES: Array<State> = Array::with_max_entries(1, 0);

/// Twice the text's size, so that the verifier can see that an append at any length stays inside.
#[map]
static SCRATCH: PerCpuArray<[u8; 2 * TEXT_BYTES]> = PerCpuArray::with_max_entries(4, 0);

/// The program that is building a text. One program can interrupt another, but never itself.
#[derive(Clone, Copy)]
pub enum Owner {
    Fork,
    Exec,
    Rename,
    Attach,
}

/// A run of NUL-terminated strings.
pub struct Text {
    bytes: &'static mut [u8; 2 * TEXT_BYTES],
    length: usize,
}

impl Text {
    #[inline(always)]
    pub fn new(owner: Owner) -> Option<Self> {
        // SAFETY: the buffer is valid for the whole run, and belongs to this program on this CPU.
        let bytes = unsafe { &mut *SCRATCH.get_ptr_mut(owner as u32)? };
        Some(Self { bytes, length: 0 })
    }

    /// Appends a kernel string and its NUL.
    #[inline(always)]
    pub fn push(&mut self, string: u64) {
        // SAFETY: the length is masked, so the buffer has `TEXT_BYTES` left. The helper takes any source.
        let copied = unsafe {
            let end = self.bytes.as_mut_ptr().add(self.length % TEXT_BYTES);
            bpf_probe_read_kernel_str(end.cast(), Self::ROOM, string as _)
        };
        self.length += usize::try_from(copied).unwrap_or(0);
    }

    /// Replaces the text with the current process's memory between two addresses.
    #[inline(always)]
    pub fn copy_from_user(&mut self, start: u64, end: u64) {
        let length =
            u32::try_from(end.wrapping_sub(start)).map_or(Self::ROOM, |n| n.min(Self::ROOM));
        // SAFETY: the buffer is longer than `length`. The helper takes any source, and zeroes on failure.
        unsafe { bpf_probe_read_user(self.bytes.as_mut_ptr().cast(), length, start as _) };
        self.length = length as usize;
    }

    #[expect(clippy::cast_possible_truncation, reason = "a small constant")]
    const ROOM: u32 = TEXT_BYTES as u32;

    /// Whether the automaton that begins at `start` accepts some prefix of the text.
    #[inline(always)]
    pub fn matches(&self, start: u16) -> bool {
        let mut state = start;
        for (index, byte) in self.bytes[..TEXT_BYTES].iter().enumerate() {
            let Some(next) = STATES.get(state.into()) else {
                break;
            };
            state = next[usize::from(*byte)];
            if state <= ACCEPT || index >= self.length {
                return state == ACCEPT && index < self.length;
            }
        }
        false
    }
}
