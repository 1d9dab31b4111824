//! Reads how a process that nobody has signalled stands toward signals.

use procfs::process::{FDTarget, Process, Status};

use super::{parse, read, sample::Reader, through_a_live_thread};
use crate::model::{self, Examined, Probe, ProcessId, Reading, Sample, SignalSet, Threads};

pub struct Examiner(Reader);

impl Examiner {
    pub fn new() -> Self {
        Self(Reader::new(false))
    }

    /// `None` for a process that has gone.
    pub fn examine(&mut self, pid: u32) -> Option<Examined> {
        let process = Process::new(pid.cast_signed()).ok()?;
        let (stat, status): (_, Status) = (process.stat().ok()?, parse(&process, "status")?);
        let id = ProcessId { pid, start: super::sample::forked_at(&stat) };
        let Reading::Alive(sample) = self.0.read(Probe { process: id, deep: true })? else {
            return None;
        };
        let inner = status.nspid.filter(|pids| pids.len() > 1).and_then(|mut pids| pids.pop());
        Some(Examined {
            awaited: awaited(&through_a_live_thread(process, &stat), &sample),
            sample: *sample,
            process: model::Process {
                id,
                name: stat.comm.as_str().into(),
                ns_pid: inner.map(i32::cast_unsigned),
                uid: status.ruid,
                parent: ProcessId { pid: stat.ppid.cast_unsigned(), start: 0 },
                main: true,
                ..model::Process::default()
            },
        })
    }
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
