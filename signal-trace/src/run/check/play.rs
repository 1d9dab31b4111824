//! The moves that the rounds share: start, load, stop, clean up.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};

use super::{
    Check,
    round::{Round, RoundName},
    running::RunningService,
};
use crate::{
    judge::Policy,
    model::{Exit, FindingKind, Moment, Name, Severity, Signal, time::Brief},
    observe::host,
};

/// The most that a busy machine is given to bring the work in flight.
const WORK_ARRIVES: Duration = Duration::from_secs(2);
/// The most that an exit, or a SIGKILL, is given to become a verdict.
const VERDICT_ARRIVES: Duration = Duration::from_secs(6);

/// Time for a verdict that waits out `--react` to come.
const SETTLE_MARGIN: Duration = Duration::from_millis(300);

/// What a round saw besides its verdicts.
#[derive(Default)]
pub(super) struct Seen {
    /// From the start of the work to the first signal, if it was still in flight then.
    pub work_lead: Option<Duration>,
    /// How the work went wrong.
    pub work_failure: Option<String>,
    /// What was still running, unasked, after the main process had gone.
    pub leftovers: Vec<host::Member>,
}

impl Check {
    /// Starts the service, lets `moves` play the round, and ends all that is left.
    pub(super) async fn play(
        &mut self,
        name: RoundName,
        policy: Policy,
        moves: impl AsyncFnOnce(&mut RunningService<'_>, &mut Seen) -> Result<()>,
    ) -> Result<(Round, Seen)> {
        let mut running = RunningService::open(&self.plan, &mut self.tracing, policy).await?;
        let (began, mut seen) = (running.now(), Seen::default());
        let played = async {
            let ready = running.await_ready().await?;
            self.ready.get_or_insert(ready);
            moves(&mut running, &mut seen).await?;
            running.end()
        };
        let played = played.await;

        let mut round = Round::new(name, std::mem::take(&mut running.updates));
        for process in round.stops.iter_mut().map(|verdict| &mut verdict.process) {
            process.runtime = process.runtime.or(running.runtimes.get(&process.id.pid).copied());
        }
        let daemon = running
            .members
            .iter()
            .find(|member| member.pid == running.main && member.pid != running.service.pid);
        let daemon = daemon.map(|member| format!("{} ({})", member.name, member.pid));
        (round.main, round.servers, round.took) =
            (running.main, running.servers(), running.now() - began);
        let work_output = match running.work.take() {
            Some(work) => work.end().await,
            None => Vec::new(),
        };
        round.service_output = running.service.end().await;
        if let Err(error) = played {
            return Err(anyhow!(
                "{error:#}{}{}",
                quote("Its last output", &round.service_output),
                quote("The last output of the command beside it", &work_output)
            ));
        }
        round.work_output = seen.work_failure.as_ref().map_or(Vec::new(), |_| work_output);

        round.tighten();
        if let Some(daemon) = daemon.filter(|_| name == RoundName::Stop) {
            round.raise(FindingKind::Daemonized, None, format!("The command exited 0 and left {daemon} running, so a supervisor would signal the wrong process."));
        }
        if let Some(first) =
            seen.leftovers.first().filter(|_| !round.has(FindingKind::NotForwarded))
        {
            let severity = seen
                .leftovers
                .iter()
                .all(|member| member.listening.is_empty())
                .then_some(Severity::Warning);
            let message = format!(
                "{} ({}) was never asked to stop, and was still running {} after the main process had gone.",
                first.name,
                first.pid,
                Brief(self.plan.policy.react)
            );
            round.raise(FindingKind::NotForwarded, severity, message);
        }
        Ok((round, seen))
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
    pub async fn begin_stop(
        &mut self,
        work: Option<&str>,
        signal: Signal,
        seen: &mut Seen,
    ) -> Result<Moment> {
        let started = self.now();
        if let Some(work) = work {
            self.start_work(work).await?;
            self.until(started + self.plan.work_delay, |running| running.work_exit().is_some())
                .await?;
            self.quiet(WORK_ARRIVES).await?;
        }
        let gone = !host::survey(self.service.root()).iter().any(|member| member.pid == self.main);
        match self.work_exit() {
            _ if gone => {
                self.until(self.now() + VERDICT_ARRIVES, |running| running.service.exit.is_some())
                    .await?;
                bail!("the command {} before it was asked to stop", self.service.ending())
            }
            Some(exit) if exit != Exit::Code(0) => {
                bail!("the work {exit} before the service was asked to stop")
            }
            Some(_) => {}
            None => seen.work_lead = work.map(|_| self.now() - started),
        }
        Ok(self.signal(signal, self.plan.group))
    }

    /// Sees a stop through as a supervisor would: SIGKILL comes at the grace.
    pub async fn finish_stop(&mut self, asked: Moment, seen: &mut Seen) -> Result<()> {
        let deadline = asked + self.plan.grace();
        if !self
            .until(deadline, |running| running.has_exited(running.main) || running.is_ignored())
            .await?
            || !self.has_exited(self.main)
        {
            self.signal(Signal::KILL, true);
        }
        self.until(self.now() + VERDICT_ARRIVES, |running| running.has_exited(running.main))
            .await?;
        let linger = self.now() + self.plan.policy.react;
        self.pump()?;
        // The others that were asked have the rest of the grace.
        if !self.until(deadline.max(linger + SETTLE_MARGIN), Self::is_settled).await? {
            self.signal(Signal::KILL, true);
            self.until(self.now() + VERDICT_ARRIVES, Self::is_settled).await?;
        }
        if !self.until(linger, |running| running.service.is_over).await? {
            seen.leftovers = host::listeners(self.service.root());
            seen.leftovers.sort_by_key(|member| member.listening.is_empty());
        }
        Ok(())
    }

    /// Whether the request has been discarded by all who got it, so that waiting would change nothing.
    fn is_ignored(&self) -> bool {
        let ignored = |verdict: &crate::model::Verdict| {
            verdict.findings.iter().any(|finding| finding.kind == FindingKind::StopIgnored)
        };
        !self.open.is_empty()
            && self.verdicts().next().is_none()
            && self.open.values().all(|verdict| ignored(verdict))
    }

    /// Waits for the work that was in flight, which has what is left of the grace.
    pub async fn finish_work(&mut self, asked: Moment, seen: &mut Seen) -> Result<()> {
        if seen.work_lead.is_some() {
            let deadline = (asked + self.plan.grace()).max(self.now() + self.plan.policy.react);
            self.until(deadline, |running| running.work_exit().is_some()).await?;
            seen.work_failure = match self.work_exit() {
                Some(Exit::Code(0)) => None,
                Some(exit) => Some(exit.to_string()),
                None => Some("never finished".into()),
            };
        }
        Ok(())
    }
}
