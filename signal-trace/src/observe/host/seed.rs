//! Marks the targets that were running before the programs were attached.

use std::{
    fs::{self, File},
    os::unix::ffi::OsStringExt as _,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use anyhow::{Context as _, Result, ensure};
use foldhash::HashMap;
use procfs::{
    ProcessCGroups,
    process::{Process, Stat, Status},
};
use rayon::prelude::*;
use regex::bytes::RegexSet;
use signal_trace_ebpf::config::Mark;

use super::{is_dead, parse, parse_lossy, start_of, through_a_live_thread};
use crate::{
    model::Name,
    observe::targets::{Targets, leaf_first},
};

/// Once a process is marked the kernel marks its children, so passes settle at once. This only
/// bounds a race with something that forks as fast as it is found.
const MOST_PASSES: usize = 8;
/// Reading procfs is most of start-up on a crowded host, so a thread is added for each so many.
const PROCESSES_PER_THREAD: usize = 256;
pub(super) const PF_KTHREAD: u32 = 0x0020_0000;

/// The process that `pid` names, itself or as one of its threads.
pub fn find_process(pid: u32) -> Result<u32> {
    let missing = || format!("there is no process with pid {pid}");
    let process = Process::new(pid.cast_signed()).ok().with_context(missing)?;
    let (stat, status): (Stat, Status) =
        process.stat().ok().zip(parse(&process, "status")).with_context(missing)?;
    ensure!(!is_dead(&stat), "pid {pid} has already exited");
    ensure!(status.tgid.cast_unsigned() != std::process::id(), "pid {pid} is signal-trace itself");
    Ok(status.tgid.cast_unsigned())
}

/// Gives `mark` each process with the flags of its [`Mark`], to say whether that is news. Returns the
/// targets that match nothing yet, in words.
pub fn seed(
    targets: &Targets,
    mut mark: impl FnMut(u32, u64) -> Result<bool>,
) -> Result<Vec<Name>> {
    if targets.pids.is_empty() && targets.names.is_empty() && targets.cgroups.is_empty() {
        return Ok(Vec::new());
    }
    let mut census = Census {
        targets,
        names: Patterns::new(&targets.name_patterns())?,
        cgroups: Patterns::new(&targets.cgroup_patterns())?,
        found: HashMap::default(),
    };
    for _ in 0..MOST_PASSES {
        let mut changed = false;
        for pid in census.scan()? {
            if let Some(flags) = census.flags(pid) {
                changed |= mark(pid, flags)?;
            }
        }
        if !changed {
            break;
        }
    }
    let names = census.names.unmatched().map(|index| format!("name {}", targets.names[index]));
    let cgroups = census.cgroups.unmatched().map(|index| targets.cgroups[index].label.clone());
    Ok(names.chain(cgroups).map(|target| target.as_str().into()).collect())
}

struct Patterns {
    set: RegexSet,
    matched: Vec<AtomicBool>,
}

impl Patterns {
    fn new(patterns: &[String]) -> Result<Self> {
        let matched = patterns.iter().map(|_| AtomicBool::new(false)).collect();
        Ok(Self { set: RegexSet::new(patterns)?, matched })
    }

    /// Whether any of the texts matches. They are read only if there is a pattern.
    fn check(&self, texts: impl FnOnce() -> Vec<Vec<u8>>) -> bool {
        let texts = if self.set.is_empty() { Vec::new() } else { texts() };
        let matches: Vec<_> = texts.iter().flat_map(|text| self.set.matches(text)).collect();
        for index in &matches {
            self.matched[*index].store(true, Relaxed);
        }
        !matches.is_empty()
    }

    fn unmatched(&self) -> impl Iterator<Item = usize> {
        (0..self.matched.len()).filter(|index| !self.matched[*index].load(Relaxed))
    }
}

struct Found {
    parent: u32,
    named: bool,
    in_cgroup: bool,
}

struct Census<'a> {
    targets: &'a Targets,
    names: Patterns,
    cgroups: Patterns,
    found: HashMap<u32, Found>,
}

impl Census<'_> {
    /// Reads the processes that are new since the last scan, and returns their pids.
    fn scan(&mut self) -> Result<Vec<u32>> {
        let entries = fs::read_dir("/proc").context("cannot list /proc")?;
        let pids =
            entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<u32>().ok());
        let is_new = |pid: &u32| *pid != std::process::id() && !self.found.contains_key(pid);
        let pids: Vec<_> = pids.filter(is_new).collect();
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        // The global pool would keep its threads for the whole run.
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(cores.min(1 + pids.len() / PROCESSES_PER_THREAD))
            .build()?;
        let inspect = |pid| Some((pid, self.inspect(pid)?));
        let found: Vec<_> = pool.install(|| pids.into_par_iter().filter_map(inspect).collect());
        let new = found.iter().map(|(pid, _)| *pid).collect();
        self.found.extend(found);
        Ok(new)
    }

    fn inspect(&self, pid: u32) -> Option<Found> {
        // By path, which saves opening and closing its directory.
        let read = |pid: i32, file| start_of(File::open(format!("/proc/{pid}/{file}")).ok()?);
        let stat: Stat = parse_lossy(&read(pid.cast_signed(), "stat")?)?;
        if is_dead(&stat) || stat.flags & PF_KTHREAD != 0 {
            return None;
        }
        let pid = match stat.state {
            'Z' => through_a_live_thread(Process::new(stat.pid).ok()?, &stat).pid,
            _ => stat.pid,
        };
        let named = self.names.check(|| {
            let exe = fs::read_link(format!("/proc/{pid}/exe")).ok();
            let exe = exe.map(|path| path.into_os_string().into_vec());
            let texts = [Some(stat.comm.into_bytes()), exe, read(pid, "cmdline")];
            texts.into_iter().flatten().map(|text| [text, vec![0]].concat()).collect()
        });
        let in_cgroup = self.cgroups.check(|| {
            let cgroups = read(pid, "cgroup").and_then(|text| parse_lossy::<ProcessCGroups>(&text));
            cgroups.into_iter().flatten().map(|cgroup| leaf_first(&cgroup.pathname)).collect()
        });
        Some(Found { parent: stat.ppid.cast_unsigned(), named, in_cgroup })
    }

    /// The flags of its mark, if it or an ancestor is a target.
    fn flags(&self, pid: u32) -> Option<u64> {
        let step = |pid: u32| Some((pid, self.found.get(&pid)?));
        // A pid that is reused during a scan could close a loop.
        let line = || {
            std::iter::successors(step(pid), |(_, found)| step(found.parent)).take(self.found.len())
        };
        let is_given = |pid| self.targets.pids.contains(&pid);
        let topmost_named = line().filter(|(_, found)| found.named).last().map(|(pid, _)| pid);
        let main = if is_given(pid) || topmost_named == Some(pid) { Mark::MAIN } else { 0 };
        let named = if topmost_named.is_some() { Mark::NAMED } else { 0 };
        line()
            .any(|(pid, found)| is_given(pid) || found.named || found.in_cgroup)
            .then_some(main | named)
    }
}
