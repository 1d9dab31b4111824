//! Matches text against the automata that the loader compiles from the targets' globs.
//!
//! Deciding in the kernel leaves no moment in which a new process is a target and not yet watched.

use aya_ebpf::{
    helpers::generated::{bpf_probe_read_kernel_str, bpf_probe_read_user},
    macros::map,
    maps::{Array, PerCpuArray},
};
use signal_trace_ebpf::{
    config::{ACCEPT, COMMAND_LINE_BYTES, Priority, REJECT, State, TEXT_BYTES},
    record::Placed,
};

use crate::{
    kernel::{Pointer, Probed, size},
    loaded, ring,
    verifier::untyped,
};

/// The levels of a cgroup path that a record holds.
const CGROUP_DEPTH: usize = 16;
/// The levels of a cgroup path that are matched.
const MATCHED_DEPTH: usize = 256;
const PATH_MAX: usize = 4096;

#[map]
static STATES: Array<State> = Array::with_max_entries(1, 0);

/// Twice the text's size, so that the verifier can see that an append at any length stays inside.
#[map]
static SCRATCH: PerCpuArray<[[u8; TEXT_BYTES]; 2]> = PerCpuArray::with_max_entries(OWNERS, 0);

/// The program that is building a text. One program can interrupt another, but never itself.
#[derive(Clone, Copy)]
pub enum Owner {
    Fork,
    Exec,
    Rename,
    Attach,
    Place,
}

pub const OWNERS: u32 = Owner::Place as u32 + 1;

/// A run of NUL-terminated strings.
pub struct Text {
    bytes: &'static mut [[u8; TEXT_BYTES]; 2],
    pub length: usize,
}

impl Text {
    #[inline(always)]
    pub fn new(owner: Owner) -> Option<Self> {
        Self::numbered(owner as u32)
    }

    #[inline(always)]
    pub fn numbered(owner: u32) -> Option<Self> {
        // SAFETY: the buffer is valid for the whole run, and belongs to this program on this CPU.
        let bytes = unsafe { &mut *SCRATCH.get_ptr_mut(owner)? };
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

    /// Appends a cgroup's path from the leaf up. It ends with the root's empty name, unless it is
    /// longer or deeper than a record holds.
    #[inline(always)]
    pub fn push_cgroup(&mut self, mut cgroup: Probed) {
        for _ in 0..CGROUP_DEPTH {
            // A name takes at most the other half, so none wraps round onto the first.
            if cgroup.address() == 0 || self.length > TEXT_BYTES / 2 {
                return;
            }
            self.push(cgroup.member(loaded!(LAYOUT.cgroup_node)).read(loaded!(LAYOUT.node_name)));
            // The parent is given as its `self` member, which comes first.
            cgroup = cgroup.member(loaded!(LAYOUT.cgroup_parent));
        }
        if cgroup.address() != 0 {
            self.length |= Placed::TOO_DEEP as usize;
        }
    }

    #[inline(always)]
    pub fn as_ptr(&self) -> *const u8 {
        self.bytes.as_ptr().cast()
    }
}

/// Whether the automaton that begins at `start` accepts a kernel string, such as a path.
#[inline(always)]
pub fn matches_string(owner: Owner, start: u16, string: u64) -> bool {
    advance_over_string(owner as u32, start.into(), untyped(string)) == u32::from(ACCEPT)
}

/// The same for a cgroup's path, from the leaf up to the root's empty name.
#[inline(always)]
pub fn matches_cgroup(owner: Owner, start: u16, mut cgroup: Probed) -> bool {
    let mut state = start.into();
    for _ in 0..MATCHED_DEPTH {
        if is_decided(state) || cgroup.address() == 0 {
            return state == u32::from(ACCEPT);
        }
        let name = cgroup.member(loaded!(LAYOUT.cgroup_node)).read(loaded!(LAYOUT.node_name));
        state = advance_over_string(owner as u32, state, name);
        cgroup = cgroup.member(loaded!(LAYOUT.cgroup_parent));
    }
    at_the_bound(state)
}

/// The same for the arguments of the process that is calling exec. Only an interpreter's options
/// take the automaton past the first.
#[inline(always)]
pub fn matches_arguments(start: u16, memory: Probed) -> bool {
    let mut from: u64 = memory.read(loaded!(LAYOUT.mm_arg_start));
    let end: u64 = memory.read(loaded!(LAYOUT.mm_arg_end));
    let mut state = start.into();
    for _ in 0..COMMAND_LINE_BYTES / TEXT_BYTES {
        state = advance_over_arguments(state, from, end);
        if is_decided(state) {
            return state == u32::from(ACCEPT);
        }
        from += TEXT_BYTES as u64;
    }
    at_the_bound(state)
}

#[inline(always)]
fn is_decided(state: u32) -> bool {
    state <= u32::from(ACCEPT)
}

/// A text that is too long to decide counts as a loss. It is an ordinary one, because the process
/// may have nothing to do with the targets.
#[inline(always)]
fn at_the_bound(state: u32) -> bool {
    if !is_decided(state) {
        ring::count_lost(Priority::Ordinary);
    }
    state == u32::from(ACCEPT)
}

/// The state after a kernel string and its NUL. This and those below are
/// [global functions](crate::verifier).
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn advance_over_string(owner: u32, mut state: u32, mut string: u64) -> u32 {
    /// A piece that fills the buffer ends in a NUL that may not be the string's.
    const PIECE: usize = TEXT_BYTES - 1;
    for _ in 0..=PATH_MAX / PIECE {
        let Some(mut text) = Text::numbered(owner) else { break };
        text.push(string);
        state = advance(owner, state, text.length.min(PIECE));
        if text.length <= PIECE || is_decided(state) {
            return state;
        }
        string += PIECE as u64;
    }
    REJECT.into()
}

/// The state after the piece of the current process's arguments that begins at `from`.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn advance_over_arguments(state: u32, from: u64, end: u64) -> u32 {
    let Some(text) = Text::new(Owner::Exec).filter(|_| from < end) else {
        return REJECT.into();
    };
    #[expect(clippy::cast_possible_truncation, reason = "it is bounded first")]
    let length = (end - from).min(TEXT_BYTES as u64) as u32;
    // SAFETY: `length` is within the buffer. The helper takes any source, and zeroes on failure.
    unsafe { bpf_probe_read_user(text.bytes.as_mut_ptr().cast(), length, from as _) };
    advance(Owner::Exec as u32, state, length as usize)
}

/// The state after the first `length` bytes of an owner's text.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn advance(owner: u32, mut state: u32, length: usize) -> u32 {
    let Some(text) = Text::numbered(owner) else {
        return REJECT.into();
    };
    for (index, byte) in text.bytes[0].iter().enumerate() {
        if index >= length || is_decided(state) {
            break;
        }
        let Some(next) = STATES.get(state) else { break };
        state = next[usize::from(*byte)].into();
    }
    state
}
