//! The records in the ring. Each begins with a [`Header`].
//!
//! Pids are those of the tool's namespace, and 0 for a process outside it. Times are nanoseconds of
//! the kernel's monotonic clock.

/// A process name as the kernel keeps it: up to 15 bytes, then NUL.
pub type Comm = [u64; 2];

shared! {
    /// What every record begins with.
    pub struct Header {
        /// When the event happened.
        pub at: u64,
        /// The `KIND` of the record's type.
        pub kind: u16,
        /// The signal, where the record is about one.
        pub signal: u8,
        /// What became of the signal: one of [`fate`].
        pub fate: u8,
        /// Flags, defined by each type.
        pub flags: u32,
    }

    /// A process: a pid is reused, a pid with its start time is not.
    pub struct Id {
        /// When the process was forked, by the boot clock that procfs shows.
        pub start: u64,
        /// The process's pid.
        pub pid: u64,
    }

    /// The process that a signal was sent to.
    pub struct Receiver {
        /// The receiving process.
        pub id: Id,
        /// The receiver's parent.
        pub parent: Id,
        /// The receiver's name.
        pub comm: Comm,
        /// The receiver's unified cgroup, and its version 1 memory cgroup or 0.
        pub cgroups: [u64; 2],
        /// The receiver's pid in its own namespace, or 0 if that is the tool's.
        pub ns_pid: u32,
        /// The receiver's real user.
        pub uid: u32,
        /// The receiver's session, by global id.
        pub session: u32,
        /// The global id of the thread addressed.
        pub tid: u32,
    }

    /// The process that sent a signal. It is often gone before anyone could read procfs.
    pub struct Sender {
        /// The sending process.
        pub id: Id,
        /// The sender's name.
        pub comm: Comm,
        /// If the sender is a go-between or has only just started, the name of its nearest ancestor
        /// that is no go-between. Otherwise the name is empty.
        pub run_by: Comm,
        /// If the sender has only just started, its ancestors up to the first that has not.
        pub behind: [u32; 4],
        /// The pid of the sender's parent.
        pub parent: u32,
        /// The sender's real user.
        pub uid: u32,
        /// The last request that the sender was sent itself.
        pub asked: Asked,
    }

    /// When a process was sent a request.
    pub struct Asked {
        /// When the request was sent, or 0 if none was.
        pub at: u64,
        /// When the first in its chain of relays was sent.
        pub origin: u64,
    }

    /// A signal was sent. Signal 0 stands for a command that systemd began in the receiver's unit.
    pub struct Generated {
        /// The signal and its fate so far.
        pub header: Header,
        /// The signal's receiver.
        pub to: Receiver,
        /// The signal's sender, if `FROM_PROCESS` is set.
        pub from: Sender,
        /// The signal's `si_code`.
        pub code: i32,
        /// For the kernel's SIGKILL: the memory limit, in pages, that the receiver's cgroup had reached.
        pub limit_reached: u32,
    }

    /// A queued signal reached its action.
    pub struct Delivered {
        /// The signal and its fate.
        pub header: Header,
        /// The signal's receiver.
        pub to: Id,
    }

    /// The last thread of a process exited.
    pub struct Exited {
        /// `flags` is the wait status.
        pub header: Header,
        /// The process that exited.
        pub id: Id,
        /// The signals that the process never took.
        pub pending: u64,
        /// Non-zero if it was asked or killed, and may have sockets that it has yet to close.
        pub has_sockets: u64,
    }

    /// An exiting process left a live child in its session.
    pub struct Orphaned {
        /// The time of the parent's exit.
        pub header: Header,
        /// The process that is exiting.
        pub parent: Id,
        /// The child.
        pub child: Id,
        /// The child's name.
        pub comm: Comm,
    }

    /// What a process runs, read as a burst of requests or its death reaches it. The start of its
    /// arguments follows, each ending in a NUL.
    pub struct Running {
        /// `flags` is the length of all the arguments, which may be more than the record holds.
        pub header: Header,
        /// The process that is described.
        pub id: Id,
        /// The file name of the process's executable, up to a NUL.
        pub exe: [u64; 8],
    }

    /// Where a process belongs. It comes just before its first signal, and any that may begin a stop.
    pub struct Placed {
        /// `flags` is the length of the paths, which may be more than `cgroups` holds, and `TOO_DEEP`.
        pub header: Header,
        /// The process that is described.
        pub id: Id,
        /// The process's ancestors, from its parent up, until a pid of 0.
        pub ancestors: [Ancestor; 16],
        /// The process's unified cgroup, then its version 1 memory cgroup if it has one. Each is a
        /// run of NUL-terminated names from the leaf up to the root's, which is empty.
        pub cgroups: [u64; 32],
    }

    /// A process's working folder, after the [`Placed`] of a signal that may begin a stop. Its names
    /// follow, from the leaf up to the one below the process's root, each ending in a NUL.
    pub struct Folder {
        /// `flags` is the length of the names.
        pub header: Header,
        /// The process that is described.
        pub id: Id,
    }

    /// Stands in for a [`Placed`] while the ring is crowded. It is all that a verdict needs of one.
    pub struct Parented {
        /// `flags` is unused.
        pub header: Header,
        /// The process that is described.
        pub id: Id,
        /// The process's parent, or a pid of 0.
        pub parent: Ancestor,
    }

    /// A parent, or one further up.
    pub struct Ancestor {
        /// The ancestor's pid.
        pub pid: u64,
        /// The ancestor's name.
        pub comm: Comm,
    }

    /// A cgroup was made or removed.
    pub struct Cgroup {
        /// `flags` is non-zero for a removal.
        pub header: Header,
        /// The cgroup's id.
        pub id: u64,
        /// The id of the cgroup above.
        pub parent: u64,
        /// The cgroup's name, up to a NUL.
        pub name: [u64; 32],
    }

    /// In a service that has a stop command, a process whose parent is outside began or ended.
    pub struct Visit {
        /// `flags` is non-zero for its end.
        pub header: Header,
        /// The process.
        pub id: Id,
        /// When the process was forked.
        pub started: u64,
        /// Its cgroups, as for a [`Receiver`].
        pub cgroups: [u64; 2],
    }

    /// The OOM killer chose a thread.
    pub struct Victim {
        /// `flags` is the thread's global id.
        pub header: Header,
    }
}

impl Generated {
    /// The header's `kind`.
    pub const KIND: u16 = 1;
    /// A process sent the signal.
    pub const FROM_PROCESS: u32 = 1;
    /// The kernel sent the signal on behalf of a process that was exiting.
    pub const FROM_EXIT: u32 = 1 << 1;
    /// The signal was addressed to one thread.
    pub const TO_THREAD: u32 = 1 << 2;
    /// The receiver is a main process.
    pub const TO_MAIN: u32 = 1 << 3;
    /// The receiver runs the program image of the parent that forked it.
    pub const TO_FORK: u32 = 1 << 4;
    /// A SIGHUP that means a closed terminal, first-hand or relayed.
    pub const HANGUP: u32 = 1 << 5;
    /// A SIGKILL or a SIGHUP whose receiver holds a network connection. Nobody can ask procfs in time.
    pub const TO_CLIENT: u32 = 1 << 6;
    /// A SIGKILL or a SIGHUP whose receiver holds a socket that listens.
    pub const TO_SERVER: u32 = 1 << 7;
    /// A fatal signal whose receiver has no handler for SIGINT either.
    pub const TO_BARE: u32 = 1 << 8;
    /// The receiver is watched only through its container.
    pub const VIA_CONTAINER: u32 = 1 << 9;
    /// The receiver has more descriptors than were searched, and none of the first listens.
    pub const MORE_DESCRIPTORS: u32 = 1 << 10;
}

impl Delivered {
    /// The header's `kind`.
    pub const KIND: u16 = 2;
    /// Running the handler restores the default action.
    pub const ONE_SHOT: u32 = 1;
}

impl Exited {
    /// The header's `kind`.
    pub const KIND: u16 = 3;
}

impl Orphaned {
    /// The header's `kind`.
    pub const KIND: u16 = 4;
}

impl Running {
    /// The header's `kind`.
    pub const KIND: u16 = 6;
}

impl Placed {
    /// The header's `kind`.
    pub const KIND: u16 = 7;
    /// The last path has more levels than are recorded.
    pub const TOO_DEEP: u32 = 1 << 16;
}

impl Folder {
    /// The header's `kind`.
    pub const KIND: u16 = 12;
}

impl Parented {
    /// The header's `kind`.
    pub const KIND: u16 = 9;
}

impl Cgroup {
    /// The header's `kind`.
    pub const KIND: u16 = 8;
}

impl Visit {
    /// The header's `kind`.
    pub const KIND: u16 = 11;
}

impl Victim {
    /// The header's `kind`.
    pub const KIND: u16 = 5;
}

/// What became of a signal.
pub mod fate {
    /// The signal was queued; a [`Delivered`](super::Delivered) may follow.
    pub const QUEUED: u8 = 0;
    /// A handler runs.
    pub const HANDLED: u8 = 1;
    /// The default action is taken.
    pub const DEFAULT: u8 = 2;
    /// The signal was discarded.
    pub const IGNORED: u8 = 3;
    /// The signal was discarded, because the receiver is PID 1 and has no handler.
    pub const SHIELDED: u8 = 4;
    /// The same signal was already queued.
    pub const MERGED: u8 = 5;
    /// The receiver was already exiting.
    pub const TOO_LATE: u8 = 6;
    /// The real-time queue was full.
    pub const OVERFLOW: u8 = 7;
}
