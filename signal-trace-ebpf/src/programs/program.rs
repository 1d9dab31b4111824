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

/// Only the current task's arguments can be read, so this waits for a delivery.
#[inline(always)]
pub fn record(current: Task, id: Id) {
    if !ring::is_quiet() {
        return;
    }
    let memory = current.0.probed().member(loaded!(LAYOUT.task_mm));
    let dentry = memory.member(loaded!(LAYOUT.mm_exe)).member(loaded!(LAYOUT.file_dentry));
    let exe = dentry.member(loaded!(LAYOUT.dentry_name));
    ring::send(Priority::Ordinary, |record: &mut Running| {
        let length = read_arguments(memory, &mut record.command_line);
        record.header = ring::header(Running::KIND, length);
        record.id = id;
        // SAFETY: the size is the field's. The helper takes any source.
        unsafe {
            bpf_probe_read_kernel_str(
                record.exe.as_mut_ptr().cast(),
                size::<[u64; 8]>(),
                exe.address() as _,
            )
        };
    });
}

/// Copies the start of the current process's arguments out of `memory`, and returns their length.
#[inline(always)]
pub fn read_arguments<T>(memory: Probed, into: &mut T) -> u32 {
    let start: u64 = memory.read(loaded!(LAYOUT.mm_arg_start));
    let end: u64 = memory.read(loaded!(LAYOUT.mm_arg_end));
    let length = end.wrapping_sub(start).min(size::<T>().into());
    #[expect(clippy::cast_possible_truncation, reason = "it was just bounded")]
    let length = length as u32;
    // SAFETY: `length` is within `into`. The helper takes any source, and zeroes on failure.
    unsafe { bpf_probe_read_user(core::ptr::from_mut(into).cast(), length, start as _) };
    length
}
