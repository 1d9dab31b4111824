//! Turns events into a capture's bytes.

use std::io;

use super::{Header, line::Line};
use crate::model::{Event, Moment, Observation, json};

pub(super) struct Encoder {
    /// Whole lines, for the caller to take.
    pub bytes: Vec<u8>,
    /// A queued signal whose delivery may come next.
    held: Option<Line>,
    /// The last tick, which is written only if it tells something.
    tick: Option<Moment>,
}

impl Encoder {
    pub fn new(header: &Header) -> io::Result<Self> {
        let mut bytes = Vec::new();
        json::write_line(header, &mut bytes)?;
        Ok(Self { bytes, held: None, tick: None })
    }

    pub fn push(&mut self, event: &Event) -> io::Result<()> {
        if event.what == Observation::Tick {
            self.tick = self.tick.max(Some(event.at));
            return Ok(());
        }
        // The engine saw time pass before this late event, and must do so in a replay too.
        if self.tick.is_some_and(|tick| event.at < tick) {
            self.heartbeat()?;
        }
        self.tick = None;
        if self.held.as_mut().is_some_and(|held| held.absorb(event)) {
            return self.release();
        }
        self.release()?;
        match Line::of(event) {
            Some(line) if line.awaits_delivery() => self.held = Some(line),
            Some(line) => json::write_line(&line, &mut self.bytes)?,
            None => {}
        }
        Ok(())
    }

    /// Writes all that is held back, and the last tick: how long the recorder is known to have run.
    pub fn heartbeat(&mut self) -> io::Result<()> {
        self.release()?;
        let tick = self.tick.take().and_then(|at| Line::of(&Event { at, what: Observation::Tick }));
        tick.map_or(Ok(()), |tick| json::write_line(&tick, &mut self.bytes))
    }

    fn release(&mut self) -> io::Result<()> {
        self.held.take().map_or(Ok(()), |line| json::write_line(&line, &mut self.bytes))
    }
}
