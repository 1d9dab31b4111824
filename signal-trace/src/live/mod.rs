//! A live run: traces, samples and judges until something ends it.

mod command;
mod command_output;
mod feed;
mod steward;
mod taps;

use std::time::Duration;

use anyhow::Result;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use self::steward::{News, Order, Steward};
pub use self::{
    command::{Command, Identity, Streams, prepare},
    command_output::CommandOutput,
    feed::Feed,
    steward::StopSignals,
    taps::Taps,
};
use crate::{
    capture::{Destination, Header, Recent, Recorder, Setup, Sorter},
    engine::{Engine, Output},
    host::{self, Hierarchies, Sampler},
    model::{EndReason, Event, Exit, Moment, Name, Ready, Update},
    supervisors::Supervision,
    targets::Targets,
    trace::{Filter, Marks, Requests, Roles, Tracer},
};

/// Time for the sample that `--react` calls for to come back.
const SETTLE_MARGIN: Duration = Duration::from_millis(150);
/// What a command that outlives the run gets between SIGTERM and SIGKILL, with no `--grace`.
const COMMAND_GRACE: Duration = Duration::from_secs(5);

pub struct Plan {
    pub targets: Targets,
    pub command: Option<Command>,
    pub setup: Setup,
    pub duration: Option<Duration>,
    pub destination: Option<Destination>,
    /// Whether the recent past is kept for [`Session::save`].
    pub remember: bool,
    /// Runs if a second signal ends the tool at once.
    pub clean_up: fn(),
}

/// The programs, attached, and the ends of them that the tool holds.
pub struct Attached {
    pub feed: Feed,
    pub ready: Ready,
    pub marks: Marks,
    requests: Requests,
    roles: Roles,
}

pub fn attach(
    targets: &Targets,
    setup: &Setup,
    hierarchies: Option<&Hierarchies>,
) -> Result<Attached> {
    let Setup { all_signals, keep_arguments, .. } = *setup;
    let (tracer, marks, requests, roles) = Tracer::attach(&Filter {
        targets,
        declared: setup.rules.declared,
        all_signals,
        keep_arguments,
        hierarchies,
    })?;
    let sampler = Sampler::start(tracer.clock, keep_arguments)?;
    let ready = host::describe(targets)?;
    Ok(Attached { feed: Feed::new(tracer, sampler), ready, marks, requests, roles })
}

#[derive(Clone, Copy, PartialEq)]
enum CommandState {
    None,
    Running,
    /// With when the stops still open will have had their time to settle.
    Ended(Exit, Moment),
}

pub struct Session {
    /// The targets that matched no process at the start, in words.
    pub unmatched: Vec<Name>,
    /// Counts every update that leaves the session.
    pub metrics: Option<crate::metrics::Metrics>,
    feed: Feed,
    engine: Engine,
    taps: Taps,
    out: Output,
    orders: UnboundedSender<Order>,
    news: UnboundedReceiver<News>,
    command: CommandState,
    react: Duration,
    command_grace: Duration,
    deadline: Option<(Moment, EndReason)>,
    ended: bool,
}

impl Session {
    /// Attaches, and then starts the command. Nothing that happens afterwards is missed.
    pub async fn start(mut plan: Plan) -> Result<Self> {
        let mut supervision = Supervision::begin(plan.targets.containers.clone());
        let Attached { mut feed, mut ready, mut marks, requests, roles } =
            attach(&plan.targets, &plan.setup, Some(&supervision.hierarchies))?;
        let mut unmatched = host::seed(&plan.targets, |pid, flags| marks.add(pid, flags))?;
        supervision.inform(roles);
        ready.unreached = supervision.settle().await;
        unmatched.extend(supervision.unmatched());
        feed.supervise(supervision);
        let signals = StopSignals::catch()?;
        let (start, ready) = feed.begin(ready);
        let header = Header::new(start.at, &ready, &plan.setup);
        let recent = plan.remember.then(|| Recent::new(header.clone()));
        // A mistyped command must not cost the file that `--force` would replace. The ring holds
        // whatever happens meanwhile.
        let replaces = |destination: &mut Destination| matches!(destination, Destination::File(_));
        let file = plan.destination.take_if(replaces);
        let open = |destination: Option<Destination>| {
            destination.map(|destination| Recorder::open(destination, header.clone())).transpose()
        };
        let folder = open(plan.destination)?;
        let mut child = plan.command.map(Command::spawn).transpose()?;
        let file = open(file)
            .inspect_err(|_| _ = child.as_mut().map(tokio::process::Child::start_kill))?;
        let taps = Taps { recent, recorder: file.or(folder), sorter: Sorter::default() };

        let (orders, steward_orders) = unbounded_channel();
        let (steward_news, news) = unbounded_channel();
        let mut session = Self {
            unmatched,
            metrics: None,
            feed,
            taps,
            out: Output::default(),
            orders,
            news,
            command: if child.is_some() { CommandState::Running } else { CommandState::None },
            react: plan.setup.rules.react,
            command_grace: plan.setup.rules.grace.unwrap_or(COMMAND_GRACE),
            deadline: plan.duration.map(|duration| (start.at + duration, EndReason::Duration)),
            engine: Engine::new(plan.setup.rules),
            ended: false,
        };
        session.engine.handle(start, &mut session.out);
        let steward = Steward {
            signals,
            requests,
            orders: steward_orders,
            news: steward_news,
            clean_up: plan.clean_up,
        };
        tokio::spawn(steward.run(child));
        Ok(session)
    }

    pub fn now(&self) -> Moment {
        self.feed.now()
    }

    /// The next updates, or `None` after the summary. Safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Vec<Update>>> {
        while self.out.updates.is_empty() {
            if self.ended {
                return Ok(None);
            }
            let due = self
                .engine
                .due()
                .into_iter()
                .chain(self.deadline.map(|(at, _)| at))
                .chain(self.taps.due())
                .chain(self.settled())
                .min();
            tokio::select! {
                waited = self.feed.wait(due) => waited?,
                Some(news) = self.news.recv() => match news {
                    News::Quit => self.quit(),
                    News::CommandEnded(exit) => {
                        self.command = CommandState::Ended(exit, self.now() + self.react + SETTLE_MARGIN);
                    }
                },
            }
            self.pump()?;
        }
        if let Some(metrics) = &self.metrics {
            metrics.count(&self.out.updates);
        }
        Ok(Some(std::mem::take(&mut self.out.updates)))
    }

    fn settled(&self) -> Option<Moment> {
        match self.command {
            CommandState::Ended(_, settled) => Some(settled),
            CommandState::None | CommandState::Running => None,
        }
    }

    fn pump(&mut self) -> Result<()> {
        let now = self.now();
        for event in self.feed.read()? {
            self.handle(event)?;
        }
        for probe in self.out.probes.drain(..) {
            self.feed.probe(probe);
        }
        let settled = self.settled().is_some_and(|settled| {
            settled <= now || (self.feed.is_idle() && self.engine.is_settled())
        });
        let due = self.deadline.filter(|(at, _)| *at <= now).map(|(_, reason)| reason);
        let Some(reason) = due.or(settled.then_some(EndReason::Command)) else {
            return self.taps.tend(now, &self.engine);
        };
        self.ended = true;
        self.handle(self.feed.end(reason))?;
        self.taps.finish()
    }

    fn handle(&mut self, event: Event) -> Result<()> {
        self.taps.write(&event, &self.engine)?;
        self.engine.handle(event, &mut self.out);
        Ok(())
    }

    /// Writes the recent past as a capture, and returns where.
    pub fn save(&mut self) -> Result<std::path::PathBuf> {
        if !self.ended {
            self.pump()?;
        }
        self.taps.save()
    }

    /// Ends the run once what has been recorded is read.
    pub fn quit(&mut self) {
        self.deadline = Some((Moment::default(), EndReason::Asked));
    }

    /// Ctrl-C: it goes to the command while that runs, and otherwise ends the run.
    pub fn interrupt(&self) {
        let _ = self.orders.send(Order::Interrupt);
    }

    /// Ends a command that has outlived the run. Returns how it exited if it did so by itself.
    pub async fn finish(mut self) -> Option<Exit> {
        match self.command {
            CommandState::None => None,
            CommandState::Ended(exit, _) => Some(exit),
            CommandState::Running => {
                let _ = self.orders.send(Order::EndCommand(self.command_grace));
                if tokio::time::timeout(self.react, self.news.recv()).await.is_err() {
                    let grace = crate::model::time::Brief(self.command_grace);
                    crate::output::notice(format_args!(
                        "the command has {grace} to stop; Ctrl-C kills it now"
                    ));
                    self.news.recv().await;
                }
                None
            }
        }
    }
}
