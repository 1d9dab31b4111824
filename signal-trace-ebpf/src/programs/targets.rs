//! Keeps the marks true as processes fork, exec, rename themselves and change cgroup.
//!
//! The loader attaches only those that the run's targets need.

use aya_ebpf::{macros::btf_tracepoint, programs::BtfTracePointContext};
use aya_log_ebpf::{debug, warn};
use signal_trace_ebpf::config::{Mark, REJECT};

use crate::{
    kernel::{Pointer, Probed, Typed},
    loaded, marks,
    matcher::{self, Owner},
    task::Task,
};

#[btf_tracepoint(function = "sched_process_fork")]
fn sched_process_fork(ctx: BtfTracePointContext) -> i32 {
    fork(&ctx, Task::at(ctx.arg(0)), Task::at(ctx.arg(1)));
    0
}

#[inline(always)]
fn fork(ctx: &BtfTracePointContext, parent: Task, child: Task) -> Option<()> {
    if !child.is_leader() {
        return None;
    }
    let pid = child.process()?.pid()?;
    let flags = match parent.process()?.pid() {
        // The tool's main thread starts the command that is to be watched, and others its readers.
        Some(pid) if pid == loaded!(CONFIG.own_pid) => parent.is_leader().then_some(Mark::MAIN),
        parent => parent
            .and_then(marks::get)
            .filter(|mark| mark.flags & Mark::VIA_CONTAINER == 0)
            .map(|mark| mark.flags & Mark::NAMED),
    };
    let flags = flags.or_else(|| born_into_target(parent, child).then_some(0));
    if !marks::reset(pid, flags) {
        warn!(ctx, "no room to watch pid {}", pid);
    }
    Some(())
}

/// `clone3` can start a child in another cgroup, and fires no attach event when it does.
#[inline(always)]
fn born_into_target(parent: Task, child: Task) -> bool {
    if loaded!(CONFIG.cgroups) == REJECT {
        return false;
    }
    let born_into = child.cgroup();
    born_into.address() != parent.cgroup().address() && is_target_cgroup(Owner::Fork, born_into)
}

#[btf_tracepoint(function = "cgroup_attach_task")]
fn cgroup_attach_task(ctx: BtfTracePointContext) -> i32 {
    if is_target_cgroup(Owner::Attach, Probed::new(ctx.arg(0)))
        && let Some(pid) = other_pid(Task::at(ctx.arg(2)))
        && marks::claim(pid).is_some()
    {
        debug!(&ctx, "pid {} joined a target cgroup", pid);
    }
    0
}

#[inline(always)]
fn is_target_cgroup(owner: Owner, cgroup: Probed) -> bool {
    matcher::matches_cgroup(owner, loaded!(CONFIG.cgroups), cgroup)
}

#[btf_tracepoint(function = "sched_process_exec")]
fn sched_process_exec(ctx: BtfTracePointContext) -> i32 {
    exec(&ctx, Task::at(ctx.arg(0)), Typed::new(ctx.arg(2)));
    0
}

#[inline(always)]
fn exec(ctx: &BtfTracePointContext, task: Task, binprm: Typed) -> Option<()> {
    let (names, path) = (loaded!(CONFIG.names), binprm.read(loaded!(LAYOUT.binprm_filename)));
    if matcher::matches_string(Owner::Exec, names, path)
        || matcher::matches_arguments(names, task.0.probed().member(loaded!(LAYOUT.task_mm)))
    {
        watch_named(ctx, task)?;
    }
    Some(())
}

#[btf_tracepoint(function = "task_rename")]
fn task_rename(ctx: BtfTracePointContext) -> i32 {
    rename(&ctx, Task::at(ctx.arg(0)), ctx.arg(1));
    0
}

#[inline(always)]
fn rename(ctx: &BtfTracePointContext, task: Task, name: u64) -> Option<()> {
    if task.is_leader() && matcher::matches_string(Owner::Rename, loaded!(CONFIG.names), name) {
        watch_named(ctx, task)?;
    }
    Some(())
}

#[inline(always)]
fn watch_named(ctx: &BtfTracePointContext, task: Task) -> Option<()> {
    let pid = other_pid(task)?;
    let mark = marks::claim(pid)?;
    if mark.flags & Mark::NAMED == 0 {
        marks::set(mark, Mark::NAMED, true);
        marks::set(mark, Mark::MAIN, true);
        debug!(ctx, "pid {} matches a target name", pid);
    }
    Some(())
}

/// The pid of a task's process, unless that is the tool or the kernel.
#[inline(always)]
fn other_pid(task: Task) -> Option<u32> {
    let pid = task.process()?.pid()?;
    (pid != loaded!(CONFIG.own_pid) && !task.is_kernel_thread()).then_some(pid)
}
