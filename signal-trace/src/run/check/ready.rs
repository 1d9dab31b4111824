//! Waits until the service is ready to be stopped.

use std::{collections::VecDeque, slice, time::Duration};

use anyhow::{Result, bail, ensure};

use super::running::{POLL, RunningService};
use crate::{
    model::{Exit, Moment, time::Brief},
    observe::host::{self, Member},
};

/// A service that listens may have yet to install its handler, so it gets this long to go quiet.
const LAST_TOUCHES: Duration = Duration::from_secs(1);
/// The pause between tries of `--ready-cmd`.
const RETRY: Duration = Duration::from_millis(25);
/// A service that never goes quiet counts as settled after this long.
const BUSY_FOR_GOOD: Duration = Duration::from_secs(5);

/// All that are given must hold. With none, the service has to settle.
pub struct Readiness {
    pub port: Option<u16>,
    pub log: Option<regex::bytes::Regex>,
    pub command: Option<String>,
    pub delay: Option<Duration>,
    pub timeout: Duration,
}

/// Why a service is not ready.
#[derive(Debug, strum::Display)]
pub(super) enum Unready {
    Ended,
    /// With what did not happen.
    TimedOut(String),
}

impl std::error::Error for Unready {}

impl RunningService<'_> {
    /// Returns how readiness was decided, in words.
    pub async fn await_ready(&mut self) -> Result<String> {
        let began = self.now();
        let how = match self.wait(began).await {
            Ok(how) => how,
            Err(error) => match error.downcast()? {
                Unready::TimedOut(what) => bail!(
                    "the {} was not ready after {}: {what}",
                    self.noun(),
                    Brief(self.plan.readiness.timeout)
                ),
                Unready::Ended => return Err(self.ended_early()),
            },
        };
        self.start = self.now() - began;
        self.quiet(LAST_TOUCHES).await?;
        self.find_main().await?;
        let terms = if self.plan.is_a_container() {
            format!(
                "; it is stopped with {}, and has {}",
                self.plan.signal(),
                Brief(self.plan.grace())
            )
        } else {
            String::new()
        };
        Ok(format!("ready in {}: {how}{terms}", Brief(self.start)))
    }

    /// Notes the service's processes, and which of them is to be signalled.
    pub async fn find_main(&mut self) -> Result<()> {
        self.members = self.service.listeners();
        self.trial.programs = self
            .members
            .iter()
            .take(8)
            .filter_map(|member| Some((member.pid, host::program(member.pid)?)))
            .collect();
        // A command that has forked away leaves its daemon to the reaper.
        let main = self
            .members
            .iter()
            .find(|member| member.pid == self.service.pid)
            .or(self.members.first());
        match main.map(|member| member.pid) {
            Some(main) if !self.has_failed() => self.set_main(main),
            _ => {
                self.until(self.now() + LAST_TOUCHES, |running| running.service.exit.is_some())
                    .await?;
                Err(self.ended_early())
            }
        }
    }

    /// Why it no longer passes the tests of readiness that can be repeated.
    pub async fn trouble(&mut self) -> Result<Option<Unready>> {
        let deadline = self.now() + self.plan.readiness.timeout.min(self.plan.grace());
        self.probe(deadline).await.err().map(anyhow::Error::downcast).transpose()
    }

    fn ended_early(&self) -> anyhow::Error {
        let exit = self.service.ending();
        let hint = if (self.plan.pid1 || self.plan.is_a_container())
            && self.service.exit == Some(Exit::Code(0))
        {
            "; a daemon cannot outlive its PID 1"
        } else {
            ""
        };
        anyhow::anyhow!("the {} {exit} before it was ready{hint}", self.noun())
    }

    /// Exit 0 with something left running is a daemon's way of starting.
    fn has_failed(&self) -> bool {
        self.service.is_over || self.service.exit.is_some_and(|exit| exit != Exit::Code(0))
    }

    async fn wait(&mut self, began: Moment) -> Result<String> {
        let readiness = &self.plan.readiness;
        let deadline = began + readiness.timeout;
        let mut how = Vec::new();
        if let Some(delay) = readiness.delay {
            if self.until(began + delay, Self::has_failed).await? {
                bail!(Unready::Ended);
            }
            how.push(format!("{} had passed", Brief(delay)));
        }
        if let Some(log) = &readiness.log {
            self.until(deadline, |running| {
                running.service.awaited.is_none() || running.has_failed()
            })
            .await?;
            if self.service.awaited.is_some() {
                let what = format!(
                    "no line of its output matched {log}; a program may hold its output back when that is a pipe"
                );
                bail!(if self.has_failed() { Unready::Ended } else { Unready::TimedOut(what) });
            }
            how.push("its output matched".into());
        }
        how.extend(self.probe(deadline).await?);
        if how.is_empty() { self.settle(deadline).await } else { Ok(how.join(", and ")) }
    }

    /// Waits for the port, and then for the command. A port that some other process holds does not count.
    async fn probe(&mut self, deadline: Moment) -> Result<Vec<String>> {
        let readiness = &self.plan.readiness;
        let mut passed = Vec::new();
        while let Some(port) = readiness.port.filter(|_| passed.is_empty()) {
            let addresses: Vec<_> =
                self.service.listeners().into_iter().flat_map(|member| member.listening).collect();
            if addresses.iter().any(|address| address.raw().ends_with(&format!(":{port}"))) {
                passed.push(format!("it listened on port {port}"));
            } else {
                let elsewhere = addresses
                    .first()
                    .map_or(String::new(), |address| format!(", though it did on {address}"));
                self.retry(POLL, deadline, format!("it did not listen on port {port}{elsewhere}"))
                    .await?;
            }
        }
        while let Some(command) = &readiness.command {
            self.start_work(slice::from_ref(command)).await?;
            self.until(deadline, |running| running.work_exit().is_some() || running.has_failed())
                .await?;
            let exit = self.work.pop().and_then(|probe| probe.exit);
            if exit == Some(Exit::Code(0)) {
                passed.push("--ready-cmd passed".into());
                break;
            }
            let last = exit.map_or("did not end".into(), |exit| format!("last {exit}"));
            self.retry(RETRY, deadline, format!("--ready-cmd {last}")).await?;
        }
        Ok(passed)
    }

    /// Pauses before another try, or fails with what is still `lacking`.
    async fn retry(&mut self, pause: Duration, deadline: Moment, lacking: String) -> Result<()> {
        ensure!(!self.until(self.now() + pause, Self::has_failed).await?, Unready::Ended);
        ensure!(self.now() < deadline, Unready::TimedOut(lacking));
        Ok(())
    }

    /// The less a service shows of being ready, the longer it has to stay quiet.
    async fn settle(&mut self, deadline: Moment) -> Result<String> {
        const LOOK: Duration = Duration::from_millis(10);
        let (began, signal) = (self.now(), self.plan.signal());
        let mut looks: VecDeque<(Moment, bool)> = VecDeque::new();
        loop {
            let (members, now) = (self.service.listeners(), self.now());
            let address = members.iter().flat_map(|member| &member.listening).next();
            // A shell blocks every signal for a moment as it forks, and a launcher's handler says nothing of its child.
            let takes = |member: &Member| member.takes.contains(signal);
            let (sign, quiet) = match address {
                Some(address) => (format!("it listened on {address}"), Duration::from_millis(40)),
                None if members.iter().all(takes) => {
                    (format!("it had a handler for {signal}"), Duration::from_millis(400))
                }
                None => ("it had no listener, no handler".into(), Duration::from_secs(1)),
            };
            let is_busy = members.iter().any(|member| member.busy);
            looks.push_back((now, is_busy));
            let recent: Vec<_> = looks.iter().filter(|(at, _)| now - *at <= quiet).collect();
            // A runtime's own timers wake it now and then.
            let mostly_idle =
                recent.iter().filter(|(_, busy)| *busy).count() * 5 <= recent.len() && !is_busy;
            if now - began >= quiet && recent.len() > 1 && mostly_idle {
                return Ok(format!(
                    "{sign} and had been idle for {}; a --ready option is surer",
                    Brief(quiet)
                ));
            }
            if now - began >= BUSY_FOR_GOOD && (address.is_some() || members.iter().all(takes)) {
                return Ok(format!("{sign}, though it never went idle; a --ready option is surer"));
            }
            looks.retain(|(at, _)| now - *at <= LAST_TOUCHES);
            let lacking = "it never settled; say when it is ready with a --ready option";
            self.retry(LOOK, deadline, lacking.into()).await?;
        }
    }
}
