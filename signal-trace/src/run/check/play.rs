//! The moves that the rounds share: start, load, stop, clean up.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};

use super::{
    Check, container,
    job::{Job, Launch},
    load::Stream,
    running::RunningService,
};
use crate::{
    judge::{self, Leftover, Policy, Trial, Work},
    model::{Exit, Moment, Round, RoundName, Signal, Update, time::Brief},
    show::{self, check::quote},
};

/// The most that a busy machine is given to bring the work in flight.
const WORK_ARRIVES: Duration = Duration::from_secs(2);
/// The most that an exit, or a SIGKILL, is given to become a verdict.
const VERDICT_ARRIVES: Duration = Duration::from_secs(6);

/// Time for a verdict that waits out `--react` to come.
const SETTLE_MARGIN: Duration = Duration::from_millis(300);

/// Time for the kernel's count of what a closed port has refused to come.
const REFUSALS_ARRIVE: Duration =
    Duration::from_millis(signal_trace_ebpf::clients::NEWS_MILLISECONDS + 20);

pub(super) struct Played {
    pub round: Round,
    pub trial: Trial,
    /// The time that the service took to become ready.
    pub start: Duration,
    /// The time from the start of the work to the first signal.
    pub work_lead: Duration,
}

impl Check {
    /// Starts the service, lets `moves` play the round, ends all that is left, and has it judged.
    pub(super) async fn play(
        &mut self,
        trial: Trial,
        policy: Policy,
        moves: impl AsyncFnOnce(&mut RunningService<'_>) -> Result<()>,
    ) -> Result<Played> {
        let header = self.tracing.begin(&self.plan, policy)?;
        let began = self.tracing.pump.feed.now();
        let service = self.start_service().await?;
        self.tracing.record(header)?;
        let mut running = RunningService::new(&self.plan, &mut self.tracing, service, trial);
        let played = async {
            if running.trial.round != RoundName::Startup {
                let ready = running.await_ready().await?;
                if self.ready.is_none() {
                    warn_of_clients(&running);
                    self.ready = Some(ready);
                }
            }
            moves(&mut running).await?;
            running.end()
        };
        let played = played.await;

        let took = running.now() - began;
        let RunningService { service, work, load, trial, start, work_lead, mut updates, .. } =
            running;
        drop(load);
        let mut work_output = Vec::new();
        for job in work {
            let is_of_interest = played.is_err() || job.exit != Some(Exit::Code(0));
            work_output.extend(job.end().await.into_iter().filter(|_| is_of_interest));
        }
        let service_output = service.end().await;
        if let Err(error) = played {
            bail!(
                "{error:#}{}{}",
                quote("Its last output", &service_output),
                quote("The last output of the command beside it", &work_output)
            );
        }
        updates.retain(|update| !matches!(update, Update::Stop(_)));
        let round = Round {
            events: updates,
            service_output,
            work_output: if trial.work.has_failed() { work_output } else { Vec::new() },
            took,
            ..self.tracing.pump.engine.conclude(&trial)
        };
        Ok(Played { round, trial, start, work_lead })
    }

    async fn start_service(&mut self) -> Result<Job> {
        let (plan, marks) = (&self.plan, &mut self.tracing.marks);
        let (command, user) = (&plan.command, plan.user.as_deref());
        let mut service = match self.first_container.take() {
            Some(container) => container,
            None if plan.is_a_container() => Job::create(command, user, Some(marks)).await?.0,
            None => {
                Job::start(&Launch { command, user, pid1: plan.pid1, watched: true }, marks).await?
            }
        };
        service.awaited.clone_from(&plan.readiness.log);
        if !plan.is_a_container() {
            return Ok(service);
        }
        let patience = plan.readiness.timeout;
        let entered = tokio::time::timeout(patience, service.enter(marks)).await;
        entered.map_err(|_| anyhow!("the container had not started after {}", Brief(patience)))?
    }
}

fn warn_of_clients(running: &RunningService<'_>) {
    let client = running.members.iter().find(|member| container::is_a_client(&member.name));
    if let Some(client) = client.filter(|_| !running.plan.is_a_container()) {
        show::notice(format_args!(
            "{} is only a client, and its containers are neither judged nor removed; \
             to check one, make `docker run` or `podman run` the command itself",
            client.name
        ));
    }
}

impl RunningService<'_> {
    /// Puts `--load` and `--work` in flight, and sends the first signal. Returns when it was sent.
    pub async fn begin_stop(&mut self, signal: Signal) -> Result<Moment> {
        self.start_load();
        if !self.plan.work.is_empty() {
            self.put_in_flight(&self.plan.work).await?;
        } else if self.load.is_some() {
            self.pause(self.plan.work_delay).await?;
        }
        self.hold_load().await?;
        self.ask(signal).await
    }

    /// Sends the first signal, if the service and all its work are still running. Returns when.
    pub async fn ask(&mut self, signal: Signal) -> Result<Moment> {
        if !self.service.members().iter().any(|member| member.pid == self.trial.main) {
            self.until(self.now() + VERDICT_ARRIVES, |running| running.service.exit.is_some())
                .await?;
            bail!("the {} {} before it was asked to stop", self.noun(), self.service.ending());
        }
        let exit = self.work_exit();
        let name = |alone: &str| self.position_of(exit).map_or(alone.into(), |it| it.to_string());
        match exit {
            None => {
                self.lag_load();
                Ok(self.signal(signal, self.plan.group))
            }
            Some(Exit::Code(0)) if self.trial.round == RoundName::Budget => {
                bail!("--stuck-work finished; it must go on until the service ends it")
            }
            Some(Exit::Code(0)) => bail!(
                "nothing was tested: {} was over after {}, before the signal. Give it a request that lasts a second or more",
                name("--work"),
                Brief(self.work_lead)
            ),
            Some(exit) => bail!("{} {exit} before the service was asked to stop", name("the work")),
        }
    }

    pub async fn put_in_flight(&mut self, work: &[String]) -> Result<()> {
        self.start_and_wait(work, WORK_ARRIVES).await?;
        // Work that keeps a core busy from its start to its end never looks as if it had arrived.
        if self.work_exit() == Some(Exit::Code(0)) && self.work_lead > 2 * self.plan.work_delay {
            self.start_and_wait(work, Duration::ZERO).await?;
        }
        Ok(())
    }

    /// Waits out `--work-delay`, and then up to `patience` while anything is busy.
    async fn start_and_wait(&mut self, work: &[String], patience: Duration) -> Result<()> {
        let started = self.now();
        self.start_work(work).await?;
        self.until(started + self.plan.work_delay, |running| running.work_exit().is_some()).await?;
        // Under load the service might never go quiet.
        self.load.iter().for_each(Stream::hold);
        self.quiet(patience).await?;
        // Its exit may be waiting to be read.
        self.pause(Duration::ZERO).await?;
        self.work_lead = self.now() - started;
        Ok(())
    }

    /// Sees a stop through as a supervisor would: SIGKILL comes at the grace.
    pub async fn finish_stop(&mut self, asked: Moment) -> Result<()> {
        let deadline = asked + self.plan.grace();
        if !self
            .until(deadline, |running| {
                running.has_exited(running.trial.main) || running.is_ignored()
            })
            .await?
            || !self.has_exited(self.trial.main)
        {
            self.signal(Signal::KILL, true);
        }
        self.until(self.now() + VERDICT_ARRIVES, |running| running.has_exited(running.trial.main))
            .await?;
        let linger = self.now() + self.plan.policy.react;
        self.pump()?;
        // The others that were asked have the rest of the grace.
        if !self.until(deadline.max(linger + SETTLE_MARGIN), Self::is_settled).await? {
            self.signal(Signal::KILL, true);
            self.until(self.now() + VERDICT_ARRIVES, Self::is_settled).await?;
        }
        if !self.until(linger, |running| running.service.is_empty()).await? {
            let leftovers = self.service.listeners().into_iter().map(|member| Leftover {
                pid: member.pid,
                parent: member.parent,
                name: member.name,
                listens: !member.listening.is_empty(),
            });
            self.trial.leftovers = leftovers.collect();
        }
        Ok(())
    }

    /// Whether the request has been discarded by all who got it, so that waiting would change nothing.
    fn is_ignored(&self) -> bool {
        !self.open.is_empty()
            && self.verdicts().next().is_none()
            && self.open.values().all(|verdict| judge::is_discarded(verdict))
    }

    /// Waits for the work that was in flight, which has what is left of the grace.
    pub async fn finish_work(&mut self, asked: Moment) -> Result<()> {
        if self.work.is_empty() {
            return Ok(());
        }
        let deadline = (asked + self.plan.grace()).max(self.now() + self.plan.policy.react);
        self.until(deadline, |running| running.work.iter().all(|job| job.exit.is_some())).await?;
        let failure = self.work.iter().map(|job| job.exit).find(|it| *it != Some(Exit::Code(0)));
        self.trial.work = failure.map_or(Work::Finished, Work::Failed);
        if let Some(exit) = failure {
            self.trial.failed_work = self.position_of(exit);
            self.pause(REFUSALS_ARRIVE).await?;
        }
        Ok(())
    }
}
