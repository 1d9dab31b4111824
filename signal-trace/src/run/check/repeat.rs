//! The round `repeat`, which is timed to fit inside the drain that `stop` measured.

use std::time::Duration;

use anyhow::Result;

use super::{
    Check,
    round::{Round, RoundName},
    rounds::headline,
    running::RunningService,
};
use crate::{
    judge::Policy,
    model::{Ending, FindingKind, Role, SAME_REQUEST, Severity, Verdict, time::Brief},
};

/// Any sooner, a signal would be a duplicate and no repeat.
const GAP: Duration = SAME_REQUEST.saturating_add(Duration::from_millis(15));
/// The share of the drain, after the second signal, that each further signal is given to end it.
const SHARE: f64 = 0.4;
/// An exit that has used more of the drain than this has not clearly beaten it.
const CLEARLY: f64 = 0.9;
/// A stalled machine can send a signal too late to tell anything.
const TRIES: usize = 3;

impl Check {
    pub(super) async fn repeat(&mut self) -> Result<Round> {
        let drain = self
            .baseline
            .as_ref()
            .filter(|(stop, _)| stop.signals.iter().any(|step| step.disposition.is_taken()));
        let (drain, lead) =
            drain.map_or((Duration::ZERO, None), |(stop, seen)| (stop.drain, seen.work_lead));
        let react = drain.saturating_sub(GAP).mul_f64(SHARE).min(self.plan.policy.react);
        if react < GAP.min(self.plan.policy.react) {
            let why = if drain.is_zero() {
                "there was no drain to repeat the signal in".into()
            } else {
                format!("the drain took {}, too short to repeat the signal in", Brief(drain))
            };
            return Ok(self.not_exercised(&why));
        }
        for _ in 0..TRIES {
            let (mut round, seen) = self
                .play(
                    RoundName::Repeat,
                    Policy { react, ..self.plan.policy.clone() },
                    async |running, seen| {
                        let signal = running.plan.signal();
                        running.begin_stop(running.plan.work.as_deref(), signal, seen).await?;
                        // A signal to the whole tree still reaches the server when its launcher has gone.
                        let asked =
                            if running.plan.group { running.servers() } else { vec![running.main] };
                        let is_over = |running: &RunningService<'_>| {
                            asked.iter().all(|pid| running.has_exited(*pid))
                        };
                        for (wait, again) in [(GAP, true), (react.max(GAP), true), (react, false)] {
                            if running.until(running.now() + wait, is_over).await? {
                                running.pump()?;
                                return running
                                    .until(running.now() + react, RunningService::is_settled)
                                    .await
                                    .map(drop);
                            }
                            if again {
                                running.signal(signal, running.plan.group);
                            }
                        }
                        Ok(())
                    },
                )
                .await?;
            // Work that had a longer lead this time has that much less to go.
            let drain = drain.saturating_sub(
                seen.work_lead
                    .zip(lead)
                    .map_or(Duration::ZERO, |(now, then)| now.saturating_sub(then)),
            );
            if judge(&mut round, drain) {
                round.headline = tell(&round)?;
                self.abort = round
                    .chief()
                    .filter(|verdict| verdict.ending == Ending::Aborted)
                    .and_then(|verdict| verdict.exit);
                return Ok(round);
            }
        }
        Ok(self.not_exercised("the drain was over each time before the repeat could tell"))
    }

    fn not_exercised(&self, why: &str) -> Round {
        let mut round = Round::skipped(RoundName::Repeat, why);
        let never_drains = self
            .baseline
            .as_ref()
            .is_none_or(|(stop, _)| matches!(stop.ending, Ending::Terminated | Ending::Killed));
        let cure = match self.plan.work {
            _ if never_drains => "Make the first one drain, and use --work with a slow request.",
            Some(_) => "The service must wait for --work, which must last a second or more.",
            None => "Add --work with a slow request.",
        };
        let severity = if self.plan.work.is_some() { Severity::Warning } else { Severity::Note };
        round.raise(
            FindingKind::NotExercised,
            Some(severity),
            format!("A second signal was not tested. {cure}"),
        );
        round
    }
}

/// Corrects the engine's verdict by what it does not know: how long the `drain` takes. Returns
/// whether the round has told anything.
fn judge(round: &mut Round, drain: Duration) -> bool {
    /// A shorter drain can vary enough by itself to pass for an abort.
    const STEADY: Duration = Duration::from_secs(1);
    let swallowed = round.has(FindingKind::SwallowedRepeat);
    // The round gives a service less than `--react`, and what an abort leaves behind is not its subject.
    round.cap(
        &[
            FindingKind::NotForwarded,
            FindingKind::StopBlocked,
            FindingKind::GraceOverrun,
            FindingKind::NearMiss,
        ],
        Severity::Note,
    );
    let Some(chief) = round.chief_mut() else { return false };
    let Some(exit) = chief.exit else {
        return swallowed
            || chief.findings.iter().any(|finding| finding.kind == FindingKind::NeedsThirdSignal);
    };
    if repeats(chief) == 0 || chief.drain > drain.mul_f64(CLEARLY) {
        return swallowed && chief.ending != Ending::Aborted;
    }
    if !matches!(chief.ending, Ending::Drained | Ending::Failed) {
        return true;
    }
    if drain < STEADY {
        return false;
    }
    chief.ending = Ending::Aborted;
    chief.findings.retain(|finding| {
        !matches!(finding.kind, FindingKind::SwallowedRepeat | FindingKind::DirtyExit)
    });
    if exit.status() == 0 {
        let message = format!(
            "It exited 0 on a repeat, {} into a drain of {}, so the abort looks like a finished drain.",
            Brief(chief.drain),
            Brief(drain)
        );
        round.raise(FindingKind::AbortLooksClean, Some(Severity::Warning), message);
    }
    true
}

fn repeats(verdict: &Verdict) -> usize {
    verdict.signals.iter().filter(|step| step.role == Role::Repeat).count()
}

fn tell(round: &Round) -> Result<String> {
    Ok(match round.chief() {
        Some(chief) if chief.ending == Ending::Aborted => {
            format!(
                "{}, on the {} signal",
                headline(round)?,
                if repeats(chief) > 1 { "third" } else { "second" }
            )
        }
        Some(chief) if chief.ending == Ending::Running => {
            format!("still draining after {} signals", repeats(chief) + 1)
        }
        _ => headline(round)?,
    })
}
