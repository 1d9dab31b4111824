//! Says what a process runs. One that dies of its signal is gone before procfs can be read.

use aya_ebpf::helpers::generated::{bpf_probe_read_kernel_str, bpf_probe_read_user};
use signal_trace_ebpf::{
    config::Priority,
    record::{Id, Running},
};

use crate::{
    kernel::{Pointer, Probed, size},
    loaded, ring,
    task::Task,
};

/// The room that even a crowded ring has for a command line, in bytes.
const BRIEF: usize = 64;
/// The room for most command lines.
const SHORT: usize = 256;
/// The room for a long one, such as a JVM's, whose script comes last.
const LONG: usize = 8 << 10;

#[repr(C)]
struct WithArguments<const BYTES: usize> {
    running: Running,
    arguments: [u8; BYTES],
}

/// Only the current task's arguments can be read, so this waits for a delivery.
#[inline(always)]
pub fn record(current: Task, id: Id) {
    let memory = current.0.probed().member(loaded!(LAYOUT.task_mm));
    let start: u64 = memory.read(loaded!(LAYOUT.mm_arg_start));
    let length = memory.read::<u64>(loaded!(LAYOUT.mm_arg_end)).wrapping_sub(start);
    if length <= BRIEF as u64 || !ring::is_quiet() {
        send::<BRIEF>(id, memory, start, length);
    } else if length > SHORT as u64 && ring::is_nearly_empty() {
        send::<LONG>(id, memory, start, length);
    } else {
        send::<SHORT>(id, memory, start, length);
    }
}

#[inline(always)]
fn send<const BYTES: usize>(id: Id, memory: Probed, start: u64, length: u64) {
    let dentry = memory.member(loaded!(LAYOUT.mm_exe)).member(loaded!(LAYOUT.file_dentry));
    let exe = dentry.member(loaded!(LAYOUT.dentry_name));
    ring::send(Priority::Critical, |record: &mut WithArguments<BYTES>| {
        record.running.header = ring::header(Running::KIND, length.try_into().unwrap_or(u32::MAX));
        record.running.id = id;
        // SAFETY: it is a reference. The verifier must see the bound applied after the branch above.
        let length = unsafe { core::ptr::read_volatile(&raw const length) };
        #[expect(clippy::cast_possible_truncation, reason = "it is bounded first")]
        let length = length.min(BYTES as u64) as u32;
        // SAFETY: each size is within its field. The helpers take any source, and zero on failure.
        unsafe {
            bpf_probe_read_user(record.arguments.as_mut_ptr().cast(), length, start as _);
            bpf_probe_read_kernel_str(
                record.running.exe.as_mut_ptr().cast(),
                size::<[u64; 8]>(),
                exe.address() as _,
            );
        }
    });
}
