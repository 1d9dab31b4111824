//! Reads how a process that nobody has signalled stands toward signals.

use std::{os::unix::ffi::OsStrExt as _, path::Path, sync::Arc};

use anyhow::{Context as _, Result};
use procfs::{
    ProcessCGroups,
    process::{FDTarget, Process, Stat, Status},
};

use super::{
    is_dead, parse, read,
    sample::{Reader, forked_at},
    seed::PF_KTHREAD,
    through_a_live_thread,
};
use crate::model::{
    self, Examined, Lineage, Name, Probe, ProcessId, Program, Reading, Sample, SignalSet, Threads,
};

pub struct Examiner(Reader);

impl Examiner {
    pub fn new() -> Self {
        Self(Reader::new(false))
    }

    /// `None` for a process that has gone.
    pub fn examine(&mut self, pid: u32) -> Option<Examined> {
        let process = Process::new(pid.cast_signed()).ok()?;
        let (stat, status): (_, Status) = (process.stat().ok()?, parse(&process, "status")?);
        let id = ProcessId { pid, start: forked_at(&stat) };
        let Reading::Alive(sample) = self.0.read(Probe { process: id, deep: true })? else {
            return None;
        };
        Some(Examined {
            process: describe(&process, &stat, status),
            awaited: awaited(&through_a_live_thread(process, &stat), &sample),
            sample: *sample,
        })
    }

    /// Every process but the kernel's threads, with what it runs.
    pub fn everyone(&mut self) -> Result<impl Iterator<Item = (model::Process, Program)>> {
        let all = procfs::process::all_processes().context("cannot list /proc")?;
        Ok(all.flatten().filter_map(|process| {
            let stat =
                process.stat().ok().filter(|it| !is_dead(it) && it.flags & PF_KTHREAD == 0)?;
            let described = describe(&process, &stat, parse(&process, "status")?);
            Some((described, self.0.programs.of(&process, &stat.comm)))
        }))
    }
}

/// As a main process.
fn describe(process: &Process, stat: &Stat, status: Status) -> model::Process {
    let inner = status.nspid.filter(|pids| pids.len() > 1).and_then(|mut pids| pids.pop());
    let cgroups = parse::<ProcessCGroups>(process, "cgroup").into_iter().flatten();
    let cgroups =
        cgroups.filter(|it| it.hierarchy == 0 || it.controllers.iter().any(|it| it == "memory"));
    let mut cgroups: Vec<_> = cgroups.filter(|it| it.pathname != "/").collect();
    cgroups.sort_by_key(|it| it.hierarchy);
    let cgroups = cgroups.iter().map(|it| it.pathname.as_str().into()).collect();
    model::Process {
        id: ProcessId { pid: stat.pid.cast_unsigned(), start: forked_at(stat) },
        name: stat.comm.as_str().into(),
        ns_pid: inner.map(i32::cast_unsigned),
        uid: status.ruid,
        parent: ProcessId { pid: stat.ppid.cast_unsigned(), start: 0 },
        main: true,
        lineage: Some(Arc::new(Lineage { cgroups, cwd: cwd(process), ..Lineage::default() })),
        ..model::Process::default()
    }
}

/// As the process itself would give it.
fn cwd(process: &Process) -> Option<Name> {
    let (cwd, root) = (process.cwd().ok()?, process.root().ok()?);
    let path = Path::new("/").join(cwd.strip_prefix(root).unwrap_or(&cwd));
    let path = path.as_os_str().as_bytes();
    Some(Name::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)))
}

fn awaited(process: &Process, sample: &Sample) -> Option<SignalSet> {
    // Reading its executable's path takes the same right as reading where its threads wait.
    process.exe().ok()?;
    // During `sigwait` the signals show as unblocked and uncaught, and procfs does not say which they are.
    if sample.threads.iter().any(Threads::is_in_sigwait) {
        return Some(SignalSet::ALL);
    }
    let is_signalfd =
        |it: &FDTarget| matches!(it, FDTarget::AnonInode(name) if name == "[signalfd]");
    let masks =
        process.fd().ok()?.flatten().filter(|fd| is_signalfd(&fd.target)).filter_map(|fd| {
            let info = String::from_utf8(read(process, &format!("fdinfo/{}", fd.fd))?).ok()?;
            let mask = info.lines().find_map(|line| line.strip_prefix("sigmask:"))?;
            u64::from_str_radix(mask.trim(), 16).ok()
        });
    Some(SignalSet(masks.fold(0, |all, mask| all | mask) & sample.blocked.0))
}
