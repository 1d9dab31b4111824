//! Finds the process that an engine says is a container's.

use procfs::process::{Process, StatFlags};

use super::sample::{forked_at, is_running};
use crate::model::ProcessId;

/// The process with `pid`, if it is in the container with this `id`. An engine's pids need not be the tool's.
pub fn process_of_container(pid: u32, id: &str) -> Option<ProcessId> {
    let process = Process::new(pid.cast_signed()).ok()?;
    let start = forked_at(&process.stat().ok()?);
    let mut cgroups = process.cgroups().into_iter().flatten();
    // One with no cgroup of its own still has its host name and the like from a folder named after it.
    let mounts = || process.mountinfo().into_iter().flatten();
    (cgroups.any(|it| it.pathname.contains(id)) || mounts().any(|it| it.root.contains(id)))
        .then_some(ProcessId { pid, start })
}

/// Whether it is still the runtime's fork, and not yet the entry point.
pub fn has_yet_to_exec(process: ProcessId) -> bool {
    let stat = Process::new(process.pid.cast_signed()).and_then(|it| it.stat());
    is_running(process) && stat.is_ok_and(|it| it.flags & StatFlags::PF_FORKNOEXEC.bits() != 0)
}
