//! What the tool learns from procfs.

mod account;
mod cgroup;
mod container;
mod examine;
mod hierarchy;
mod program;
mod sample;
mod seed;
mod sockets;
mod survey;

use std::{io::Read, os::unix::fs::MetadataExt as _};

use anyhow::{Result, ensure};
use procfs::{FromRead, process::Process};

pub use self::{
    account::{Account, user_names},
    cgroup::cgroup_target,
    container::{has_yet_to_exec, process_of_container},
    examine::Examiner,
    hierarchy::Hierarchies,
    sample::{Reader, boot_clock, is_running},
    seed::{find_process, seed},
    sockets::unaccepted,
    survey::{
        Member, children_of, parent_of, program, survey, survey_from, survey_some, with_listeners,
    },
};
use crate::{
    model::{Name, Ready, Signal, SignalSet},
    observe::targets::Targets,
};

/// The host's files, also from a container that shares its pid namespace.
pub const ROOT: &str = "/proc/1/root";

/// Refuses a `/proc` whose pids are not the tool's: it would describe the wrong processes.
pub fn check_procfs() -> Result<()> {
    let own =
        Process::myself().is_ok_and(|process| process.pid.cast_unsigned() == std::process::id());
    ensure!(
        own,
        "/proc is not that of this pid namespace.\nMount its own, as `unshare --pid --fork --mount-proc` does."
    );
    Ok(())
}

/// Whether the tool is in a pid namespace below the first.
pub fn is_nested() -> bool {
    has_left("pid", 0xEFFF_FFFC)
}

/// Whether the tool is outside the first namespace of a kind, whose inode the kernel fixes.
fn has_left(kind: &str, first: u64) -> bool {
    std::fs::metadata(format!("/proc/self/ns/{kind}")).is_ok_and(|link| link.ino() != first)
}

/// Hands the heap's free pages back to the kernel, which glibc does not do by itself.
pub fn release_memory() {
    // SAFETY: it touches only free memory.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}

/// Has all threads share one heap, since [`release_memory`] leaves the end of any other.
pub fn share_one_heap() {
    // SAFETY: it changes only where later allocations come from.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1)
    };
}

/// Whether the tool itself ignores SIGHUP.
pub fn ignores_hangup() -> bool {
    let status = Process::myself()
        .ok()
        .and_then(|process| parse::<procfs::process::Status>(&process, "status"));
    status.is_some_and(|status| SignalSet(status.sigign).contains(Signal::HUP))
}

/// This host, as a run for these targets begins.
pub fn describe(targets: &Targets) -> Result<Ready> {
    let system = nix::sys::utsname::uname()?;
    // A pod's own host name is not its node's.
    let host = std::env::var_os("SIGNAL_TRACE_HOST").filter(|name| !name.is_empty());
    Ok(Ready {
        time: jiff::Timestamp::now(),
        host: Name::from_bytes(host.as_deref().unwrap_or(system.nodename()).as_encoded_bytes()),
        boot: procfs::sys::kernel::random::boot_id().unwrap_or_default().trim().into(),
        kernel: Name::from_bytes(system.release().as_encoded_bytes()),
        watching: targets.to_string().as_str().into(),
        unreached: Vec::new(),
        began: None,
        suspended_us: 0,
        unobserved: None,
    })
}

/// The uid and the gid of whoever called sudo, if that is how the tool came to be root.
pub fn sudo_caller() -> (Option<u32>, Option<u32>) {
    let id = |name| {
        std::env::var(name).ok()?.parse().ok().filter(|_| nix::unistd::Uid::effective().is_root())
    };
    (id("SUDO_UID"), id("SUDO_GID"))
}

/// The start of a file in a process's directory.
fn read(process: &Process, file: &str) -> Option<Vec<u8>> {
    start_of(process.open_relative(file).ok()?)
}

/// Mostly in one system call: procfs fills a buffer unless the file has ended.
fn start_of(mut file: impl Read) -> Option<Vec<u8>> {
    const PAGE: usize = 4096;
    const LIMIT: u64 = signal_trace_ebpf::config::COMMAND_LINE_BYTES as u64;
    let mut bytes = vec![0; PAGE];
    let length = file.read(&mut bytes).ok()?;
    bytes.truncate(length);
    if length == PAGE {
        file.take(LIMIT).read_to_end(&mut bytes).ok()?;
    }
    Some(bytes)
}

fn parse<T: FromRead>(process: &Process, file: &str) -> Option<T> {
    parse_lossy(&read(process, file)?)
}

/// Parses a file that can hold a name which is not UTF-8.
fn parse_lossy<T: FromRead>(bytes: &[u8]) -> Option<T> {
    T::from_read(String::from_utf8_lossy(bytes).as_bytes()).ok()
}

/// Whether every thread of a process has exited. A first thread that exits early shows as a zombie too.
fn is_dead(stat: &procfs::process::Stat) -> bool {
    matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1
}

/// The process as one of its live threads shows it. Once its first thread has exited, its own
/// directory has no executable, arguments or descriptors.
fn through_a_live_thread(process: Process, stat: &procfs::process::Stat) -> Process {
    if stat.state != 'Z' {
        return process;
    }
    let mut others = sample::tasks(&process).into_iter().filter(|tid| *tid != process.pid);
    others.find_map(|tid| Process::new(tid).ok()).unwrap_or(process)
}
