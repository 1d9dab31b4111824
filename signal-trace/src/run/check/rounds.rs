//! What the rounds `stop`, `interrupt`, `budget` and `reload` do.

use anyhow::{Result, bail};

use super::{Check, play::Played, ready::Unready, running::RunningService};
use crate::{
    judge::{Reload, Work},
    model::{Exit, Round, RoundName, Signal},
    show::{self, words},
};

impl Check {
    /// One signal, with the work and the load in flight.
    pub(super) async fn stop_with(&mut self, name: RoundName, signal: Signal) -> Result<Played> {
        let mut played = self
            .play(self.trial(name), self.plan.policy.clone(), async |running| {
                running.try_load().await?;
                let asked = running.begin_stop(signal).await?;
                running.finish_stop(asked).await?;
                running.finish_work(asked).await?;
                running.finish_load(asked).await
            })
            .await?;
        let failed_before = played.trial.baseline.is_some_and(|stop| stop.work.has_failed());
        let work = match played.trial.work {
            Work::Failed(_) if failed_before => {
                "; the work failed as in the round stop, which answers for it"
            }
            Work::Failed(_) => "; the work failed",
            Work::Finished => "; the work finished",
            Work::NotGiven | Work::NotAwaited => "",
        };
        played.round.headline =
            headline(&played.round)? + work + &show::check::load(played.round.load);
        Ok(played)
    }

    pub(super) async fn stop(&mut self) -> Result<Round> {
        let played = self.stop_with(RoundName::Stop, self.plan.signal()).await?;
        Ok(self.stop.insert(played).round.clone())
    }

    pub(super) async fn budget(&mut self) -> Result<Round> {
        let Played { round, .. } = self
            .play(self.trial(RoundName::Budget), self.plan.policy.clone(), async |running| {
                running.put_in_flight(running.plan.stuck_work.as_slice()).await?;
                let asked = running.ask(running.plan.signal()).await?;
                running.finish_stop(asked).await
            })
            .await?;
        Ok(Round { headline: headline(&round)?, ..round })
    }

    pub(super) async fn reload(&mut self) -> Result<Round> {
        let Played { round, trial, .. } = self
            .play(self.trial(RoundName::Reload), self.plan.policy.clone(), async |running| {
                if running.survives_reload("first").await? {
                    running.break_config().await?;
                    running.survives_reload("second").await?;
                }
                Ok(())
            })
            .await?;
        let headline = match (&trial.reload, &self.plan.break_config) {
            (Some(_), _) => "it did not survive",
            (None, Some(_)) => "survived two reloads, the second with a broken configuration",
            (None, None) => "survived two reloads",
        };
        Ok(Round { headline: headline.into(), ..round })
    }
}

impl RunningService<'_> {
    async fn survives_reload(&mut self, which: &'static str) -> Result<bool> {
        let (sent, main, react) =
            (self.signal(Signal::HUP, false), self.trial.main, self.plan.policy.react);
        let has_exited = self.until(sent + react, |running| running.has_exited(main)).await?;
        let trouble = if has_exited { Some(Unready::Ended) } else { self.trouble().await? };
        let unready = match trouble {
            None => return Ok(true),
            Some(Unready::Ended) => None,
            Some(Unready::TimedOut(what)) => Some(what),
        };
        self.settle_verdicts(react).await?;
        self.trial.reload = Some(Reload { which, unready, exit: self.service.exit });
        Ok(false)
    }

    async fn break_config(&mut self) -> Result<()> {
        if self.plan.break_config.is_none() {
            return Ok(());
        }
        self.start_work(self.plan.break_config.as_slice()).await?;
        let deadline = self.now() + self.plan.readiness.timeout;
        self.until(deadline, |running| running.work_exit().is_some()).await?;
        match self.work_exit() {
            Some(Exit::Code(0)) => self.work.clear(),
            exit => bail!(
                "--break-config {}",
                exit.map_or("did not end".into(), |exit| exit.to_string())
            ),
        }
        Ok(())
    }
}

/// "drained: exited 0 after 0.5s". A round with no stop must not pass, so that is an error.
pub(super) fn headline(round: &Round) -> Result<String> {
    let Some(verdict) = round.chief() else {
        bail!("the {} round saw no stop; the signal may not have been allowed", round.name);
    };
    Ok(if verdict.exit.is_some() { words::ending(verdict) } else { words::outcome(verdict) })
}
