//! The options that say what to watch, how to judge it and how to show it.

use std::{
    io::{self, IsTerminal as _},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};
use globset::Glob;

use super::config::Config;
use crate::{
    judge::{Overrides, Policy, Selector},
    model::{Severity, Signal, Summary, time::parse_duration},
    observe::{
        host,
        targets::{CgroupTarget, ContainerTarget, Containers, Targets},
    },
    show::{Lines, words},
};

#[derive(Args)]
pub(super) struct DisplayOptions {
    /// Write one JSON object per line
    #[arg(long, conflicts_with = "plain")]
    pub json: bool,
    /// Write one line per event, also on a terminal
    #[arg(long)]
    plain: bool,
    /// Draw the TUI in ASCII alone
    #[arg(long)]
    pub ascii: bool,
}

impl DisplayOptions {
    pub fn wants_tui(&self) -> bool {
        let dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        let has_keyboard = io::stdin().is_terminal() || std::fs::File::open("/dev/tty").is_ok();
        has_keyboard && !(self.json || self.plain || dumb) && io::stdout().is_terminal()
    }

    pub fn lines(&self) -> Lines {
        if self.json { Lines::json() } else { Lines::plain() }
    }
}

#[derive(Args)]
#[command(
    next_help_heading = "Targets (each repeats and includes descendants; none means the whole host)"
)]
pub(super) struct TargetOptions {
    /// A process
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = pid)]
    pid: Vec<u32>,
    /// A program or script by name, now or later; takes globs
    #[arg(long, value_parser = crate::model::glob)]
    name: Vec<Glob>,
    /// A systemd unit, of the system or of a user, across restarts; takes globs
    #[arg(long, value_name = "NAME", value_parser = CgroupTarget::unit)]
    unit: Vec<CgroupTarget>,
    /// A container of Docker, Podman or Kubernetes, across restarts; takes globs
    #[arg(long, value_name = "NAME|ID", value_parser = ContainerTarget::container)]
    container: Vec<ContainerTarget>,
    /// The containers of a Compose project; takes globs
    #[arg(long, value_name = "PROJECT", value_parser = ContainerTarget::compose)]
    compose: Vec<ContainerTarget>,
    /// The containers of a pod on this node; takes globs
    #[arg(long, value_name = "[NAMESPACE/]NAME", value_parser = ContainerTarget::pod)]
    pod: Vec<ContainerTarget>,
    /// A cgroup and all below it, now or later; takes globs
    #[arg(long, value_name = "PATH", value_parser = host::cgroup_target)]
    cgroup: Vec<CgroupTarget>,
}

impl TargetOptions {
    /// The targets, for processes that run here and now.
    pub fn on_this_host(self) -> Result<Targets> {
        host::check_procfs()?;
        let mut targets = self.into_targets();
        targets.pids = targets.pids.into_iter().map(host::find_process).collect::<Result<_>>()?;
        Ok(targets)
    }

    /// The paths in a capture are whole, whatever namespace it is read in.
    pub fn in_a_capture(mut self) -> Targets {
        self.cgroup.iter_mut().for_each(|cgroup| cgroup.rooted = true);
        self.into_targets()
    }

    fn into_targets(self) -> Targets {
        Targets {
            pids: self.pid,
            names: self.name,
            cgroups: [self.unit, self.cgroup].concat(),
            containers: Containers([self.container, self.compose, self.pod].concat()),
            command: None,
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Judging")]
pub(super) struct JudgingOptions {
    /// The services' names, graces and accepted findings [default: /etc/signal-trace.toml, or what a capture remembers]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The time from a stop signal to its SIGKILL, such as 30s or 1m30s [default: the supervisor's, or else 30s is assumed]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    grace: Option<Duration>,
    /// The time a process may take to answer a signal [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    react: Option<Duration>,
    /// The service's stop signal, if it has one besides TERM that no supervisor declares
    #[arg(long, value_name = "SIG", value_parser = stop_signal)]
    signal: Vec<Signal>,
    /// Make a finding a note, for all processes or those with a name
    #[arg(long, value_name = "FINDING[:NAME]")]
    allow: Vec<Selector>,
    /// Make a finding an error, for all processes or those with a name
    #[arg(long, value_name = "FINDING[:NAME]")]
    deny: Vec<Selector>,
    /// Exit 1 on a final finding this severe, and 2 if no stop was seen
    #[arg(long, value_name = "SEVERITY", ignore_case = true)]
    pub fail_on: Option<Gate>,
}

impl JudgingOptions {
    /// The options over the config file, for processes that run here and now.
    pub fn policy(self) -> Result<Policy> {
        let services = Config::load(self.config.as_deref())?.for_matching();
        Ok(Policy::default()
            .overridden(&Overrides { services: Some(services), ..self.overrides() }))
    }

    /// A capture has its own policy, which this host's file replaces only if asked.
    pub fn over_a_capture(self) -> Result<Overrides> {
        let config = self.config.as_deref().map(|path| Config::load(Some(path))).transpose()?;
        Ok(Overrides { services: config.map(Config::for_matching), ..self.overrides() })
    }

    /// The options alone, without the config file.
    pub fn overrides(self) -> Overrides {
        Overrides {
            services: None,
            grace: self.grace,
            react: self.react,
            declared: self.signal.into_iter().collect(),
            allow: self.allow,
            deny: self.deny,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Gate {
    Error,
    Warning,
}

impl Gate {
    pub fn severity(self) -> Severity {
        match self {
            Self::Error => Severity::Error,
            Self::Warning => Severity::Warning,
        }
    }

    /// The exit status that a run's findings give it.
    pub fn status(gate: Option<Self>, summary: Summary) -> Result<u8> {
        gate.map_or(Ok(0), |gate| gate.passes(summary).map(|passes| u8::from(!passes)))
    }

    /// The findings that fail it.
    pub fn failures(self, summary: Summary) -> u64 {
        match self {
            Self::Error => summary.errors,
            Self::Warning => summary.errors + summary.warnings,
        }
    }

    /// Why a run's result cannot be trusted, for `--fail-on` and `check` alike.
    pub fn doubt(summary: Summary, would_pass: bool) -> Option<String> {
        if summary.lost_critical > 0 {
            return Some(format!("{} stop events were lost", summary.lost_critical));
        }
        (would_pass && summary.uncertain > 0).then(|| {
            format!("the verdict on {} is uncertain", words::count(summary.uncertain, "stop"))
        })
    }

    /// Whether a run passes. It is an error if the run has not seen enough to say.
    fn passes(self, summary: Summary) -> Result<bool> {
        let failures = self.failures(summary);
        ensure!(summary.stops > 0, "--fail-on has nothing to judge: no stop was seen");
        if let Some(doubt) = Self::doubt(summary, failures == 0) {
            bail!("--fail-on cannot judge: {doubt}");
        }
        ensure!(
            failures > 0 || summary.undecided == 0,
            "--fail-on cannot judge: the run ended with {} still under way",
            words::count(summary.undecided, "stop")
        );
        Ok(failures == 0)
    }
}

fn pid(text: &str) -> Result<u32, &'static str> {
    text.trim().parse().ok().filter(|pid| *pid > 0).ok_or("a pid is a number above zero")
}

pub(super) fn stop_signal(text: &str) -> Result<Signal, String> {
    match text.parse()? {
        signal @ (Signal::KILL | Signal::STOP) => Err(format!("no program can catch {signal}")),
        signal => Ok(signal),
    }
}
