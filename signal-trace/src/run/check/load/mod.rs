//! `--load`: plays a load balancer that hears of the stop only after `--lag`.

mod request;
mod stream;

use std::time::Duration;

use anyhow::{Result, bail};

pub use self::request::Url;
pub(super) use self::stream::Stream;
use super::running::{POLL, RunningService};
use crate::model::{Moment, time::Brief};

/// The most that the last request before the signal is given to reach the server.
const ARRIVAL: Duration = Duration::from_millis(100);
/// The stream ends this much before the lag does, so that a server which waits just that long passes.
const MARGIN: Duration = Duration::from_millis(50);

impl RunningService<'_> {
    /// Sends one request, so that a wrong URL is not blamed on the stop.
    pub async fn try_load(&mut self) -> Result<()> {
        let Some(url) = &self.plan.load else { return Ok(()) };
        let patience = self.plan.readiness.timeout;
        let outcome = tokio::select! {
            outcome = url.get(|| ()) => outcome,
            paused = self.pause(patience) => {
                paused?;
                bail!("--load got no whole answer in {}", Brief(patience))
            }
        };
        match outcome {
            Ok(status) if status.is_client_error() => bail!("--load got {status}"),
            Ok(_) => Ok(()),
            Err(failure) => bail!("--load {failure} before the service was asked to stop"),
        }
    }

    /// Leaves no request on its way, since no server can answer one that crosses the closing of its port.
    pub async fn hold_load(&mut self) -> Result<()> {
        let Some(load) = &self.load else { return Ok(()) };
        load.hold();
        self.poll_load(self.now() + ARRIVAL, Stream::has_connected_all).await?;
        self.quiet(ARRIVAL).await?;
        match self.load.as_ref().and_then(Stream::first_failure) {
            Some(failure) => bail!("--load {failure} before the service was asked to stop"),
            None => Ok(()),
        }
    }

    /// Call it just before the signal.
    pub fn lag_load(&self) {
        if let Some(load) = &self.load {
            load.lag(self.plan.lag.saturating_sub(MARGIN));
        }
    }

    /// Waits out the lag and then the requests, once the service has gone.
    pub async fn finish_load(&mut self, asked: Moment) -> Result<()> {
        if self.load.is_some() {
            self.until(asked + self.plan.lag, |_| false).await?;
            self.poll_load(self.now() + self.plan.policy.react, Stream::has_ended_all).await?;
            // Nothing in a container outlives its init.
            let main = self.verdicts().find(|verdict| verdict.process.id.pid == self.trial.main);
            let lived = main.filter(|_| self.plan.is_a_container()).map(|verdict| verdict.drain);
            self.trial.load = self.load.take().and_then(|load| load.tally(self.plan.lag, lived));
        }
        Ok(())
    }

    async fn poll_load(&mut self, deadline: Moment, done: fn(&Stream) -> bool) -> Result<()> {
        while self.now() < deadline && !self.load.as_ref().is_none_or(done) {
            self.pause(POLL).await?;
        }
        Ok(())
    }
}
