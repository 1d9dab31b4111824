//! Describes a signal's receiver and its sender, who may both be gone before procfs could be read.

use signal_trace_ebpf::{
    record::{Comm, Generated, Receiver, Sender},
    runtimes,
};

use crate::{
    SECOND,
    kernel::{Pointer, Probed},
    namespace,
    task::{Process, Task},
};

/// The ancestors that are searched for one that is no go-between.
const CALLERS: usize = 6;

/// Returns the flags that the description adds to the record.
#[inline(always)]
pub fn describe_receiver<P: Pointer>(
    receiver: &mut Receiver,
    task: Task<P>,
    to: Process<P>,
    pid: u32,
) -> u32 {
    receiver.id = to.id(pid);
    receiver.comm = to.comm();
    receiver.cgroups = task.cgroup_ids();
    receiver.ns_pid = to.leader.pid_object().and_then(namespace::innermost).unwrap_or(0);
    receiver.uid = to.uid();
    receiver.session = to.session();
    receiver.tid = task.tid();
    let parent = to.parent().unwrap_or(to);
    receiver.parent = parent.id(parent.pid().unwrap_or(0));
    if to.is_fork_of(parent) { Generated::TO_FORK } else { 0 }
}

/// A process that signals itself has been read already.
#[inline(always)]
pub fn describe_self(sender: &mut Sender, receiver: &Receiver) {
    (sender.id, sender.comm, sender.uid) = (receiver.id, receiver.comm, receiver.uid);
    sender.parent = u32::try_from(receiver.parent.pid).unwrap_or(0);
    clear(&mut sender.behind);
    sender.run_by[0] = 0;
}

/// Describes a sender that acts for itself.
#[inline(always)]
pub fn describe_principal(sender: &mut Sender, from: Process) {
    sender.id = from.id(from.pid().unwrap_or(0));
    sender.comm = from.comm();
    sender.uid = from.uid();
    sender.parent = from.parent().and_then(Process::pid).unwrap_or(0);
    clear(&mut sender.behind);
    sender.run_by[0] = 0;
}

/// `kill`, `sudo` and `runc` live for a moment, so their ancestors are named with them.
#[inline(always)]
pub fn describe_sender(sender: &mut Sender, from: Process, at: u64) {
    describe_principal(sender, from);
    let is_young = |process: Process| at.wrapping_sub(process.started()) < SECOND;
    if !is_young(from) && !is_go_between(from.comm()) {
        return;
    }
    // A read through null gives zeros, which is no name.
    sender.run_by = Task(Probed::new(caller())).comm();
    let mut last = from;
    for slot in &mut sender.behind {
        // On a host that is overloaded, a runtime can take seconds to send its signal.
        if !is_young(last) && !is_runtime(last.comm()) {
            return;
        }
        let Some((parent, pid)) = last.parent().and_then(|it| Some((it, it.pid()?))) else {
            return;
        };
        (last, *slot) = (parent, pid);
    }
}

/// The address of the current process's nearest ancestor that is no go-between, or else of the last
/// one that the tool can see, or 0. A [global function](crate::verifier).
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn caller() -> u64 {
    let mut last = Task(Task::current().0.probed()).process();
    let mut found = 0;
    for _ in 0..CALLERS {
        last = last.and_then(Process::parent);
        let Some(ancestor) = last.filter(|ancestor| ancestor.pid().is_some()) else {
            break;
        };
        found = ancestor.leader.0.address();
        if !is_go_between(ancestor.comm()) {
            break;
        }
    }
    found
}

/// Whether a program of this name signals only on behalf of whoever ran it.
#[inline(always)]
fn is_go_between(comm: Comm) -> bool {
    let name = u64::from_le(comm[0]);
    is_runtime(comm)
        || runtimes::begins(name, *b"kill\0")
        || runtimes::begins(name, *b"pkill\0")
        || runtimes::begins(name, *b"killall\0")
        || runtimes::begins(name, *b"sudo\0")
        || runtimes::begins(name, *b"doas\0")
}

#[inline(always)]
fn is_runtime(comm: Comm) -> bool {
    let name = u64::from_le(comm[0]);
    runtimes::is_known(name) || runtimes::is_nameless(name)
}

#[inline(always)]
fn clear(pids: &mut [u32; 4]) {
    for pid in pids {
        // SAFETY: it is a reference. Plain assignments would become a call that clears byte by byte.
        unsafe { core::ptr::write_volatile(pid, 0) };
    }
}
