//! Says where a process belongs, so that a capture can be narrowed later.

use aya_ebpf::helpers::generated::bpf_probe_read_kernel;
use signal_trace_ebpf::{config::Priority, record::Placed};

use crate::{
    kernel::{Pointer, Probed, size},
    loaded,
    matcher::{Owner, Text},
    ring,
    task::{Process, Task},
};

/// A [global function](crate::verifier), which has to return a number: whether the record was sent.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn place(task: u64, pid: u32) -> u32 {
    let task = Task(Probed::new(task));
    let Some(process) = task.process().filter(|_| ring::is_quiet()) else {
        return 0;
    };
    let unified = task.cgroup();
    let memory = task.memory_controller().member(loaded!(LAYOUT.css_cgroup));
    let root = |cgroup: Probed| cgroup.read::<u64>(loaded!(LAYOUT.cgroup_root));
    let mut length = push_cgroup(0, unified.address());
    // Under version 2 the controller is on the unified path: there, or above it.
    if root(memory) != root(unified) {
        length = push_cgroup(length, memory.address());
    }
    let Some(paths) = Text::new(Owner::Place) else {
        return 0;
    };
    let sent = ring::send(Priority::Ordinary, |record: &mut Placed| {
        record.header = ring::header(Placed::KIND, length);
        record.id = process.id(pid);
        // SAFETY: the size is the field's, and the text's buffer is longer.
        unsafe {
            bpf_probe_read_kernel(
                record.cgroups.as_mut_ptr().cast(),
                size::<[u64; 32]>(),
                paths.as_ptr().cast(),
            )
        };
        let mut last = Some(process);
        for ancestor in &mut record.ancestors {
            last = last.and_then(Process::parent);
            ancestor.pid = last.and_then(Process::pid).unwrap_or(0).into();
            if let Some(process) = last {
                ancestor.comm = process.comm();
            }
        }
    });
    sent.into()
}

/// Appends a path to the text so far, and returns its new length. Another global function.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn push_cgroup(length: u32, cgroup: u64) -> u32 {
    Text::new(Owner::Place).map_or(0, |mut paths| {
        paths.length = length as usize;
        paths.push_cgroup(Probed::new(cgroup));
        u32::try_from(paths.length).unwrap_or(u32::MAX)
    })
}
