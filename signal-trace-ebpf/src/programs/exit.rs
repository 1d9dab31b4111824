//! How a followed process ends: its status, the children it leaves, and the OOM killer's part.

use aya_ebpf::{
    macros::{btf_tracepoint, raw_tracepoint},
    programs::{BtfTracePointContext, RawTracePointContext},
};
use signal_trace_ebpf::{
    config::{Mark, Priority},
    record::{Exited, Orphaned, Victim},
};

use crate::{
    kernel::{Pointer, Probed},
    loaded, marks, ring,
    task::{Process, Task},
};

/// The children of one thread that are looked at, oldest first.
const CHILDREN: usize = 16;

#[btf_tracepoint(function = "sched_process_exit")]
fn sched_process_exit(ctx: BtfTracePointContext) -> i32 {
    exit(Task::at(ctx.arg(0)));
    0
}

#[inline(always)]
fn exit(task: Task) -> Option<()> {
    let process = task.process()?;
    if !process.is_dying() {
        return None;
    }
    let pid = process.pid()?;
    let flags = marks::flags(process, pid)?;
    // Each thread holds the children that it forked, and no one thread sees them all.
    if flags & Mark::ASKED != 0 {
        report_children(task, process, pid, flags & Mark::VIA_CONTAINER);
    }
    if process.is_dead() && marks::retire(process, pid, flags) && flags & Mark::FOLLOWED != 0 {
        // Two plain loads would be merged into one, from either type, which Linux 6.1 refuses.
        let own_status = || task.0.probed().read(loaded!(LAYOUT.task_exit_code));
        let status = process.group_exit().unwrap_or_else(own_status);
        ring::send(Priority::Critical, |record: &mut Exited| {
            record.header = ring::header(Exited::KIND, status);
            record.id = process.id(pid);
            record.pending = process.pending();
        });
    }
    Some(())
}

#[inline(always)]
fn report_children(task: Task, parent: Process, parent_pid: u32, inherited: u32) {
    let (left_by, session) = (parent.id(parent_pid), parent.session());
    let mut link = task.0.probed().member(loaded!(LAYOUT.task_children));
    let end = task.0.address() + u64::from(loaded!(LAYOUT.task_children));
    for _ in 0..CHILDREN {
        if link.address() == end {
            return;
        }
        let child = link.skip(u64::from(loaded!(LAYOUT.task_sibling)).wrapping_neg());
        link = link.member(0);
        let Some(child) = Task(child).process() else {
            return;
        };
        if child.session() != session || child.is_dying() {
            continue;
        }
        let Some(pid) = child.pid() else { continue };
        let Some(mark) = marks::obtain(pid, inherited) else {
            return;
        };
        mark.flags |= Mark::FOLLOWED;
        ring::send(Priority::Critical, |record: &mut Orphaned| {
            record.header = ring::header(Orphaned::KIND, 0);
            record.parent = left_by;
            record.child = child.id(pid);
            record.comm = child.comm();
        });
    }
}

/// A raw tracepoint, because its argument is a thread id before Linux 6.9 and a task from then on.
#[raw_tracepoint(tracepoint = "mark_victim")]
fn mark_victim(ctx: RawTracePointContext) -> i32 {
    let victim: u64 = ctx.arg(0);
    let tid = u32::try_from(victim).unwrap_or_else(|_| Task(Probed::new(victim)).tid());
    ring::send(Priority::Critical, |record: &mut Victim| {
        record.header = ring::header(Victim::KIND, tid);
    });
    0
}
