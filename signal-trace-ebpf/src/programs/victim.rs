//! What a process had when a signal came to end it. Nobody can ask procfs in time.
//!
//! These are [global functions](crate::verifier).

use signal_trace_ebpf::record::Generated;

use crate::{
    kernel::{Pointer, Probed},
    loaded,
    task::Task,
};

/// The flags of [`Generated`] for the IPv4 and IPv6 sockets among a task's first descriptors.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn network(task: u64) -> u32 {
    /// The walk holds the signal lock with interrupts off, so it cannot be long.
    const DESCRIPTORS: u32 = 1024;
    let files = Probed::new(task).member(loaded!(LAYOUT.task_files));
    let table = files.member(loaded!(LAYOUT.files_table));
    let size: u32 = table.read(loaded!(LAYOUT.table_size));
    let slots = table.member(loaded!(LAYOUT.table_files));
    let mut found = 0;
    for run in 0..DESCRIPTORS / RUN {
        if run * RUN >= size {
            break;
        }
        found |= network_of_run(slots.skip((run * RUN * 8).into()).address());
        if found & Generated::TO_SERVER != 0 {
            return found;
        }
    }
    if size > DESCRIPTORS { found | Generated::MORE_DESCRIPTORS } else { found }
}

/// The size of a table of descriptors is a multiple of this.
const RUN: u32 = 32;

/// The same flags for the run of descriptors that begins at `slots`.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn network_of_run(slots: u64) -> u32 {
    const AF_INET: u16 = 2;
    const AF_INET6: u16 = 10;
    /// The state of a UDP socket that has no peer.
    const TCP_CLOSE: u8 = 7;
    const TCP_LISTEN: u8 = 10;
    let mut found = 0;
    for descriptor in 0..RUN {
        let Some(file) = Probed::new(slots).follow(descriptor * 8) else { continue };
        let socket = file.member(loaded!(LAYOUT.file_private));
        let sock = socket.member(loaded!(LAYOUT.socket_sock));
        // Only a socket points back at its file from there.
        if matches!(sock.read(loaded!(LAYOUT.sock_family)), AF_INET | AF_INET6)
            && socket.read::<u64>(loaded!(LAYOUT.socket_file)) == file.address()
        {
            if matches!(sock.read(loaded!(LAYOUT.sock_state)), TCP_CLOSE | TCP_LISTEN) {
                return Generated::TO_SERVER;
            }
            found = Generated::TO_CLIENT;
        }
    }
    found
}

/// The memory limit, in pages, that a task's cgroup or one above has reached, or 0.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn memory_limit_reached(task: u64) -> u32 {
    /// A charge that fails can be as large as a huge page.
    const SLACK: u64 = 512;
    let memcg = Task(Probed::new(task)).memory_controller();
    let mut counter =
        (memcg.address() != 0).then(|| memcg.skip(loaded!(LAYOUT.memcg_counter).into()));
    for _ in 0..16 {
        let Some(this) = counter else { break };
        let max: u64 = this.read(loaded!(LAYOUT.counter_max));
        if this.read::<u64>(loaded!(LAYOUT.counter_usage)) + SLACK >= max {
            return u32::try_from(max.max(1)).unwrap_or(u32::MAX);
        }
        counter = this.follow(loaded!(LAYOUT.counter_parent));
    }
    0
}
