//! `check`: starts a service, stops it in several ways, and passes or fails it.
//!
//! It only plays the rounds. It tells the judge what only a test can know, in a [`Trial`], and
//! decides nothing itself.

mod container;
mod job;
mod keeper;
mod load;
mod plan;
mod play;
mod ready;
mod reaper;
mod repeat;
mod rounds;
mod running;
mod shell;
mod startup;

use anyhow::Result;

pub use self::{
    container::{ContainerKeeper, SUBCOMMAND as CONTAINER_KEEPER},
    load::Url,
    plan::{Choice, Plan, name_of},
    ready::Readiness,
    reaper::{Reaper, SUBCOMMAND as REAPER},
};
use self::{job::Job, play::Played};
use crate::{
    capture::{Destination, Header, Recorder},
    judge::{self, Baseline, Engine, Policy, Trial, Work},
    model::{Exit, Ready, Round, RoundName, Signal, Summary},
    observe::{kernel::Marks, targets::Targets},
    run::live::{self, Pump},
};

/// What the checks of several services share: the capture, and the numbering of stops.
#[derive(Default)]
pub struct Series {
    /// Until the first run has begun.
    destination: Option<Destination>,
    /// Between two services.
    recorder: Option<Recorder>,
    stops: u64,
}

impl Series {
    pub fn new(destination: Option<Destination>) -> Self {
        Self { destination, ..Self::default() }
    }

    /// Completes the capture.
    pub fn finish(self) -> Result<()> {
        self.recorder.map_or(Ok(()), Recorder::finish)
    }
}

/// The tracer and the capture, which outlast the rounds.
struct Tracing {
    pump: Pump,
    marks: Marks,
    ready: Ready,
    series: Series,
}

impl Tracing {
    /// Drops what the last round's clean-up caused, and begins a new run.
    fn begin(&mut self, plan: &Plan, policy: Policy) -> Result<Header> {
        self.pump.feed.read()?;
        let header = self.pump.begin(self.ready.clone(), &plan.setup(policy));
        self.pump.engine.keep_for_a_round();
        Ok(header)
    }

    /// Begins that run in the capture, which is not created for a command that cannot start.
    fn record(&mut self, header: Header) -> Result<()> {
        if let Some(destination) = self.series.destination.take() {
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
    /// The container of the first round, which is made early to learn how it is stopped.
    first_container: Option<Job>,
    /// What `stop` saw, which the other rounds are measured against.
    stop: Option<Played>,
    /// How `repeat` saw it abort.
    abort: Option<Exit>,
}

impl Check {
    /// Takes the `series` over, until [`Self::leave`].
    pub async fn attach(mut plan: Plan, series: &mut Series) -> Result<Self> {
        let (first_container, settings) = if plan.is_a_container() {
            Some(Job::create(&plan.command, plan.user.as_deref(), None).await?).unzip()
        } else {
            (None, None)
        };
        plan.complete(settings.as_ref())?;
        let targets = Targets::command(&plan.command[0]);
        let live::Attached { mut pump, ready, marks, .. } =
            live::attach(&targets, &plan.setup(plan.policy.clone()), None)?;
        pump.recorders.recorder = series.recorder.take();
        let tracing = Tracing { pump, marks, ready, series: std::mem::take(series) };
        Ok(Self {
            plan,
            ready: None,
            summary: Summary::default(),
            tracing,
            first_container,
            stop: None,
            abort: None,
        })
    }

    pub fn host(&self) -> &Ready {
        &self.tracing.ready
    }

    /// The rounds must come in the order of [`Plan::rounds`]. Cancelling one ends its processes.
    pub async fn round(&mut self, name: RoundName) -> Result<Round> {
        let pointless = self.stop.as_ref().and_then(|stop| judge::why_pointless(name, &stop.round));
        let mut round = match (pointless, name) {
            (Some(why), _) => self.skip(name, why),
            (None, RoundName::Stop) => self.stop().await?,
            (None, RoundName::Repeat) => self.repeat().await?,
            (None, RoundName::Interrupt) if self.plan.signal() != Signal::TERM => {
                self.skip(name, "its stop signal is not SIGTERM")
            }
            (None, RoundName::Startup) => self.startup().await?,
            (None, RoundName::Interrupt) => self.stop_with(name, Signal::INT).await?.round,
            (None, RoundName::Budget) => self.budget().await?,
            (None, RoundName::Reload) => self.reload().await?,
        };
        round.headline += &crate::show::check::why_it_passes(&round);
        for verdict in &mut round.stops {
            self.tracing.series.stops += 1;
            verdict.id = self.tracing.series.stops;
        }
        for update in &round.events {
            self.summary.add(update);
        }
        for verdict in &round.stops {
            self.summary.count(verdict);
        }
        self.summary.count_findings(&round.findings);
        Ok(round)
    }

    /// What is known of a round before it is played.
    fn trial(&self, name: RoundName) -> Trial {
        Trial {
            work: if self.plan.work.is_empty() { Work::NotGiven } else { Work::NotAwaited },
            baseline: self
                .stop
                .as_ref()
                .and_then(|stop| Baseline::of(&stop.round, stop.trial.work)),
            abort: self.abort,
            ..Trial::new(name, self.plan.failing, self.plan.signal())
        }
    }

    fn skip(&self, name: RoundName, why: &str) -> Round {
        let trial = Trial { is_skipped: true, ..self.trial(name) };
        Round { headline: why.into(), ..Engine::new(self.plan.policy.clone()).conclude(&trial) }
    }

    pub fn leave(mut self) -> Series {
        Series { recorder: self.tracing.pump.recorders.recorder.take(), ..self.tracing.series }
    }
}
