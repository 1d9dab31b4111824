//! What is to be checked, and in which rounds.

use std::{ffi::OsString, time::Duration};

use anyhow::{Context as _, Result, ensure};
use strum::IntoEnumIterator as _;

use super::{
    Readiness, Url,
    container::{RunLine, Settings},
    shell,
};
use crate::{
    capture::Setup,
    judge::Policy,
    model::{Name, RoundName, Severity, Signal, time::Brief},
    observe::targets::Targets,
    run::live::Identity,
};

#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Plan {
    pub command: Vec<OsString>,
    pub user: Option<String>,
    pub policy: Policy,
    pub failing: Severity,
    pub readiness: Readiness,
    pub chosen: Vec<Choice>,
    pub work: Vec<String>,
    pub work_delay: Duration,
    pub load: Option<Url>,
    pub lag: Duration,
    pub stuck_work: Option<String>,
    pub reload: bool,
    pub break_config: Option<String>,
    pub pid1: bool,
    pub group: bool,
    pub keep_arguments: bool,
}

/// A word of `--rounds`.
#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    /// Those that the other options call for.
    Usual,
    Round(RoundName),
}

/// What a command's service is called: its image, or else its program.
pub fn name_of(command: &[OsString]) -> Name {
    match RunLine::read(command).and_then(|line| line.image) {
        Some(image) => Targets::safe_to_show(&image),
        None => Targets::command(&command[0]).command.unwrap_or_default(),
    }
    .as_str()
    .into()
}

impl Plan {
    /// Refuses what could not be played to its end, before anything is started.
    pub fn validate(&self) -> Result<()> {
        Identity::choose(self.user.as_deref())?;
        ensure!(
            self.policy.declared.iter().count() <= 1,
            "check sends one stop signal, so give --signal once"
        );
        ensure!(
            self.stuck_work.is_some() || !self.is_chosen(RoundName::Budget),
            "the round budget needs --stuck-work"
        );
        for (option, line) in self.lines() {
            shell::command(line).with_context(|| format!("cannot run {option}"))?;
        }
        Ok(())
    }

    /// The lines for a shell, each with its option.
    pub fn lines(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let options = [
            ("--work", self.work.as_slice()),
            ("--stuck-work", self.stuck_work.as_slice()),
            ("--break-config", self.break_config.as_slice()),
            ("--ready-cmd", self.readiness.command.as_slice()),
        ];
        options.into_iter().flat_map(|(name, lines)| lines.iter().map(move |line| (name, line)))
    }

    /// Takes what the user has not said from the container, if it is one.
    pub(super) fn complete(&mut self, container: Option<&Settings>) -> Result<()> {
        if let Some(settings) = container {
            if self.policy.declared.is_empty() {
                self.policy.declared = settings.terms.signal.into_iter().collect();
            }
            self.policy.grace = self.policy.grace.or(settings.grace());
            self.readiness.port = self.readiness.port.map(|port| settings.inner_port(port));
        }
        let (signal, grace) = (self.signal(), self.grace());
        self.policy.grace = Some(grace);
        ensure!(
            !matches!(signal, Signal::KILL | Signal::STOP),
            "its stop signal is {signal}, which no program can catch"
        );
        ensure!(
            self.lag.is_zero() || self.lag < grace,
            "--lag must be shorter than the grace, which is {}",
            Brief(grace)
        );
        Ok(())
    }

    pub(super) fn is_a_container(&self) -> bool {
        RunLine::read(&self.command).is_some()
    }

    pub(super) fn signal(&self) -> Signal {
        self.policy.declared.iter().next().unwrap_or(Signal::TERM)
    }

    pub(super) fn grace(&self) -> Duration {
        self.policy.grace_or_assumed()
    }

    pub(super) fn setup(&self, policy: Policy) -> Setup {
        Setup { policy, all_signals: false, keep_arguments: self.keep_arguments }
    }

    fn is_chosen(&self, name: RoundName) -> bool {
        self.chosen.contains(&Choice::Round(name))
    }

    pub fn rounds(&self) -> Vec<RoundName> {
        let is_usual = |name| match name {
            RoundName::Stop | RoundName::Repeat => true,
            RoundName::Interrupt => self.signal() == Signal::TERM,
            RoundName::Startup => false,
            RoundName::Budget => self.stuck_work.is_some(),
            RoundName::Reload => self.reload,
        };
        let with_usual = self.chosen.contains(&Choice::Usual);
        let is_wanted = |name: &RoundName| self.is_chosen(*name) || (with_usual && is_usual(*name));
        let mut rounds: Vec<_> = RoundName::iter().filter(is_wanted).collect();
        // All the others are measured against `stop`.
        if rounds != [RoundName::Reload] && rounds.first() != Some(&RoundName::Stop) {
            rounds.insert(0, RoundName::Stop);
        }
        rounds
    }
}
