//! Says where a process belongs, so that a capture can be narrowed later.

use aya_ebpf::helpers::generated::bpf_probe_read_kernel;
use signal_trace_ebpf::{
    config::Priority,
    record::{Ancestor, Parented, Placed},
};

use crate::{
    folder,
    kernel::{Pointer, Probed, size},
    loaded,
    matcher::{Owner, Text},
    ring,
    task::{Process, Task},
};

/// A [global function](crate::verifier), which has to return a number: whether the record was sent.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn place(task: u64, pid: u32, critical: u32) -> u32 {
    let task = Task(Probed::new(task));
    let Some(process) = task.process() else {
        return 0;
    };
    let is_whole = ring::is_quiet() && send_whole(task, process, pid);
    if is_whole && critical != 0 {
        folder::send_folder(Owner::Place as u32, task.0.address(), pid);
    }
    (is_whole || (critical != 0 && send_parent(process, pid))).into()
}

#[inline(always)]
pub fn send_parent(process: Process<Probed>, pid: u32) -> bool {
    ring::send(
        Priority::Critical,
        #[inline(always)]
        |record: &mut Parented| {
            record.header = ring::header(Parented::KIND, 0);
            record.id = process.id(pid);
            describe_parent(&mut record.parent, process);
        },
    )
}

#[inline(always)]
fn send_whole(task: Task<Probed>, process: Process<Probed>, pid: u32) -> bool {
    let unified = task.cgroup();
    let memory = task.memory_controller().member(loaded!(LAYOUT.css_cgroup));
    let root = |cgroup: Probed| cgroup.read::<u64>(loaded!(LAYOUT.cgroup_root));
    let mut length = push_cgroup(0, unified.address());
    // Under version 2 the controller is on the unified path: there, or above it.
    if root(memory) != root(unified) {
        length = push_cgroup(length, memory.address());
    }
    let Some(paths) = Text::new(Owner::Place) else {
        return false;
    };
    ring::send(Priority::Ordinary, |record: &mut Placed| {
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
        let mut last = process;
        for ancestor in &mut record.ancestors {
            let Some(parent) = describe_parent(ancestor, last) else { break };
            last = parent;
        }
    })
}

/// Returns the parent, if the tool can see it.
#[inline(always)]
fn describe_parent(ancestor: &mut Ancestor, child: Process<Probed>) -> Option<Process<Probed>> {
    ancestor.pid = 0;
    let parent = child.parent()?;
    (ancestor.pid, ancestor.comm) = (parent.pid()?.into(), parent.comm());
    Some(parent)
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
