//! Moves events from the kernel through the capture and the engine, and the engine's probes back.

use std::time::Duration;

use anyhow::Result;

use super::{Recorders, withheld::WithheldLooks};
use crate::{
    capture::{Header, Setup},
    judge::{Engine, Output, Policy},
    model::{EndReason, Event, Moment, Observation, Ready},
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
    withheld: WithheldLooks,
    /// When the last event happened.
    last: Moment,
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
            withheld: WithheldLooks::default(),
            last: Moment::default(),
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
        for request in self.out.looks.drain(..) {
            self.feed.look(request);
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

    /// Writes the recent past as a capture, and returns where.
    pub fn save(&mut self) -> Result<std::path::PathBuf> {
        let looks = self.withheld.release_all();
        self.record_looks(looks)?;
        self.recorders.save()
    }

    fn handle(&mut self, event: Event) -> Result<()> {
        self.since_lull += 1;
        // A replay must have the looks before the verdicts that fall due ahead of this event.
        let told = self.out.updates.len();
        self.engine.advance(event.at, &mut self.out);
        let mut looks = self.withheld.release(&self.out.updates[told..], &self.engine);
        if matches!(event.what, Observation::End(_)) {
            looks.extend(self.withheld.release_all());
        }
        self.record_looks(looks)?;
        match event.what {
            Observation::Looked { process, .. } if !self.engine.is_judging(process) => {}
            // A server that has survived a request goes on closing connections.
            Observation::Clients { process, ref news }
                if !self.engine.is_judging(process) && news.reopened.is_none() => {}
            Observation::Looked { process, .. } => self.withheld.hold(process, event.what.clone()),
            _ => self.recorders.write(&event, &self.engine)?,
        }
        self.last = event.at;
        self.engine.handle(event, &mut self.out);
        Ok(())
    }

    fn record_looks(&mut self, looks: Vec<Observation>) -> Result<()> {
        let mut events = looks.into_iter().map(|what| Event { at: self.last, what });
        events.try_for_each(|event| self.recorders.write(&event, &self.engine))
    }
}
