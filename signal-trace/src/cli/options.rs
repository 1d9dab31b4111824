//! The options that say what to watch and how to judge it.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use globset::Glob;

use crate::{
    catalog,
    engine::{Rules, Selector},
    host,
    model::{Signal, Summary, time::parse_duration},
    targets::{self, CgroupTarget, Targets},
};

#[derive(Args)]
#[command(
    next_help_heading = "Targets (each repeats and includes descendants; none means the whole host)"
)]
pub(super) struct TargetOptions {
    /// A running process
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = pid)]
    pid: Vec<u32>,
    /// A program or script by name, now or later; takes globs
    #[arg(long, value_parser = targets::glob)]
    name: Vec<Glob>,
    /// A cgroup and all below it, now or later; takes globs
    #[arg(long, value_name = "PATH", value_parser = host::cgroup_target)]
    cgroup: Vec<CgroupTarget>,
}

impl TargetOptions {
    pub fn resolve(self, command: Option<String>) -> Result<Targets> {
        let pids = self
            .pid
            .into_iter()
            .map(host::find_process)
            .collect::<Result<_>>()?;
        Ok(Targets {
            pids,
            names: self.name,
            cgroups: self.cgroup,
            command,
        })
    }
}

#[derive(Args)]
#[command(next_help_heading = "Judging")]
pub(super) struct JudgingOptions {
    /// The time from a stop signal to its SIGKILL, such as 30s or 1m30s [default: 30s is assumed]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    grace: Option<Duration>,
    /// The time a process may take to answer a signal
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "1s")]
    react: Duration,
    /// The service's stop signal, if it has one besides TERM
    #[arg(long, value_name = "SIG", value_parser = stop_signal)]
    signal: Vec<Signal>,
    /// Make a finding a note, for all processes or those with a name
    #[arg(long, value_name = "FINDING[:NAME]", value_parser = selector)]
    allow: Vec<Selector>,
    /// Make a finding an error, for all processes or those with a name
    #[arg(long, value_name = "FINDING[:NAME]", value_parser = selector)]
    deny: Vec<Selector>,
    /// Exit 1 on a final finding this severe, and 2 if no stop was seen
    #[arg(long, value_name = "SEVERITY", ignore_case = true)]
    pub fail_on: Option<Gate>,
}

impl JudgingOptions {
    pub fn rules(self) -> Rules {
        Rules {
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
    /// Whether a run passes. It is an error if the run has not seen enough to say.
    pub fn passes(self, summary: Summary) -> Result<bool> {
        let failures = match self {
            Self::Error => summary.errors,
            Self::Warning => summary.errors + summary.warnings,
        };
        ensure!(
            summary.stops > 0,
            "--fail-on has nothing to judge: no stop was seen"
        );
        ensure!(
            summary.lost_critical == 0,
            "--fail-on cannot judge: {} stop events were lost",
            summary.lost_critical
        );
        Ok(failures == 0)
    }
}

fn pid(text: &str) -> Result<u32, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|pid| *pid > 0)
        .ok_or("a pid is a number above zero")
}

fn stop_signal(text: &str) -> Result<Signal, String> {
    match text.parse()? {
        signal @ (Signal::KILL | Signal::STOP) => Err(format!("no program can catch {signal}")),
        signal => Ok(signal),
    }
}

fn selector(text: &str) -> Result<Selector, String> {
    let (finding, name) = text
        .split_once(':')
        .map_or((text, None), |(finding, name)| (finding, Some(name)));
    let name = name
        .map(targets::glob)
        .transpose()?
        .map(|glob| glob.compile_matcher());
    Ok(Selector {
        kind: catalog::parse(finding)?,
        name,
    })
}
