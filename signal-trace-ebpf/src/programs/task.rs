//! The kernel's `task_struct`, and the process that a task belongs to.

use aya_ebpf::helpers::bpf_get_current_task_btf;
use signal_trace_ebpf::{
    config::LEGACY,
    layout::ABSENT,
    record::{Comm, Id},
};

use crate::{
    kernel::{Pointer, Probed, Typed},
    loaded, namespace,
};

const PF_EXITING: u32 = 0x4;
const PF_FORKNOEXEC: u32 = 0x40;
const PF_KTHREAD: u32 = 0x0020_0000;
const SIGNAL_GROUP_EXIT: u32 = 0x4;
const SIGNAL_UNKILLABLE: u32 = 0x40;
const PIDTYPE_SID: u32 = 3;
/// The size of `struct k_sigaction` on x86-64 and arm64.
const ACTION_BYTES: u64 = 32;

/// A thread.
#[derive(Clone, Copy)]
pub struct Task<P = Typed>(pub P);

impl Task {
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helper takes nothing and cannot fail.
        Self::at(unsafe { bpf_get_current_task_btf() } as u64)
    }

    /// The task that a tracepoint passed.
    #[inline(always)]
    pub fn at(address: u64) -> Self {
        Self(Typed::new(address))
    }
}

impl Task<Probed> {
    /// The task that has this link in its parent's list of children.
    #[inline(always)]
    pub fn child_at(link: u64) -> Self {
        Self(Probed::new(link).skip(u64::from(loaded!(LAYOUT.task_sibling)).wrapping_neg()))
    }
}

impl<P: Pointer> Task<P> {
    /// The thread's global id.
    #[inline(always)]
    pub fn tid(self) -> u32 {
        self.0.read(loaded!(LAYOUT.task_tid))
    }

    /// The global id of its process.
    #[inline(always)]
    pub fn tgid(self) -> u32 {
        self.0.read(loaded!(LAYOUT.task_tgid))
    }

    #[inline(always)]
    pub fn comm(self) -> Comm {
        let offset = loaded!(LAYOUT.task_comm);
        [self.0.read(offset), self.0.read(offset + 8)]
    }

    #[inline(always)]
    pub fn is_leader(self) -> bool {
        self.tid() == self.tgid()
    }

    #[inline(always)]
    pub fn is_exiting(self) -> bool {
        self.flags() & PF_EXITING != 0
    }

    #[inline(always)]
    pub fn is_kernel_thread(self) -> bool {
        self.flags() & PF_KTHREAD != 0
    }

    #[inline(always)]
    fn flags(self) -> u32 {
        self.0.read(loaded!(LAYOUT.task_flags))
    }

    #[inline(always)]
    pub fn pid_object(self) -> Option<P> {
        self.0.follow(loaded!(LAYOUT.task_pid))
    }

    #[inline(always)]
    pub fn process(self) -> Option<Process<P>> {
        Some(Process {
            leader: Self(self.0.follow(loaded!(LAYOUT.task_leader))?),
            shared: self.0.follow(loaded!(LAYOUT.task_signal))?,
        })
    }

    /// The action for `signal`: `SIG_DFL`, `SIG_IGN` or a handler's address.
    #[inline(always)]
    pub fn handler(self, signal: u32) -> u64 {
        // Linux 6.12 and earlier refuse a plain load at a variable index.
        let table = Probed::new(self.0.read(loaded!(LAYOUT.task_sighand)));
        table
            .skip(u64::from(signal.wrapping_sub(1) & 63) * ACTION_BYTES)
            .read(loaded!(LAYOUT.sighand_actions) + loaded!(LAYOUT.action_handler))
    }

    /// The thread's cgroup in the unified hierarchy.
    #[inline(always)]
    pub fn cgroup(self) -> Probed {
        self.0.probed().member(loaded!(LAYOUT.task_cgroups)).member(loaded!(LAYOUT.css_set_cgroup))
    }

    /// The ids of its unified cgroup and, or else 0, of its version 1 memory cgroup.
    #[inline(always)]
    pub fn cgroup_ids(self) -> [u64; 2] {
        let id = |cgroup: P| {
            Some(cgroup.follow(loaded!(LAYOUT.cgroup_node))?.read(loaded!(LAYOUT.node_id)))
        };
        let Some(set) = self.0.follow(loaded!(LAYOUT.task_cgroups)) else {
            return [0; 2];
        };
        let unified = set.follow(loaded!(LAYOUT.css_set_cgroup)).and_then(id).unwrap_or(0);
        if loaded!(CONFIG.legacy_memory) == 0 {
            return [unified, 0];
        }
        let slot = loaded!(LAYOUT.css_set_controllers) + loaded!(LAYOUT.memory_controller) * 8;
        let memory = set.follow(slot).and_then(|memory| memory.follow(loaded!(LAYOUT.css_cgroup)));
        [unified, memory.and_then(id).unwrap_or(0) | LEGACY]
    }

    /// The thread's `mem_cgroup`, or null on a kernel without them.
    #[inline(always)]
    pub fn memory_controller(self) -> Probed {
        match loaded!(LAYOUT.memory_controller) {
            ABSENT => Probed::new(0),
            index => self
                .0
                .probed()
                .member(loaded!(LAYOUT.task_cgroups))
                .member(loaded!(LAYOUT.css_set_controllers) + index * 8),
        }
    }
}

/// A thread group.
#[derive(Clone, Copy)]
pub struct Process<P = Typed> {
    pub leader: Task<P>,
    /// The group's `signal_struct`.
    shared: P,
}

impl<P: Pointer> Process<P> {
    /// The process's pid, if the tool can see it.
    #[inline(always)]
    pub fn pid(self) -> Option<u32> {
        if loaded!(CONFIG.nested) == 0 {
            return Some(self.leader.tgid()).filter(|pid| *pid != 0);
        }
        namespace::visible(self.leader.pid_object()?)
    }

    /// The process's identity, given what [`Self::pid`] returned.
    #[inline(always)]
    pub fn id(self, pid: u32) -> Id {
        Id { start: self.leader.0.read(loaded!(LAYOUT.task_boot_start)), pid: pid.into() }
    }

    /// When the process was forked, by the monotonic clock.
    #[inline(always)]
    pub fn started(self) -> u64 {
        self.leader.0.read(loaded!(LAYOUT.task_start))
    }

    #[inline(always)]
    pub fn comm(self) -> Comm {
        self.leader.comm()
    }

    #[inline(always)]
    pub fn uid(self) -> u32 {
        let cred = self.leader.0.follow(loaded!(LAYOUT.task_cred));
        cred.map_or(0, |cred| cred.read(loaded!(LAYOUT.cred_uid)))
    }

    #[inline(always)]
    pub fn parent(self) -> Option<Self> {
        Task(self.leader.0.follow(loaded!(LAYOUT.task_parent))?).process()
    }

    /// Whether the process still runs the image that `parent` forked. Every exec raises the exec id, so a
    /// reaper that adopted a daemon has a lower one.
    #[inline(always)]
    pub fn is_fork_of(self, parent: Self) -> bool {
        let image = |process: Self| process.leader.0.read::<u64>(loaded!(LAYOUT.task_exec_id));
        self.leader.flags() & PF_FORKNOEXEC != 0 && image(self) == image(parent)
    }

    /// The global id of its session.
    #[inline(always)]
    pub fn session(self) -> u32 {
        let pid = self.shared.follow(loaded!(LAYOUT.signal_pids) + PIDTYPE_SID * 8);
        pid.map_or(0, |pid| pid.read(loaded!(LAYOUT.pid_numbers)))
    }

    #[inline(always)]
    pub fn leads_terminal_session(self) -> bool {
        self.shared.read::<u32>(loaded!(LAYOUT.signal_leader)) != 0
            && self.shared.follow(loaded!(LAYOUT.signal_tty)).is_some()
    }

    /// Whether the process is PID 1 of a namespace, which default actions do not touch.
    #[inline(always)]
    pub fn is_shielded(self) -> bool {
        self.flags() & SIGNAL_UNKILLABLE != 0
    }

    #[inline(always)]
    fn flags(self) -> u32 {
        self.shared.read(loaded!(LAYOUT.signal_flags))
    }

    /// Whether every thread has begun to exit.
    #[inline(always)]
    pub fn is_dead(self) -> bool {
        self.shared.read::<u32>(loaded!(LAYOUT.signal_live)) == 0
    }

    /// The wait status, once the whole group has been told to exit.
    #[inline(always)]
    pub fn group_exit(self) -> Option<u32> {
        (self.flags() & SIGNAL_GROUP_EXIT != 0)
            .then(|| self.shared.read(loaded!(LAYOUT.signal_exit_code)))
    }

    #[inline(always)]
    pub fn is_dying(self) -> bool {
        self.group_exit().is_some() || self.is_dead()
    }

    /// The signals queued for the process or for its first thread.
    #[inline(always)]
    pub fn pending(self) -> u64 {
        self.shared.read::<u64>(loaded!(LAYOUT.signal_pending))
            | self.leader.0.read::<u64>(loaded!(LAYOUT.task_pending))
    }
}
