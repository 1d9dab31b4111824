//! The round `repeat`, which is timed to fit inside the drain that `stop` measured.

use std::time::Duration;

use anyhow::Result;

use super::{Check, play::Played, rounds::headline, running::RunningService};
use crate::{
    judge::{self, Policy},
    model::{Ending, Role, Round, RoundName, SAME_REQUEST, time::Brief},
};

/// Any sooner, a signal would be a duplicate and no repeat.
const GAP: Duration = SAME_REQUEST.saturating_add(Duration::from_millis(15));
/// The share of the drain, after the second signal, that each further signal is given to end it.
const SHARE: f64 = 0.4;
/// A stalled machine can send a signal too late to tell anything.
const TRIES: usize = 3;

/// The drain that `stop` measured.
#[derive(Clone, Copy, Default)]
struct Measured {
    drain: Duration,
    work_lead: Duration,
}

impl Check {
    pub(super) async fn repeat(&mut self) -> Result<Round> {
        let measured = self.measured().unwrap_or_default();
        let react = measured.drain.saturating_sub(GAP).mul_f64(SHARE).min(self.plan.policy.react);
        if react < GAP.min(self.plan.policy.react) {
            let why = if measured.drain.is_zero() {
                "there was no drain to repeat the signal in".into()
            } else {
                format!(
                    "the drain took {}, too short to repeat the signal in",
                    Brief(measured.drain)
                )
            };
            return Ok(self.skip(RoundName::Repeat, &why));
        }
        for _ in 0..TRIES {
            let policy = Policy { react, ..self.plan.policy.clone() };
            let Played { round, trial, .. } = self
                .play(self.trial(RoundName::Repeat), policy, async |running| {
                    running.ask_again(measured, react).await
                })
                .await?;
            if judge::repeat_has_told(&round, &trial) {
                self.abort =
                    round.chief().filter(|it| it.ending == Ending::Aborted).and_then(|it| it.exit);
                return Ok(Round { headline: tell(&round)?, ..round });
            }
        }
        Ok(self
            .skip(RoundName::Repeat, "the drain was over each time before the repeat could tell"))
    }

    fn measured(&self) -> Option<Measured> {
        let stop = self.stop.as_ref()?;
        let chief = stop.round.chief()?;
        let has_drained = chief.signals.iter().any(|step| step.disposition.is_taken());
        has_drained.then_some(Measured { drain: chief.drain, work_lead: stop.work_lead })
    }
}

impl RunningService<'_> {
    /// Sends a request, a second soon after it, and a third `react` after that.
    async fn ask_again(&mut self, measured: Measured, react: Duration) -> Result<()> {
        let (plan, signal) = (self.plan, self.plan.signal());
        self.begin_stop(signal).await?;
        // Work that had a longer lead this time has that much less to go.
        let head_start = self.work_lead.saturating_sub(measured.work_lead);
        self.trial.usual_drain = Some(measured.drain.saturating_sub(head_start));

        // A signal to the whole tree still reaches the server when its launcher has gone.
        let asked = if plan.group { self.trial.servers.clone() } else { vec![self.trial.main] };
        let is_over = |running: &Self| asked.iter().all(|pid| running.has_exited(*pid));
        for (wait, again) in [(GAP, true), (react.max(GAP), true), (react, false)] {
            if self.until(self.now() + wait, is_over).await? {
                return self.settle_verdicts(react).await;
            }
            if again {
                self.signal(signal, plan.group);
            }
        }
        Ok(())
    }
}

fn tell(round: &Round) -> Result<String> {
    let steps = round.chief().into_iter().flat_map(|chief| &chief.signals);
    let repeats = steps.filter(|step| step.role == Role::Repeat).count();
    Ok(match round.chief().map(|chief| chief.ending) {
        Some(Ending::Aborted) => {
            format!(
                "{}, on the {} signal",
                headline(round)?,
                if repeats > 1 { "third" } else { "second" }
            )
        }
        Some(Ending::Running) => format!("still draining after {} signals", repeats + 1),
        _ => headline(round)?,
    })
}
