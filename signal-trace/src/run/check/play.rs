//! The moves that the rounds share: start, load, stop, clean up.

use std::time::Duration;

use anyhow::{Result, bail};

use super::{Check, running::RunningService};
use crate::{
    judge::{self, Leftover, Policy, Trial, Work},
    model::{Exit, Moment, Name, Round, RoundName, Signal, Update, time::Brief},
    observe::host,
};

/// The most that a busy machine is given to bring the work in flight.
const WORK_ARRIVES: Duration = Duration::from_secs(2);
/// The most that an exit, or a SIGKILL, is given to become a verdict.
const VERDICT_ARRIVES: Duration = Duration::from_secs(6);

/// Time for a verdict that waits out `--react` to come.
const SETTLE_MARGIN: Duration = Duration::from_millis(300);

pub(super) struct Played {
    pub round: Round,
    pub trial: Trial,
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
        let mut running =
            RunningService::open(&self.plan, &mut self.tracing, policy, trial).await?;
        let began = running.now();
        let played = async {
            let ready = running.await_ready().await?;
            self.ready.get_or_insert(ready);
            moves(&mut running).await?;
            running.end()
        };
        let played = played.await;

        let took = running.now() - began;
        let RunningService { service, work, trial, work_lead, mut updates, .. } = running;
        let work_output = match work {
            Some(work) => work.end().await,
            None => Vec::new(),
        };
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
        Ok(Played { round, trial, work_lead })
    }
}

fn quote(title: &str, lines: &[Name]) -> String {
    if lines.is_empty() {
        String::new()
    } else {
        format!("\n{title}:\n{}", crate::show::check::quoted(lines))
    }
}

impl RunningService<'_> {
    /// Puts `work` in flight, if there is any, and sends the first signal. Returns when it was sent.
    pub async fn begin_stop(&mut self, work: Option<&str>, signal: Signal) -> Result<Moment> {
        if let Some(work) = work {
            self.put_in_flight(work).await?;
        }
        if !host::survey(self.service.root()).iter().any(|member| member.pid == self.trial.main) {
            self.until(self.now() + VERDICT_ARRIVES, |running| running.service.exit.is_some())
                .await?;
            bail!("the command {} before it was asked to stop", self.service.ending());
        }
        match self.work_exit() {
            None => Ok(self.signal(signal, self.plan.group)),
            Some(Exit::Code(0)) if self.trial.round == RoundName::Budget => {
                bail!("--stuck-work finished; it must go on until the service ends it")
            }
            Some(Exit::Code(0)) => bail!(
                "nothing was tested: --work was over after {}, before the signal. Give it a request that lasts a second or more",
                Brief(self.work_lead)
            ),
            Some(exit) => bail!("the work {exit} before the service was asked to stop"),
        }
    }

    async fn put_in_flight(&mut self, work: &str) -> Result<()> {
        self.start_and_wait(work, WORK_ARRIVES).await?;
        // Work that keeps a core busy from its start to its end never looks as if it had arrived.
        if self.work_exit() == Some(Exit::Code(0)) && self.work_lead > 2 * self.plan.work_delay {
            self.start_and_wait(work, Duration::ZERO).await?;
        }
        Ok(())
    }

    /// Waits out `--work-delay`, and then up to `patience` while anything is busy.
    async fn start_and_wait(&mut self, work: &str, patience: Duration) -> Result<()> {
        let started = self.now();
        self.start_work(work).await?;
        self.until(started + self.plan.work_delay, |running| running.work_exit().is_some()).await?;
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
        if !self.until(linger, |running| running.service.is_over).await? {
            let leftovers =
                host::listeners(self.service.root()).into_iter().map(|member| Leftover {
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
        if self.work.is_some() {
            let deadline = (asked + self.plan.grace()).max(self.now() + self.plan.policy.react);
            self.until(deadline, |running| running.work_exit().is_some()).await?;
            self.trial.work = match self.work_exit() {
                Some(Exit::Code(0)) => Work::Finished,
                exit => Work::Failed(exit),
            };
        }
        Ok(())
    }
}
