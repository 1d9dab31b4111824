//! Matches text against the automata that the loader compiles from the targets' globs.
//!
//! Deciding in the kernel leaves no moment in which a new process is a target and not yet watched.

use aya_ebpf::{
    helpers::generated::bpf_probe_read_kernel_str,
    macros::map,
    maps::{Array, PerCpuArray},
};
use signal_trace_ebpf::config::{ACCEPT, State, TEXT_BYTES};

use crate::{
    kernel::{Pointer, Probed, size},
    loaded, program,
};

/// The levels of a cgroup path that are read.
const CGROUP_DEPTH: usize = 16;

#[map]
static STATES: Array<State> = Array::with_max_entries(1, 0);

/// Twice the text's size, so that the verifier can see that an append at any length stays inside.
#[map]
static SCRATCH: PerCpuArray<[[u8; TEXT_BYTES]; 2]> = PerCpuArray::with_max_entries(5, 0);

/// The program that is building a text. One program can interrupt another, but never itself.
#[derive(Clone, Copy)]
pub enum Owner {
    Fork,
    Exec,
    Rename,
    Attach,
    Place,
}

/// A run of NUL-terminated strings.
pub struct Text {
    bytes: &'static mut [[u8; TEXT_BYTES]; 2],
    pub length: usize,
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
            let end = self.bytes.as_mut_ptr().cast::<u8>().add(self.length % TEXT_BYTES);
            bpf_probe_read_kernel_str(end.cast(), size::<[u8; TEXT_BYTES]>(), string as _)
        };
        // A failure is negative. Masking it in place of a test spares the verifier a branch.
        self.length +=
            usize::try_from(copied.cast_unsigned() & !(copied >> 63).cast_unsigned()).unwrap_or(0);
    }

    /// Appends a cgroup's path from the leaf up. It ends with the root's empty name.
    #[inline(always)]
    pub fn push_cgroup(&mut self, mut cgroup: Probed) {
        for _ in 0..CGROUP_DEPTH {
            if cgroup.address() == 0 {
                break;
            }
            self.push(cgroup.member(loaded!(LAYOUT.cgroup_node)).read(loaded!(LAYOUT.node_name)));
            // The parent is given as its `self` member, which comes first.
            cgroup = cgroup.member(loaded!(LAYOUT.cgroup_parent));
        }
    }

    #[inline(always)]
    pub fn as_ptr(&self) -> *const u8 {
        self.bytes.as_ptr().cast()
    }

    /// Replaces the text with the current process's arguments.
    #[inline(always)]
    pub fn set_to_arguments(&mut self, memory: Probed) {
        self.length = program::read_arguments(memory, &mut self.bytes[0]) as usize;
    }

    /// Whether the automaton that begins at `start` accepts some prefix of the text.
    #[inline(always)]
    pub fn matches(&self, start: u16) -> bool {
        let mut state = start;
        for (index, byte) in self.bytes[0].iter().enumerate() {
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
