//! Moves events from the kernel through the capture and the engine, and the engine's probes back.

use std::time::Duration;

use anyhow::Result;

use super::Recorders;
use crate::{
    capture::{Header, Setup},
    judge::{Engine, Output, Policy},
    model::{EndReason, Event, Moment, Ready},
    observe::{Feed, host},
};

/// After this many events, the memory that they took is given back at the next lull.
const BACKLOG: usize = 1 << 12;
/// A lull has no read of this many events.
const BUSY: usize = 64;
/// By then the stops that have ended are closed, and the outputs have caught up.
const LULL: Duration = Duration::from_millis(1500);

pub struct Pump {
    pub feed: Feed,
    pub recorders: Recorders,
    pub engine: Engine,
    /// Its owner takes the updates.
    pub out: Output,
    since_lull: usize,
    release_at: Option<Moment>,
}

impl Pump {
    pub fn new(feed: Feed) -> Self {
        let engine = Engine::new(Policy::default());
        Self {
            feed,
            recorders: Recorders::default(),
            engine,
            out: Output::default(),
            since_lull: 0,
            release_at: None,
        }
    }

    /// Begins a run now, with a new engine. Returns the header of its capture.
    pub fn begin(&mut self, ready: Ready, setup: &Setup) -> Header {
        let (start, ready) = self.feed.begin(ready);
        let header = Header::new(start.at, &ready, setup);
        (self.engine, self.out) = (Engine::new(setup.policy.clone()), Output::default());
        self.engine.handle(start, &mut self.out);
        header
    }

    /// Waits until there is something to do, or until `due`. Safe to cancel.
    pub async fn wait(&mut self, due: Option<Moment>) -> Result<()> {
        self.feed
            .wait(
                [due, self.engine.due(), self.recorders.due(), self.release_at]
                    .into_iter()
                    .flatten()
                    .min(),
            )
            .await
    }

    pub fn run(&mut self) -> Result<()> {
        let (now, before) = (self.feed.now(), self.since_lull);
        for event in self.feed.read()? {
            self.handle(event)?;
        }
        for probe in self.out.probes.drain(..) {
            self.feed.probe(probe);
        }
        let is_busy = self.since_lull - before >= BUSY;
        if self.since_lull > BACKLOG && (is_busy || self.release_at.is_none()) {
            self.release_at = Some(now + LULL);
        } else if self.release_at.take_if(|at| *at <= now).is_some() {
            self.since_lull = 0;
            host::release_memory();
        }
        self.recorders.tend(now, &self.engine)
    }

    /// Closes the stops that are still open.
    pub fn end(&mut self, reason: EndReason) -> Result<()> {
        self.handle(self.feed.end(reason))
    }

    fn handle(&mut self, event: Event) -> Result<()> {
        self.since_lull += 1;
        self.recorders.write(&event, &self.engine)?;
        self.engine.handle(event, &mut self.out);
        Ok(())
    }
}
