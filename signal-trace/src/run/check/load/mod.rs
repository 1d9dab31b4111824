//! `--load`: plays a load balancer that hears of the stop only after `--lag`.

mod request;
mod stream;

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures_util::future::join_all;

pub use self::request::Url;
pub(super) use self::{request::Answer, stream::Stream};
use super::running::{POLL, RunningService};
use crate::{
    model::{Moment, time::Brief},
    observe::host,
};

/// The most that the last request before the signal is given to reach the server.
const ARRIVAL: Duration = Duration::from_millis(100);
/// The stream ends this much before the lag does, so that a server which waits just that long passes.
const MARGIN: Duration = Duration::from_millis(50);
/// One answer alone would not show whether their length varies.
const MORE_SAMPLES: usize = 3;

impl RunningService<'_> {
    /// Sends a request, so that a wrong URL is not blamed on the stop, and learns what a whole answer is.
    pub async fn try_load(&mut self) -> Result<()> {
        let Some(url) = &self.plan.load else { return Ok(()) };
        self.sample(url, 1).await?;
        if self.samples.iter().any(|answer| answer.unframed.is_some()) {
            self.sample(url, MORE_SAMPLES).await?;
        }
        Ok(())
    }

    async fn sample(&mut self, url: &Url, count: usize) -> Result<()> {
        let patience = self.plan.readiness.timeout;
        let outcomes = tokio::select! {
            outcomes = join_all((0..count).map(|_| url.get(|| ()))) => outcomes,
            paused = self.pause(patience) => {
                paused?;
                bail!("--load got no whole answer in {}", Brief(patience))
            }
        };
        for outcome in outcomes {
            match outcome {
                Ok(Answer { status, .. }) if status.is_client_error() => {
                    bail!("--load got {status}")
                }
                Ok(answer) => self.samples.push(answer),
                Err(failure) => bail!("--load {failure} before the service was asked to stop"),
            }
        }
        Ok(())
    }

    pub fn start_load(&mut self) {
        self.load = self.plan.load.as_ref().map(|url| Stream::start(url, self.samples.clone()));
    }

    /// Leaves no request on its way or in an accept queue, since the closing of the port would cut it.
    pub async fn hold_load(&mut self) -> Result<()> {
        let Some(load) = &self.load else { return Ok(()) };
        load.hold();
        let (began, patience) = (self.now(), self.plan.readiness.timeout);
        self.poll_load(began + ARRIVAL, Stream::has_connected_all).await?;
        self.quiet(ARRIVAL).await?;
        if self.is_load_waiting() {
            while self.is_load_waiting() {
                ensure!(
                    self.now() < began + patience,
                    "requests of --load were still waiting to be accepted after {}; \
                     give a quicker URL, or a longer --ready-timeout",
                    Brief(patience)
                );
                self.pause(POLL).await?;
            }
            // The last to be accepted has yet to be read.
            self.quiet(ARRIVAL).await?;
        }
        if !self.work.is_empty() {
            self.work_lead += self.now() - began;
        }
        match self.load.as_ref().and_then(Stream::first_failure) {
            Some(failure) => bail!("--load {failure} before the service was asked to stop"),
            None => Ok(()),
        }
    }

    /// Every port of the service counts, since a proxy may lead from the URL's to any of them.
    fn is_load_waiting(&self) -> bool {
        let Some(load) = self.load.as_ref().filter(|load| !load.has_ended_all()) else {
            return false;
        };
        let addresses: Vec<_> = self.members.iter().flat_map(|it| it.listening.clone()).collect();
        !load.has_connected_all() || host::unaccepted(self.trial.main, &addresses) > 0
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
