//! Describes a signal's receiver and its sender, who may both be gone before procfs could be read.

use signal_trace_ebpf::record::{Generated, Receiver, Sender};

use crate::{
    SECOND, home,
    task::{Process, Task},
};

// Older kernels leave the end of an earlier name after the NUL, so five bytes are compared.
const RUNC: u64 = u64::from_ne_bytes(*b"runc\0\0\0\0");
const CRUN: u64 = u64::from_ne_bytes(*b"crun\0\0\0\0");

/// Returns the flags that the description adds to the record.
#[inline(always)]
pub fn describe_receiver(receiver: &mut Receiver, task: Task, to: Process, pid: u32) -> u32 {
    receiver.id = to.id(pid);
    receiver.comm = to.comm();
    receiver.cgroups = task.cgroup_ids();
    receiver.ns_pid = to.leader.pid_object().and_then(home::innermost).unwrap_or(0);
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
}

/// `kill`, `sudo` and `runc` live for a moment, so their ancestors are named with them.
#[inline(always)]
pub fn describe_sender(sender: &mut Sender, from: Process, at: u64) {
    sender.id = from.id(from.pid().unwrap_or(0));
    sender.comm = from.comm();
    sender.uid = from.uid();
    sender.parent = from.parent().and_then(Process::pid).unwrap_or(0);
    clear(&mut sender.behind);
    let mut last = from;
    for slot in &mut sender.behind {
        // On a host that is overloaded, a runtime can take seconds to send its signal.
        let is_runtime = matches!(last.comm()[0] & 0xff_ffff_ffff, RUNC | CRUN);
        if at.wrapping_sub(last.started()) >= SECOND && !is_runtime {
            return;
        }
        let Some((parent, pid)) = last.parent().and_then(|it| Some((it, it.pid()?))) else {
            return;
        };
        (last, *slot, sender.behind_comm) = (parent, pid, parent.comm());
    }
}

#[inline(always)]
fn clear(pids: &mut [u32; 4]) {
    for pid in pids {
        // SAFETY: it is a reference. Plain assignments would become a call that clears byte by byte.
        unsafe { core::ptr::write_volatile(pid, 0) };
    }
}
