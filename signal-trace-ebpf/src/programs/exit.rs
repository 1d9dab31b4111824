//! How a followed process ends: its status, the children it leaves, and the OOM killer's part.

use aya_ebpf::{
    helpers::generated::bpf_get_current_task,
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
    task::Task,
    victim,
};

/// The children of one thread are walked in this many runs, each of this many.
const RUN: usize = 128;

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
    let flags = marks::flags_at_exit(process, pid)?;
    // Each thread holds the children that it forked, and no one thread sees them all.
    if flags & Mark::ASKED != 0 {
        report_children(pid, flags & Mark::VIA_CONTAINER);
    }
    if process.is_dead() && marks::retire(process, pid, flags) && flags & Mark::FOLLOWED != 0 {
        // Two plain loads would be merged into one, from either type, which Linux 6.1 refuses.
        let own_status = || task.0.probed().read(loaded!(LAYOUT.task_exit_code));
        let status = process.group_exit().unwrap_or_else(own_status);
        ring::send(Priority::Critical, |record: &mut Exited| {
            record.header = ring::header(Exited::KIND, status);
            record.id = process.id(pid);
            record.pending = process.pending();
            record.has_sockets = (flags & Mark::ASKED != 0 && may_have_sockets()).into();
        });
    }
    Some(())
}

/// Sockets are closed after the tracepoint. Older kernels have let go of the descriptors by then.
#[inline(always)]
fn may_have_sockets() -> bool {
    // SAFETY: the helper takes nothing. It gives a plain number, which a global function can take.
    let task = unsafe { bpf_get_current_task() };
    Probed::new(task).follow(loaded!(LAYOUT.task_files)).is_none() || victim::network(task) != 0
}

/// Reports the children that the current thread leaves. Any that it cannot reach count as a loss.
#[inline(always)]
fn report_children(parent_pid: u32, inherited: u64) {
    let mut link = children().address();
    for _ in 0..RUN {
        link = report_run(link, parent_pid, inherited);
        if link == 0 {
            return;
        }
    }
    ring::count_lost(Priority::Critical);
}

/// The head of the current thread's list of children.
#[inline(always)]
fn children() -> Probed {
    // SAFETY: the helper takes nothing. It gives a plain number, which a global function can take.
    let task = Probed::new(unsafe { bpf_get_current_task() });
    task.skip(loaded!(LAYOUT.task_children).into())
}

/// Reports the children after the one at `link`. Returns the last one's link, or 0 at the end of the
/// list. This and the next are [global functions](crate::verifier).
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn report_run(mut link: u64, parent_pid: u32, inherited: u64) -> u64 {
    let head = children().address();
    for _ in 0..RUN {
        let next = Probed::new(link).read(0);
        if next == head || next == 0 {
            return 0;
        }
        // A child that is reaped during the walk is left pointing at itself, so the walk starts again.
        link = if next == link { head } else { next };
        if link != head {
            report_child(link, parent_pid, inherited);
        }
    }
    link
}

/// Reports the child at `link` if it lives on in its parent's session. Returns whether it did.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn report_child(link: u64, parent_pid: u32, inherited: u64) -> u32 {
    let report = || {
        let parent = Task::current().process()?;
        let child = Task::child_at(link).process()?;
        if child.session() != parent.session() || child.is_dying() {
            return None;
        }
        let pid = child.pid()?;
        marks::set(marks::obtain(pid, inherited)?, Mark::FOLLOWED, true);
        Some(ring::send(Priority::Critical, |record: &mut Orphaned| {
            record.header = ring::header(Orphaned::KIND, 0);
            record.parent = parent.id(parent_pid);
            record.child = child.id(pid);
            record.comm = child.comm();
        }))
    };
    report().unwrap_or(false).into()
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
