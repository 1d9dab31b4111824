//! A live run: traces, samples and judges until something ends it.

mod command;
mod forwarder;
mod pump;
mod recorders;
mod withheld;

use std::time::Duration;

use anyhow::{Error, Result};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

pub use self::{
    command::{Command, Identity, Streams, files_of, prepare},
    forwarder::StopSignals,
    pump::Pump,
};
use self::{
    forwarder::{News, Order, SignalForwarder},
    recorders::Recorders,
};
use crate::{
    capture::{Destination, Recent, Recorder, Setup},
    model::{EndReason, Exit, Moment, Name, Ready, Update},
    observe::{
        Feed, Sampler,
        host::{self, Hierarchies},
        kernel::{CgroupMap, Filter, Marks, Requests, Tracer},
        supervisors::Supervision,
        targets::Targets,
    },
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
    pub pump: Pump,
    pub ready: Ready,
    pub marks: Marks,
    requests: Requests,
    cgroup_map: CgroupMap,
}

pub fn attach(
    targets: &Targets,
    setup: &Setup,
    hierarchies: Option<&Hierarchies>,
) -> Result<Attached> {
    let Setup { all_signals, keep_arguments, .. } = *setup;
    let (tracer, marks, requests, cgroup_map) = Tracer::attach(&Filter {
        targets,
        declared: setup.policy.all_declared(),
        all_signals,
        keep_arguments,
        hierarchies,
    })?;
    if let Some(what) = tracer.unobserved {
        crate::show::notice(format_args!(
            "on this kernel, {}",
            crate::show::words::unobserved(what)
        ));
    }
    let sampler = Sampler::start(tracer.clock, keep_arguments)?;
    let ready = Ready { unobserved: tracer.unobserved, ..host::describe(targets)? };
    Ok(Attached { pump: Pump::new(Feed::new(tracer, sampler)), ready, marks, requests, cgroup_map })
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
    pub metrics: Option<crate::show::metrics::Metrics>,
    pump: Pump,
    orders: UnboundedSender<Order>,
    news: UnboundedReceiver<News>,
    command: CommandState,
    react: Duration,
    command_grace: Duration,
    deadline: Option<(Moment, EndReason)>,
    ended: bool,
    /// What ended the run, or spoiled its end. It is told after the last updates.
    failure: Option<Error>,
}

impl Session {
    /// Attaches, and then starts the command. Nothing that happens afterwards is missed.
    pub async fn start(mut plan: Plan) -> Result<Self> {
        let mut supervision = Supervision::begin(plan.targets.containers.clone());
        let Attached { mut pump, mut ready, mut marks, requests, cgroup_map } =
            attach(&plan.targets, &plan.setup, Some(&supervision.hierarchies))?;
        let mut unmatched = host::seed(&plan.targets, |pid, flags| marks.add(pid, flags))?;
        supervision.inform(cgroup_map);
        ready.unreached = supervision.settle().await.into_keys().collect();
        unmatched.extend(supervision.unmatched());
        pump.feed.supervise(supervision);
        let signals = StopSignals::catch()?;
        let header = pump.begin(ready, &plan.setup);
        pump.recorders.recent = plan.remember.then(|| Recent::new(header.clone()));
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
        pump.recorders.recorder = file.or(folder);

        let (orders, their_orders) = unbounded_channel();
        let (their_news, news) = unbounded_channel();
        let session = Self {
            unmatched,
            metrics: None,
            pump,
            orders,
            news,
            command: if child.is_some() { CommandState::Running } else { CommandState::None },
            react: plan.setup.policy.longest_react(),
            command_grace: plan.setup.policy.longest_grace(COMMAND_GRACE),
            deadline: plan.duration.map(|duration| (header.at + duration, EndReason::Duration)),
            ended: false,
            failure: None,
        };
        let forwarder = SignalForwarder {
            signals,
            requests,
            orders: their_orders,
            news: their_news,
            clean_up: plan.clean_up,
        };
        tokio::spawn(forwarder.run(child));
        Ok(session)
    }

    pub fn now(&self) -> Moment {
        self.pump.feed.now()
    }

    /// The next updates, or `None` after the summary. Safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Vec<Update>>> {
        while self.pump.out.updates.is_empty() {
            if self.ended {
                return self.failure.take().map_or(Ok(None), Err);
            }
            let due = self.deadline.map(|(at, _)| at).into_iter().chain(self.settled()).min();
            tokio::select! {
                waited = self.pump.wait(due) => waited?,
                Some(news) = self.news.recv() => match news {
                    News::Quit => self.quit(),
                    News::CommandEnded(exit) => {
                        self.command = CommandState::Ended(exit, self.now() + self.react + SETTLE_MARGIN);
                    }
                },
            }
            self.advance();
        }
        if let Some(metrics) = &self.metrics {
            metrics.count(&self.pump.out.updates);
        }
        Ok(Some(std::mem::take(&mut self.pump.out.updates)))
    }

    fn settled(&self) -> Option<Moment> {
        match self.command {
            CommandState::Ended(_, settled) => Some(settled),
            CommandState::None | CommandState::Running => None,
        }
    }

    fn advance(&mut self) {
        if !self.ended
            && let Err(error) = self.try_to_advance()
        {
            (self.ended, self.failure) = (true, Some(error));
        }
    }

    fn try_to_advance(&mut self) -> Result<()> {
        let now = self.now();
        self.pump.run()?;
        let settled = self.settled().is_some_and(|settled| {
            settled <= now || (self.pump.feed.is_idle() && self.pump.engine.is_settled())
        });
        let due = self.deadline.filter(|(at, _)| *at <= now).map(|(_, reason)| reason);
        if let Some(reason) = due.or(settled.then_some(EndReason::Command)) {
            self.ended = true;
            self.pump.end(reason)?;
            self.pump.recorders.finish()?;
        }
        Ok(())
    }

    /// Writes the recent past as a capture, and returns where.
    pub fn save(&mut self) -> Result<std::path::PathBuf> {
        self.advance();
        self.pump.save()
    }

    /// Ends the run once what has been recorded is read.
    pub fn quit(&mut self) {
        crate::spool::hurry();
        self.deadline = Some((Moment::default(), EndReason::Asked));
    }

    /// Ctrl-C: it goes to the command while that runs, and otherwise ends the run.
    pub fn interrupt(&self) {
        let _ = self.orders.send(Order::Interrupt);
    }

    /// Completes the capture, however the output has ended. Returns how the command exited, if it did
    /// so by itself.
    pub async fn finish(mut self) -> Result<Option<Exit>> {
        self.deadline = Some((Moment::default(), EndReason::Asked));
        self.advance();
        let exit = self.end_command().await;
        self.failure.map_or(Ok(exit), Err)
    }

    async fn end_command(&mut self) -> Option<Exit> {
        match self.command {
            CommandState::None => None,
            CommandState::Ended(exit, _) => Some(exit),
            CommandState::Running => {
                let _ = self.orders.send(Order::EndCommand(self.command_grace));
                if tokio::time::timeout(self.react, self.news.recv()).await.is_err() {
                    let grace = crate::model::time::Brief(self.command_grace);
                    crate::show::notice(format_args!(
                        "the command has {grace} to stop; Ctrl-C kills it now"
                    ));
                    self.news.recv().await;
                }
                None
            }
        }
    }
}
