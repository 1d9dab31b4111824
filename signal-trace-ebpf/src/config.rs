//! What the loader tells the programs, and the map entries that it reads or writes.

/// The size of the ring that carries records, in bytes.
pub const RING_BYTES: u32 = 4 << 20;

/// How much of a path or a command line is matched against a target at a time.
pub const TEXT_BYTES: usize = 512;

/// How much of a command line is searched for a script.
pub const COMMAND_LINE_BYTES: usize = 256 << 10;

/// The slots of a table that is indexed by pid.
pub const SLOTS: u32 = 1 << 16;

/// The slot that `pid` shares with few others.
#[must_use]
pub const fn slot(pid: u32) -> u32 {
    pid % SLOTS
}

/// The bit that stands for signal `number` in a set, as in the kernel's `sigset_t`.
#[must_use]
pub const fn signal_bit(number: u32) -> u64 {
    1 << (number.wrapping_sub(1) & 63)
}

shared! {
    /// Fixed at load, so the verifier removes the branches that a run does not need.
    pub struct Config {
        /// The signals worth a record.
        pub recorded: u64,
        /// The signals that can ask for a stop or a reload.
        pub requests: u64,
        /// The tool's own pid, in its own namespace.
        pub own_pid: u32,
        /// Non-zero when every process is watched, marked or not.
        pub whole_host: u32,
        /// Non-zero when the tool is in a pid namespace below the first.
        pub nested: u32,
        /// Non-zero when faults that a handler takes are recorded too.
        pub handled_faults: u32,
        /// Non-zero when there are container targets, which are watched through [`CgroupSettings`].
        pub by_container: u16,
        /// Non-zero when the memory controller is in a hierarchy of version 1.
        pub legacy_memory: u16,
        /// The start state of the automaton for process names.
        pub names: u16,
        /// The start state of the automaton for cgroup paths.
        pub cgroups: u16,
    }

    /// What only the kernel can tell of the tool's pid namespace and time namespace.
    pub struct ToolNamespaces {
        /// The address of the pid namespace.
        pub namespace: u64,
        /// The depth of that namespace.
        pub level: u64,
        /// The kernel's clock, which a time namespace does not shift.
        pub clock: u64,
    }

    /// What the supervisors have said about a cgroup.
    pub struct CgroupSettings {
        /// The stop signals of the cgroup's service, besides the usual requests.
        pub declared: u64,
        /// Non-zero when the cgroup is a target, or may yet prove to be one.
        pub watched: u16,
        /// Non-zero when its service has an `ExecStop` or a preStop hook.
        pub has_stop_command: u16,
        /// The pid of the main process that such a command may stop with no signal, or 0.
        pub main: u32,
    }

    /// The last request that a process was sent, watched or not.
    pub struct LastRequest {
        /// Tells the process from an earlier owner of its pid.
        pub started: u64,
        /// When the request was sent.
        pub asked: crate::record::Asked,
        /// The sender's pid, or 0.
        pub sender: u32,
        /// Non-zero for a SIGHUP that means a closed terminal.
        pub hangup: u32,
    }

    /// Holds one mark, and counts the others whose pids share its [`slot`].
    pub struct MarkSlot {
        /// The pid that `mark` belongs to, or 0 if the slot is free.
        pub pid: u32,
        /// The sum of [`Self::CLAIM`] for each who holds the slot or is trying to, and of 1 for each
        /// mark that is kept in a hash table instead.
        pub users: u32,
        /// The mark of `pid`.
        pub mark: Mark,
    }

    /// What the programs remember about a live process.
    pub struct Mark {
        /// The signals whose deliveries are recorded, because their sending was.
        pub deliveries: u64,
        /// When the current burst of requests began.
        pub burst_began: u64,
        /// The requests in that burst.
        pub burst: u64,
        /// Any of the constants of this type. Each has a byte to itself, so that a plain store
        /// changes one flag and cannot undo another CPU's change to the next.
        pub flags: u64,
    }
}

impl MarkSlot {
    /// What a claim to the slot adds to `users`. Far fewer pids than this share a slot.
    pub const CLAIM: u32 = 1 << 16;
}

impl Mark {
    /// The process is a main one.
    pub const MAIN: u64 = 1;
    /// The process, or an ancestor, matched a name.
    pub const NAMED: u64 = 1 << 8;
    /// The process's exit is recorded.
    pub const FOLLOWED: u64 = 1 << 16;
    /// The process was asked or killed, so what it runs and the children it leaves behind are recorded.
    pub const ASKED: u64 = 1 << 24;
    /// What the process runs has been recorded.
    pub const PROGRAM_RECORDED: u64 = 1 << 32;
    /// The process is watched only through its container's [`CgroupSettings`], which can be taken back.
    pub const VIA_CONTAINER: u64 = 1 << 40;
}

const _: () = {
    let all = Mark::MAIN
        | Mark::NAMED
        | Mark::FOLLOWED
        | Mark::ASKED
        | Mark::PROGRAM_RECORDED
        | Mark::VIA_CONTAINER;
    assert!(all == u64::from_le_bytes([1, 1, 1, 1, 1, 1, 0, 0]), "each flag needs its own byte");
};

/// What the `watch` program returns.
pub mod watched {
    /// The process already had the mark.
    pub const ALREADY: u32 = 0;
    /// The mark is new, or has changed.
    pub const NEWLY: u32 = 1;
    /// There is no room for the mark.
    pub const NO_ROOM: u32 = 2;
}

/// A cgroup is known by its inode. This is added in the memory hierarchy of version 1, which numbers its own.
pub const LEGACY: u64 = 1 << 63;

/// A state of a matching automaton: the next state for each byte.
pub type State = [u16; 256];

/// The state from which nothing matches.
pub const REJECT: u16 = 0;

/// The state that a match ends in.
pub const ACCEPT: u16 = 1;

/// What the loss of a record costs. A priority is also the index of its counter.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Priority {
    /// No verdict depends on the record.
    Ordinary,
    /// A verdict may depend on the record.
    Critical,
}
