//! `check`: starts a service, stops it in several ways, and passes or fails it.
//!
//! Each round is judged by the same engine as `watch`. This module adds what only a test can know:
//! whether the work finished, and how one round compares with another.

mod job;
mod play;
mod ready;
mod reaper;
mod repeat;
mod round;
mod rounds;
mod running;

use std::{ffi::OsString, time::Duration};

use anyhow::Result;

pub use self::{
    ready::Readiness,
    reaper::{Reaper, SUBCOMMAND as REAPER},
    round::{Outcome, Round, RoundName},
};
use crate::{
    capture::{Destination, Header, Recorder, Setup},
    judge::Policy,
    model::{Exit, Ready, Severity, Signal, Summary, Verdict},
    observe::{kernel::Marks, targets::Targets},
    run::{live, live::Pump},
};

#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Plan {
    pub command: Vec<OsString>,
    pub user: Option<String>,
    /// With a grace.
    pub policy: Policy,
    pub failing: Severity,
    pub readiness: Readiness,
    pub work: Option<String>,
    pub work_delay: Duration,
    pub stuck_work: Option<String>,
    pub reload: bool,
    pub break_config: Option<String>,
    pub pid1: bool,
    pub group: bool,
    pub keep_arguments: bool,
}

impl Plan {
    fn signal(&self) -> Signal {
        self.policy.declared.iter().next().unwrap_or(Signal::TERM)
    }

    fn grace(&self) -> Duration {
        self.policy.grace_or_assumed()
    }

    fn setup(&self, policy: Policy) -> Setup {
        Setup { policy, all_signals: false, keep_arguments: self.keep_arguments }
    }

    pub fn rounds(&self) -> Vec<RoundName> {
        let rounds = [
            (RoundName::Stop, true),
            (RoundName::Repeat, true),
            (RoundName::Interrupt, self.signal() == Signal::TERM),
            (RoundName::Budget, self.stuck_work.is_some()),
            // Last, because it may leave the configuration broken.
            (RoundName::Reload, self.reload),
        ];
        rounds.into_iter().filter_map(|(name, wanted)| wanted.then_some(name)).collect()
    }
}

/// The tracer and the capture, which outlast the rounds.
struct Tracing {
    pump: Pump,
    marks: Marks,
    ready: Ready,
    destination: Option<Destination>,
}

impl Tracing {
    /// Drops what the last round's clean-up caused, and begins a new run.
    fn begin(&mut self, plan: &Plan, policy: Policy) -> Result<Header> {
        self.pump.feed.read()?;
        Ok(self.pump.begin(self.ready.clone(), &plan.setup(policy)))
    }

    /// Begins that run in the capture, which is not created for a command that cannot start.
    fn record(&mut self, header: Header) -> Result<()> {
        if let Some(destination) = self.destination.take() {
            self.pump.recorders.recorder = Some(Recorder::open(destination, header)?);
        } else if let Some(recorder) = &mut self.pump.recorders.recorder {
            recorder.restart(&header)?;
        }
        Ok(())
    }
}

pub struct Check {
    pub plan: Plan,
    /// How the service was first found to be ready, in words.
    pub ready: Option<String>,
    pub summary: Summary,
    tracing: Tracing,
    /// What `stop` saw, which the other rounds are measured against.
    baseline: Option<(Verdict, play::Seen)>,
    /// How `repeat` saw it abort.
    abort: Option<Exit>,
}

impl Check {
    pub fn attach(plan: Plan, destination: Option<Destination>) -> Result<Self> {
        let targets = Targets::command(&plan.command[0]);
        let live::Attached { pump, ready, marks, .. } =
            live::attach(&targets, &plan.setup(plan.policy.clone()), None)?;
        let tracing = Tracing { pump, marks, ready, destination };
        Ok(Self {
            plan,
            ready: None,
            summary: Summary::default(),
            tracing,
            baseline: None,
            abort: None,
        })
    }

    pub fn host(&self) -> &Ready {
        &self.tracing.ready
    }

    /// The rounds must come in the order of [`Plan::rounds`]. Cancelling one ends its processes.
    pub async fn round(&mut self, name: RoundName) -> Result<Round> {
        let mut round = match name {
            RoundName::Stop => self.stop().await?,
            RoundName::Repeat => self.repeat().await?,
            RoundName::Interrupt => self.interrupt().await?,
            RoundName::Budget => {
                self.budget(&self.plan.stuck_work.clone().unwrap_or_default()).await?
            }
            RoundName::Reload => self.reload().await?,
        };
        round.decide(&self.plan.policy, self.plan.failing, self.summary.stops);
        for update in &round.events {
            self.summary.add(update);
        }
        for verdict in &round.stops {
            self.summary.count(verdict);
        }
        self.summary.count_findings(&round.findings);
        Ok(round)
    }

    /// Completes the capture.
    pub fn finish(&mut self) -> Result<()> {
        self.tracing.pump.recorders.finish()
    }
}
