//! Narrows a replay to a time, a boot and some targets.

use std::{fmt, str::FromStr, sync::Arc};

use anyhow::{Result, ensure};
use foldhash::HashSet;
use globset::GlobMatcher;
use jiff::Timestamp;
use regex::bytes::RegexSet;

use super::{clocks::Boots, recordings::Recording};
use crate::{
    model::{
        Name, Narrowing, Observation, Process, ProcessId, Program, Reading, Service, Subject,
        Update, Verdict,
    },
    observe::{
        host,
        targets::{self, Containers, Targets},
    },
    show::words,
};

#[derive(Clone, Default)]
pub struct Scope {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub boot: Option<Boot>,
    pub targets: Targets,
    /// Leaves out the signals, but for those within stops.
    pub verdicts_only: bool,
}

impl Scope {
    pub fn overlaps(&self, from: Timestamp, to: Timestamp) -> bool {
        self.window().overlaps(from, to)
    }

    fn window(&self) -> Narrowing {
        Narrowing { since: self.since, until: self.until, selections: Vec::new() }
    }

    pub fn narrowing(&self) -> Narrowing {
        let targets = (!self.targets.is_whole_host()).then(|| self.targets.to_string());
        let boot = self.boot.as_ref().map(|boot| format!("boot {boot}"));
        let selections = targets.into_iter().chain(boot).map(|it| it.as_str().into()).collect();
        Narrowing { selections, ..self.window() }
    }

    /// A stop is in if any of it is. Each run's own summary is replaced by one of them all.
    pub(super) fn includes(&self, update: &Update) -> bool {
        let time = match update {
            Update::Ready { .. } | Update::Withdrawn(_) => return true,
            Update::Summary(_) => return false,
            Update::Progress(verdict) | Update::Stop(verdict) => {
                return self.overlaps(verdict.time, verdict.ended());
            }
            Update::Signal(line) => line.time,
            Update::Finding(alert) => alert.time,
            Update::Lost { time, .. }
            | Update::Unreached { time, .. }
            | Update::Reached { time, .. } => *time,
        };
        self.overlaps(time, time)
    }
}

/// A boot, as `journalctl` counts them.
#[derive(Clone, Debug, PartialEq)]
pub enum Boot {
    /// 0 is each host's last, -1 the one before it, and 1 its first.
    Offset(isize),
    /// The start of a boot id.
    Id(String),
}

impl FromStr for Boot {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let id = text.trim().to_lowercase().replace('-', "");
        if id.len() >= 8 && id.chars().all(|c| c.is_ascii_hexdigit()) {
            return Ok(Self::Id(id));
        }
        text.trim().parse().map(Self::Offset).map_err(|_| "not a boot; give 0 for the last, -1 for the one before, or 8 or more digits of a boot id")
    }
}

impl fmt::Display for Boot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Offset(offset) => offset.fmt(f),
            Self::Id(id) => id.fmt(f),
        }
    }
}

impl Boot {
    pub(super) fn select(
        &self,
        recordings: &mut Vec<Recording>,
        boots: &Boots,
        notices: &mut Vec<String>,
    ) -> Result<()> {
        let here = host::describe(&Targets::default())?;
        if matches!(self, Self::Offset(..=0))
            && boots.get(&here.host).is_some_and(|it| !it.contains(&here.boot))
        {
            notices.push(format!(
                "The running boot of {} is not in the capture, so --boot counts from the last that is.",
                here.host
            ));
        }
        recordings.retain(|recording| {
            let (boot, boots) = (&recording.header().boot, &boots[&recording.header().host]);
            match *self {
                Self::Id(ref id) => boot.raw().replace('-', "").starts_with(id),
                Self::Offset(offset @ 1..) => boots.get(offset.unsigned_abs() - 1) == Some(boot),
                Self::Offset(offset) => boots.iter().rev().nth(offset.unsigned_abs()) == Some(boot),
            }
        });
        let most = boots.values().map(Vec::len).max().unwrap_or(0);
        ensure!(
            !recordings.is_empty(),
            "there is no boot {self} in the capture, which has {}",
            words::count(most, "boot")
        );
        Ok(())
    }
}

/// The processes of one run that the targets select, as far as its events tell.
pub(super) struct Selection {
    everything: bool,
    pids: Vec<u32>,
    names: Vec<GlobMatcher>,
    cgroups: RegexSet,
    containers: Containers,
    selected: HashSet<ProcessId>,
    /// The pids in `selected`. A process knows its further ancestors by pid alone.
    selected_pids: HashSet<u32>,
    /// The stops that were left out with nothing to tell where their processes belonged.
    unplaced: u64,
    /// The bad stops that were kept because they may be a target's.
    kept_in_doubt: u64,
}

impl Selection {
    pub fn new(targets: &Targets) -> Self {
        Self {
            everything: targets.is_whole_host(),
            pids: targets.pids.clone(),
            names: targets.names.iter().map(globset::Glob::compile_matcher).collect(),
            cgroups: RegexSet::new(targets.cgroup_patterns()).unwrap_or_else(|_| RegexSet::empty()),
            containers: targets.containers.clone(),
            selected: HashSet::default(),
            selected_pids: HashSet::default(),
            unplaced: 0,
            kept_in_doubt: 0,
        }
    }

    pub fn learn(&mut self, what: &Observation) {
        let id = match what {
            _ if self.everything => return,
            Observation::Sent(sent) if self.selects(&sent.to) => sent.to.id,
            Observation::Supervised { process, service } if self.selects_service(service) => {
                *process
            }
            Observation::Runs { process, program } if self.runs_a_name(program) => *process,
            Observation::Sampled { process, reading: Reading::Alive(sample), .. }
                if sample.program.as_ref().is_some_and(|program| self.runs_a_name(program)) =>
            {
                *process
            }
            Observation::Exited { process, .. } => {
                self.selected_pids.remove(&process.pid);
                return;
            }
            _ => return,
        };
        self.selected.insert(id);
        self.selected_pids.insert(id.pid);
    }

    fn is_named(&self, name: &Name) -> bool {
        self.names.iter().any(|glob| crate::model::is_named(glob, name))
    }

    fn runs_a_name(&self, program: &Program) -> bool {
        [&program.name].into_iter().chain(&program.script).any(|name| self.is_named(name))
    }

    fn selects_service(&self, Service { names, .. }: &Service) -> bool {
        let is_target = |unit: &Name| self.cgroups.is_match(&targets::leaf_first(unit.raw()));
        self.containers.select(names) || names.unit.as_ref().is_some_and(is_target)
    }

    fn selects(&self, process: &Process) -> bool {
        let is_target = |pid| self.pids.contains(&pid) || self.selected_pids.contains(&pid);
        let by_lineage = process.lineage.as_ref().is_some_and(|lineage| {
            lineage
                .ancestors
                .iter()
                .any(|ancestor| is_target(ancestor.pid) || self.is_named(&ancestor.name))
                || lineage
                    .cgroups
                    .iter()
                    .map(Name::raw)
                    .chain(["/"])
                    .any(|path| self.cgroups.is_match(&targets::leaf_first(path)))
        });
        by_lineage
            || process.service.as_ref().is_some_and(|service| self.selects_service(service))
            || self.pids.contains(&process.id.pid)
            || is_target(process.parent.pid)
            || self.is_named(&process.name)
    }

    /// Whether the capture lacks something by which a target might have selected a process.
    fn may_select(&self, process: &Subject) -> bool {
        let by_ancestors = !self.pids.is_empty() || !self.names.is_empty();
        let names = &process.within;
        let is_nameless = names.container_id.is_some() && names.container.is_none();
        let is_cut = process.lineage.as_ref().is_some_and(|it| {
            (it.more_ancestors && by_ancestors) || (it.more_cgroups && !self.cgroups.is_empty())
        });
        is_cut
            || (process.script_unknown && !self.names.is_empty())
            || (is_nameless && !self.containers.is_empty())
    }

    /// Whether an update is kept.
    pub fn admits(&mut self, update: &mut Update) -> bool {
        let id = match update {
            _ if self.everything => return true,
            Update::Signal(line) => line.to.id,
            Update::Finding(alert) => alert.process.id,
            Update::Progress(verdict) | Update::Stop(verdict) => verdict.process.id,
            _ => return true,
        };
        self.selected.contains(&id)
            || if let Update::Stop(verdict) = update {
                self.admits_in_doubt(verdict)
            } else {
                false
            }
    }

    /// Of the stops that may be a target's, a bad one is kept as uncertain, and the rest are counted.
    fn admits_in_doubt(&mut self, verdict: &mut Arc<Verdict>) -> bool {
        let may_be_selected = self.may_select(&verdict.process);
        let is_kept = may_be_selected && verdict.is_bad();
        if is_kept {
            Arc::make_mut(verdict).uncertain = true;
            self.kept_in_doubt += 1;
        } else if may_be_selected || verdict.process.lineage.is_none() {
            self.unplaced += 1;
        }
        is_kept
    }

    pub fn shortcomings(&self) -> impl Iterator<Item = String> {
        const WHY: &str = "recorded without the whole cgroup, ancestors, script or container name";
        let some = |count| (count > 0).then(|| words::count(count, "stop"));
        let missing =
            some(self.unplaced).map(|it| format!("The targets may be missing {it}, {WHY}."));
        let kept = some(self.kept_in_doubt)
            .map(|it| format!("Shown as uncertain, and perhaps no target: {it}, {WHY}."));
        missing.into_iter().chain(kept)
    }
}
