//! Says where a process belongs, so that a capture can be narrowed later.

use aya_ebpf::helpers::generated::bpf_probe_read_kernel;
use signal_trace_ebpf::{config::Priority, record::Placed};

use crate::{
    kernel::{Pointer, size},
    loaded,
    matcher::{Owner, Text},
    ring,
    task::{Process, Task},
};

#[inline(always)]
pub fn place(task: Task, process: Process, pid: u32) {
    let Some(mut paths) = Text::new(Owner::Place).filter(|_| ring::is_quiet()) else {
        return;
    };
    let unified = task.cgroup();
    paths.push_cgroup(unified);
    let memory = task.memory_controller().member(loaded!(LAYOUT.css_cgroup));
    // Under version 2 the controller is on the unified path: there, or above it.
    if memory.read::<u64>(loaded!(LAYOUT.cgroup_root))
        != unified.read::<u64>(loaded!(LAYOUT.cgroup_root))
    {
        paths.push_cgroup(memory);
    }
    ring::send(Priority::Ordinary, |record: &mut Placed| {
        record.header = ring::header(Placed::KIND, paths.length());
        record.id = process.id(pid);
        // SAFETY: the size is the field's, and the text's buffer is longer.
        unsafe {
            bpf_probe_read_kernel(
                record.cgroups.as_mut_ptr().cast(),
                size::<[u64; 32]>(),
                paths.as_ptr().cast(),
            )
        };
        let mut last = Task(task.0.probed()).process();
        for ancestor in &mut record.ancestors {
            last = last.and_then(Process::parent);
            ancestor.pid = last.and_then(Process::pid).unwrap_or(0).into();
            if let Some(process) = last {
                ancestor.comm = process.comm();
            }
        }
    });
}
