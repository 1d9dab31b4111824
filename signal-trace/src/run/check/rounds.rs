//! The rounds `stop`, `interrupt`, `budget` and `reload`: what each does, and what it wants.

use anyhow::{Result, bail, ensure};

use super::{
    Check,
    play::Seen,
    ready::Unready,
    round::{Round, RoundName},
    running::RunningService,
};
use crate::{
    model::{Ending, Exit, FindingKind, Severity, Signal, time::Brief},
    show::words,
};

impl Check {
    /// One signal, with the work in flight.
    async fn stop_with(&mut self, name: RoundName, signal: Signal) -> Result<(Round, Seen)> {
        let policy = self.plan.policy.clone();
        let (mut round, seen) = self
            .play(name, policy, async |running, seen| {
                let asked = running.begin_stop(running.plan.work.as_deref(), signal, seen).await?;
                running.finish_stop(asked, seen).await?;
                running.finish_work(asked, seen).await
            })
            .await?;
        let work = match (&seen.work_failure, seen.work_lead, &self.plan.work) {
            (Some(_), ..) => "; the work failed",
            (None, Some(_), _) => "; the work finished",
            (None, None, Some(_)) => "; the work was over before the signal",
            (None, None, None) => "",
        };
        round.headline = headline(&round)? + work;
        Ok((round, seen))
    }

    pub(super) async fn stop(&mut self) -> Result<Round> {
        let signal = self.plan.signal();
        let (mut round, seen) = self.stop_with(RoundName::Stop, signal).await?;
        if let Some(failure) = &seen.work_failure {
            round.raise(
                FindingKind::WorkDropped,
                None,
                format!("The work that was in flight at the {signal} {failure}."),
            );
        }
        self.baseline = round.chief().cloned().map(|verdict| (verdict, seen));
        Ok(round)
    }

    pub(super) async fn interrupt(&mut self) -> Result<Round> {
        use FindingKind as K;
        if self.baseline.as_ref().is_some_and(|(stop, _)| stop.ending == Ending::Killed) {
            return Ok(Round::skipped(
                RoundName::Interrupt,
                "SIGTERM did not stop it, so there is nothing to compare with",
            ));
        }
        let (mut round, seen) = self.stop_with(RoundName::Interrupt, Signal::INT).await?;
        // Supervisors send SIGTERM, so what only SIGINT gets wrong is a lesser fault.
        round.cap(
            &[K::NoDrain, K::DirtyExit, K::StopIgnored, K::StopBlocked, K::NotForwarded],
            Severity::Warning,
        );
        if let Some(((stop, stop_seen), ending)) =
            self.baseline.as_ref().zip(round.chief().map(|verdict| verdict.ending))
        {
            let told = |ending, seen: &Seen| {
                format!(
                    "{ending}{}",
                    if seen.work_failure.is_some() { " with the work dropped" } else { "" }
                )
            };
            let (by_interrupt, by_term) = (told(ending, &seen), told(stop.ending, stop_seen));
            if by_interrupt != by_term {
                round.raise(
                    K::InterruptDiffers,
                    None,
                    format!("SIGINT left it {by_interrupt}, and SIGTERM left it {by_term}."),
                );
            }
        }
        Ok(round)
    }

    pub(super) async fn budget(&mut self, stuck_work: &str) -> Result<Round> {
        let policy = self.plan.policy.clone();
        let (mut round, _) = self
            .play(RoundName::Budget, policy, async |running, seen| {
                let asked =
                    running.begin_stop(Some(stuck_work), running.plan.signal(), seen).await?;
                ensure!(
                    seen.work_lead.is_some(),
                    "--stuck-work finished; it must go on until the service ends it"
                );
                running.finish_stop(asked, seen).await
            })
            .await?;
        // Giving up late, with a failure, is just what is wanted here.
        for verdict in &mut round.stops {
            verdict.findings.retain(|finding| {
                !matches!(finding.kind, FindingKind::DirtyExit | FindingKind::NearMiss)
            });
        }
        round.headline = headline(&round)?;
        let gave_up = round
            .chief()
            .filter(|verdict| matches!(verdict.ending, Ending::Drained | Ending::Failed))
            .and_then(|verdict| verdict.exit);
        let drained = self
            .baseline
            .as_ref()
            .filter(|(stop, _)| stop.ending == Ending::Drained)
            .and_then(|(stop, _)| stop.exit);
        for (other, what) in [(drained, "a finished drain"), (self.abort, "an abort")] {
            if let Some(exit) = gave_up.filter(|exit| {
                other.map(Exit::status) == Some(exit.status())
                    && !round.has(FindingKind::AbortLooksClean)
            }) {
                let message = format!(
                    "It {exit} with work unfinished, as it does after {what}, so the two look alike."
                );
                round.raise(FindingKind::AbortLooksClean, Some(Severity::Warning), message);
            }
        }
        Ok(round)
    }

    pub(super) async fn reload(&mut self) -> Result<Round> {
        let (policy, mut trouble) = (self.plan.policy.clone(), None);
        let (mut round, _) = self
            .play(RoundName::Reload, policy, async |running, _| {
                for which in ["first", "second"] {
                    let sent = running.signal(Signal::HUP, false);
                    running
                        .until(sent + running.plan.policy.react, |running| {
                            running.has_exited(running.main)
                        })
                        .await?;
                    let unready = if running.has_exited(running.main) {
                        Some(Unready::Ended)
                    } else {
                        running.trouble().await?
                    };
                    trouble = unready.map(|unready| match unready {
                        Unready::Ended => {
                            format!("It {} after the {which} SIGHUP.", running.service.ending())
                        }
                        Unready::TimedOut(what) => {
                            format!("It was no longer ready after the {which} SIGHUP: {what}.")
                        }
                    });
                    if trouble.is_some() {
                        running.pump()?;
                        return running
                            .until(
                                running.now() + running.plan.policy.react,
                                RunningService::is_settled,
                            )
                            .await
                            .map(drop);
                    }
                    if let Some(command) =
                        running.plan.break_config.as_deref().filter(|_| which == "first")
                    {
                        running.start_work(command).await?;
                        running
                            .until(running.now() + running.plan.readiness.timeout, |running| {
                                running.work_exit().is_some()
                            })
                            .await?;
                        match running.work_exit() {
                            Some(Exit::Code(0)) => running.work = None,
                            exit => bail!(
                                "--break-config {}",
                                exit.map_or("did not end".into(), |exit| exit.to_string())
                            ),
                        }
                    }
                }
                Ok(())
            })
            .await?;
        round.headline = match &trouble {
            Some(_) => "it did not survive".into(),
            None if self.plan.break_config.is_some() => {
                "survived two reloads, the second with a broken configuration".into()
            }
            None => "survived two reloads".into(),
        };
        if let Some(trouble) = trouble.filter(|_| !round.has(FindingKind::DiedOnReload)) {
            round.raise(FindingKind::DiedOnReload, None, trouble);
        }
        Ok(round)
    }
}

/// "drained: exited 0 after 0.5s". A round with no stop must not pass, so that is an error.
pub(super) fn headline(round: &Round) -> Result<String> {
    let Some(verdict) = round.chief() else {
        bail!("the {} round saw no stop; the signal may not have been allowed", round.name);
    };
    Ok(verdict.exit.map_or_else(
        || words::outcome(verdict),
        |exit| format!("{}: {exit} after {}", verdict.ending, Brief(verdict.drain)),
    ))
}
