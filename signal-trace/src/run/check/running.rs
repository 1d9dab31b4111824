//! One round's service and work, under the tracer and an engine of their own.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use foldhash::HashMap;
use futures_util::future::select_all;
use signal_trace_ebpf::config::Mark;

use super::{
    Plan, Tracing,
    job::{Job, Launch},
    load::{Answer, Stream},
    shell,
};
use crate::{
    judge::{Trial, WorkPosition},
    model::{EndReason, Exit, Moment, Signal, Update, Verdict},
    observe::host::Member,
};

/// How often processes are looked at while waiting for them to go quiet.
pub(super) const POLL: Duration = Duration::from_millis(5);

/// How long they must stay quiet.
const SECOND_LOOK: Duration = Duration::from_millis(2);

pub(super) struct RunningService<'a> {
    pub plan: &'a Plan,
    pub tracing: &'a mut Tracing,
    pub service: Job,
    /// What the judge is to be told. Its `main` is the command's process, or the daemon that it left.
    pub trial: Trial,
    /// The service's processes once it was ready.
    pub members: Vec<Member>,
    /// The time that it took to become ready.
    pub start: Duration,
    /// The commands that run beside the service.
    pub work: Vec<Job>,
    pub load: Option<Stream>,
    /// What `--load` was answered before its stream began.
    pub samples: Vec<Answer>,
    /// The time from the start of the work to the first signal.
    pub work_lead: Duration,
    /// Signals, losses and final verdicts, in order.
    pub updates: Vec<Update>,
    /// By pid.
    pub open: HashMap<u32, Arc<Verdict>>,
}

impl<'a> RunningService<'a> {
    pub fn new(plan: &'a Plan, tracing: &'a mut Tracing, service: Job, trial: Trial) -> Self {
        Self {
            plan,
            tracing,
            trial: Trial { main: service.pid, ..trial },
            service,
            members: Vec::new(),
            start: Duration::ZERO,
            work_lead: Duration::ZERO,
            work: Vec::new(),
            load: None,
            samples: Vec::new(),
            updates: Vec::new(),
            open: HashMap::default(),
        }
    }

    /// What the service is called in an error.
    pub fn noun(&self) -> &'static str {
        if self.plan.is_a_container() { "container" } else { "command" }
    }

    pub fn now(&self) -> Moment {
        self.tracing.pump.feed.now()
    }

    pub fn set_main(&mut self, pid: u32) -> Result<()> {
        self.trial.main = pid;
        self.trial.servers = self.servers();
        let daemon =
            self.members.iter().find(|member| member.pid == pid && pid != self.service.pid);
        self.trial.daemon = daemon.map(|member| member.name.clone());
        self.tracing.marks.add(pid, Mark::MAIN).map(drop)
    }

    /// The processes that do the work: the topmost that listen, or else the main one.
    fn servers(&self) -> Vec<u32> {
        let listens = |pid| {
            self.members.iter().any(|member| member.pid == pid && !member.listening.is_empty())
        };
        let topmost =
            self.members.iter().filter(|member| listens(member.pid) && !listens(member.parent));
        let topmost: Vec<_> = topmost.map(|member| member.pid).collect();
        if topmost.is_empty() { vec![self.trial.main] } else { topmost }
    }

    /// Starts shell commands beside the service, in place of any earlier ones.
    pub async fn start_work(&mut self, lines: &[String]) -> Result<()> {
        self.work.clear();
        for line in lines {
            let (command, user) = (&shell::command(line)?, self.plan.user.as_deref());
            let launch = Launch { command, user, pid1: false, watched: false };
            self.work.push(Job::start(&launch, &mut self.tracing.marks).await?);
        }
        Ok(())
    }

    /// The exit of any of them that has ended, and a failure for choice.
    pub fn work_exit(&self) -> Option<Exit> {
        self.work.iter().filter_map(|job| job.exit).min_by_key(|exit| *exit == Exit::Code(0))
    }

    /// Which is the first to have this `exit`, if there are several.
    pub fn position_of(&self, exit: Option<Exit>) -> Option<WorkPosition> {
        let (index, of) = (self.work.iter().position(|job| job.exit == exit)?, self.work.len());
        (of > 1).then_some(WorkPosition { number: index + 1, of })
    }

    /// Signals the main process or, if `all`, the whole tree. Returns when.
    pub fn signal(&self, signal: Signal, all: bool) -> Moment {
        for member in self.service.members().iter().filter(|it| all || it.pid == self.trial.main) {
            // SAFETY: it takes two integers.
            unsafe { libc::kill(member.pid.cast_signed(), signal.number().into()) };
        }
        self.now()
    }

    /// Keeps tracing until `done`, or until `deadline`. Returns whether it is done.
    pub async fn until(&mut self, deadline: Moment, done: impl Fn(&Self) -> bool) -> Result<bool> {
        // One timer for the whole wait: a new one after each burst of output might never get to fire.
        let mut timer = std::pin::pin!(tokio::time::sleep(deadline - self.now()));
        while !done(self) {
            tokio::select! {
                waited = self.tracing.pump.wait(None) => waited?,
                () = self.service.changed() => continue,
                () = any_changed(&mut self.work) => continue,
                () = &mut timer => {}
            }
            self.pump()?;
            if self.now() >= deadline {
                return Ok(done(self));
            }
        }
        Ok(true)
    }

    pub async fn pause(&mut self, duration: Duration) -> Result<()> {
        self.until(self.now() + duration, |_| false).await.map(drop)
    }

    /// Waits, for at most `limit`, until nothing in the service or the work has anything to do.
    /// On a busy machine a fixed pause would not tell that a request has arrived.
    pub async fn quiet(&mut self, limit: Duration) -> Result<()> {
        let deadline = self.now() + limit;
        let quiet_pids = |running: &Self| {
            let members = running.work.iter().chain([&running.service]).flat_map(Job::members);
            members.map(|member| (!member.busy).then_some(member.pid)).collect::<Option<Vec<_>>>()
        };
        // One look can miss a process that wakes another and falls asleep, or that is just exiting.
        let mut last = quiet_pids(self);
        while self.now() < deadline {
            self.pause(if last.is_some() { SECOND_LOOK } else { POLL }).await?;
            let before = std::mem::replace(&mut last, quiet_pids(self));
            if last.is_some() && last == before {
                break;
            }
        }
        Ok(())
    }

    pub fn verdicts(&self) -> impl Iterator<Item = &Verdict> {
        self.updates.iter().filter_map(|update| {
            if let Update::Stop(verdict) = update { Some(&**verdict) } else { None }
        })
    }

    /// Whether every stop so far has its final verdict.
    pub fn is_settled(&self) -> bool {
        self.tracing.pump.engine.is_settled()
    }

    /// Gives the stops that have ended up to `limit` to become verdicts.
    pub async fn settle_verdicts(&mut self, limit: Duration) -> Result<()> {
        self.pump()?;
        self.until(self.now() + limit, Self::is_settled).await.map(drop)
    }

    pub fn has_exited(&self, pid: u32) -> bool {
        let exited = |verdict: &Verdict| {
            verdict.process.id.pid == pid && verdict.ending != crate::model::Ending::Running
        };
        self.service.is_over
            || (pid == self.service.pid && self.service.exit.is_some())
            || self.open.values().map(|verdict| &**verdict).chain(self.verdicts()).any(exited)
    }

    /// Closes the stops that are still open. What happens afterwards is cleaning up, and is not judged.
    pub fn end(&mut self) -> Result<()> {
        self.pump()?;
        self.tracing.pump.end(EndReason::Command)?;
        self.collect();
        Ok(())
    }

    pub fn pump(&mut self) -> Result<()> {
        self.tracing.pump.run()?;
        self.collect();
        Ok(())
    }

    fn collect(&mut self) {
        /// A service that is flooded with signals must not fill memory.
        const SIGNALS: usize = 10_000;
        for update in self.tracing.pump.out.updates.drain(..) {
            match &update {
                Update::Progress(verdict) => {
                    _ = self.open.insert(verdict.process.id.pid, Arc::clone(verdict));
                }
                Update::Stop(verdict) => {
                    self.open.remove(&verdict.process.id.pid);
                    self.updates.push(update);
                }
                Update::Signal(_) if self.updates.len() >= SIGNALS => {}
                Update::Signal(_) | Update::Lost { .. } => self.updates.push(update),
                // A round's findings are written once they are final.
                _ => {}
            }
        }
    }
}

async fn any_changed(jobs: &mut [Job]) {
    if jobs.is_empty() {
        return std::future::pending().await;
    }
    select_all(jobs.iter_mut().map(|job| Box::pin(job.changed()))).await;
}
