//! The commands that a supervisor runs inside a service. An `ExecStop` can stop it with no signal,
//! and a preStop hook spends its grace, so only these show when such a stop began.

use aya_ebpf::{
    bindings::BPF_NOEXIST,
    helpers::generated::bpf_get_current_task,
    macros::{btf_tracepoint, map},
    maps::LruHashMap,
    programs::BtfTracePointContext,
};
use signal_trace_ebpf::{
    config::{CgroupSettings, Mark, Priority},
    record::{Asked, Generated, Header, Visit, fate},
};

use crate::{
    cgroups, folder,
    kernel::{EEXIST, Pointer, Probed},
    lineage, loaded, marks,
    matcher::Owner,
    parties::{describe_principal, describe_receiver},
    ring,
    task::{Process, Task},
};

/// A manager's children are searched in this many runs, each of this many.
const RUN: usize = 64;

/// The commands that have begun, by start time. One that goes on to another program keeps its timeout.
#[map]
static BEGUN: LruHashMap<u64, u8> = LruHashMap::with_max_entries(1 << 10, 0);

#[btf_tracepoint(function = "sched_process_exec")]
fn command_begins(ctx: BtfTracePointContext) -> i32 {
    let task = Task::at(ctx.arg(0));
    match visited(task) {
        Some((manager, CgroupSettings { main: main @ 1.., .. })) => _ = order(task, manager, main),
        Some(_) => _ = report(task, false),
        None => {}
    }
    0
}

#[btf_tracepoint(function = "sched_process_exit")]
fn command_ends(ctx: BtfTracePointContext) -> i32 {
    let task = Task::at(ctx.arg(0));
    if task.process().is_some_and(Process::is_dead) && visited(task).is_some() {
        report(task, true);
    }
    0
}

/// If the task's service has a stop command and its parent is outside: that parent, and the service.
#[inline(always)]
fn visited(task: Task) -> Option<(Process, CgroupSettings)> {
    let inside = task.cgroup_ids();
    let settings = cgroups::settings(inside);
    if settings.has_stop_command == 0 {
        return None;
    }
    let parent = task.process()?.parent()?;
    let theirs = parent.leader.cgroup_ids();
    (theirs[0] != inside[0] || theirs[1] != inside[1]).then_some((parent, settings))
}

#[inline(always)]
fn report(task: Task, has_ended: bool) -> Option<bool> {
    let process = task.process()?;
    let pid = process.pid()?;
    Some(ring::send(
        Priority::Ordinary,
        #[inline(always)]
        |record: &mut Visit| {
            record.header = ring::header(Visit::KIND, has_ended.into());
            record.id = process.id(pid);
            record.started = process.started();
            record.cgroups = task.cgroup_ids();
        },
    ))
}

/// Follows a unit's main process as if it had been asked to stop. It may be gone before the tool can
/// learn from systemd whether the command is an `ExecStop`.
#[inline(always)]
fn order(command: Task, manager: Process, main: u32) -> Option<bool> {
    let is_target = |mark: &mut Mark| mark.flags & Mark::VIA_CONTAINER == 0;
    if !marks::watched_anyway(main) && !marks::get(main).is_some_and(is_target) {
        return None;
    }
    if BEGUN.insert(command.process()?.started(), 0, BPF_NOEXIST.into()) == Err(-EEXIST) {
        return None;
    }
    let task = Task::child_at(find_sibling(main)?);
    let to = task.process().filter(|it| !it.is_dying())?;
    let mark = marks::obtain(main, 0)?;
    marks::set(mark, Mark::FOLLOWED, true);
    marks::set(mark, Mark::ASKED, true);
    if lineage::send_parent(to, main) && ring::is_quiet() {
        folder::send_folder(Owner::Exec as u32, task.0.address(), main);
    }
    Some(ring::send(Priority::Critical, |record: &mut Generated| {
        let flags = Generated::FROM_PROCESS | describe_receiver(&mut record.to, task, to, main);
        record.header = Header { fate: fate::HANDLED, ..ring::header(Generated::KIND, flags) };
        describe_principal(&mut record.from, manager);
        (record.from.asked, record.code, record.limit_reached) = (Asked::default(), 0, 0);
    }))
}

/// The link, in the list of the current process's siblings, of the one with this pid.
#[inline(always)]
fn find_sibling(pid: u32) -> Option<u64> {
    // SAFETY: the helper takes nothing. It gives a plain number, which a global function can take.
    let parent = Probed::new(unsafe { bpf_get_current_task() }).member(loaded!(LAYOUT.task_parent));
    let head = parent.skip(loaded!(LAYOUT.task_children).into()).address();
    let mut link = head;
    for _ in 0..RUN {
        link = search_run(link, head, pid);
        if link == 0 || has_pid(link, pid) != 0 {
            return (link != 0).then_some(link);
        }
    }
    None
}

/// Searches the children after the one at `link`. Returns the link of the last one searched, or 0 at
/// the end of the list. This and the next are [global functions](crate::verifier).
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn search_run(mut link: u64, head: u64, pid: u32) -> u64 {
    for _ in 0..RUN {
        link = Probed::new(link).read(0);
        if link == head || link == 0 {
            return 0;
        }
        if has_pid(link, pid) != 0 {
            break;
        }
    }
    link
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn has_pid(link: u64, pid: u32) -> u32 {
    (Task::child_at(link).process().and_then(Process::pid) == Some(pid)).into()
}
