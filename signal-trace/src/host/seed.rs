//! Marks the targets that were running before the programs were attached.

use std::os::unix::ffi::OsStringExt as _;

use anyhow::{Context as _, Result, ensure};
use foldhash::HashMap;
use procfs::{
    ProcessCGroups,
    process::{Process, Stat, Status},
};
use regex::bytes::RegexSet;
use signal_trace_ebpf::config::Mark;

use super::{is_dead, parse, read};
use crate::{
    model::Name,
    targets::{Targets, leaf_first},
};

/// Once a process is marked the kernel marks its children, so passes settle at once. This only
/// bounds a race with something that forks as fast as it is found.
const MOST_PASSES: usize = 8;
const PF_KTHREAD: u32 = 0x0020_0000;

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
    mut mark: impl FnMut(u32, u32) -> Result<bool>,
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
    matched: Vec<bool>,
}

impl Patterns {
    fn new(patterns: &[String]) -> Result<Self> {
        Ok(Self { set: RegexSet::new(patterns)?, matched: vec![false; patterns.len()] })
    }

    /// Whether any of the texts matches. They are read only if there is a pattern.
    fn check(&mut self, texts: impl FnOnce() -> Vec<Vec<u8>>) -> bool {
        let texts = if self.set.is_empty() { Vec::new() } else { texts() };
        let matches: Vec<_> = texts.iter().flat_map(|text| self.set.matches(text)).collect();
        for index in &matches {
            self.matched[*index] = true;
        }
        !matches.is_empty()
    }

    fn unmatched(&self) -> impl Iterator<Item = usize> {
        (0..self.matched.len()).filter(|index| !self.matched[*index])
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
        let entries = std::fs::read_dir("/proc").context("cannot list /proc")?;
        let pids =
            entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<u32>().ok());
        let mut new = Vec::new();
        for pid in pids.filter(|pid| *pid != std::process::id()) {
            if !self.found.contains_key(&pid)
                && let Some(found) = self.inspect(pid)
            {
                self.found.insert(pid, found);
                new.push(pid);
            }
        }
        Ok(new)
    }

    fn inspect(&mut self, pid: u32) -> Option<Found> {
        let process = Process::new(pid.cast_signed()).ok()?;
        let stat =
            process.stat().ok().filter(|stat| !is_dead(stat) && stat.flags & PF_KTHREAD == 0)?;
        let named = self.names.check(|| {
            let exe = process.exe().ok().map(|path| path.into_os_string().into_vec());
            let texts = [Some(stat.comm.into_bytes()), exe, read(&process, "cmdline")];
            texts.into_iter().flatten().map(|text| [text, vec![0]].concat()).collect()
        });
        let in_cgroup = self.cgroups.check(|| {
            let cgroups = parse::<ProcessCGroups>(&process, "cgroup").into_iter().flatten();
            cgroups.map(|cgroup| leaf_first(&cgroup.pathname)).collect()
        });
        Some(Found { parent: stat.ppid.cast_unsigned(), named, in_cgroup })
    }

    /// The flags of its mark, if it or an ancestor is a target.
    fn flags(&self, pid: u32) -> Option<u32> {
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
