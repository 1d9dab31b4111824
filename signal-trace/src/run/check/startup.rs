//! The round `startup`, which asks in the middle of the start that `stop` measured.

use std::time::Duration;

use anyhow::Result;

use super::{Check, play::Played, rounds::headline};
use crate::model::{Round, RoundName, time::Brief};

/// No program has a handler in its first moments, so a start that is shorter than this is not judged.
const SHORTEST_START: Duration = Duration::from_millis(400);

impl Check {
    pub(super) async fn startup(&mut self) -> Result<Round> {
        let start = self.stop.as_ref().map(|stop| stop.start).unwrap_or_default();
        if start < SHORTEST_START {
            let why = format!("it was ready in {}, too soon to be asked before", Brief(start));
            return Ok(self.skip(RoundName::Startup, &why));
        }
        let wait = (start / 2).min(self.plan.policy.react);
        let Played { round, .. } = self
            .play(self.trial(RoundName::Startup), self.plan.policy.clone(), async |running| {
                running.pause(wait).await?;
                running.find_main().await?;
                let asked = running.ask(running.plan.signal()).await?;
                running.finish_stop(asked).await
            })
            .await?;
        let when = format!("asked {} into a start of {}", Brief(wait), Brief(start));
        Ok(Round { headline: format!("{}; {when}", headline(&round)?), ..round })
    }
}
