//! The one place where live events are put in order and stamped.

use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use tokio::time::{Instant, sleep_until};

use crate::{
    model::{EndReason, Event, LookRequest, Moment, Observation, Probe, Ready},
    observe::{
        Sampler,
        kernel::{Reach, Tracer},
        look::Looker,
        sampler::suspended_us,
        supervisors::Supervision,
    },
};

/// The pause between reads while records keep coming. It is what makes wake-ups rare.
const BATCH: Duration = Duration::from_millis(10);
/// A wall clock that is further than this from where it should be has been stepped.
const STEP: SignedDuration = SignedDuration::from_millis(50);

pub struct Feed {
    tracer: Tracer,
    sampler: Sampler,
    /// Dropped after the sampler, whose end tells it to begin no further look.
    looker: Looker,
    supervision: Option<Supervision>,
    /// Samples and looks that wait for the ring to be read past them.
    samples: Vec<Observation>,
    /// Everything before this has been handed out.
    horizon: Moment,
    /// Set while records keep coming.
    next_read: Option<Instant>,
    /// The last reading of both clocks that was handed out.
    wall: (Moment, Timestamp),
    /// How long the host had been suspended, in all, at that reading.
    suspended_us: u64,
}

impl Feed {
    pub fn new(tracer: Tracer, sampler: Sampler) -> Self {
        Self {
            looker: Looker::new(tracer.clock, sampler.outlet()),
            tracer,
            sampler,
            supervision: None,
            samples: Vec::new(),
            horizon: Moment::default(),
            next_read: None,
            wall: Default::default(),
            suspended_us: 0,
        }
    }

    pub fn supervise(&mut self, supervision: Supervision) {
        self.supervision = Some(supervision);
        // It may have something to say already.
        self.next_read = Some(Instant::now());
    }

    /// Begins a run now. Returns its first event, and `ready` with that event's time.
    pub fn begin(&mut self, mut ready: Ready) -> (Event, Ready) {
        (self.horizon, ready.time) = (self.now(), Timestamp::now());
        self.wall = (self.horizon, ready.time);
        self.suspended_us = suspended_us(self.tracer.clock);
        ready.suspended_us = self.suspended_us;
        (Event { at: self.horizon, what: Observation::Start(ready.clone()) }, ready)
    }

    pub fn now(&self) -> Moment {
        self.tracer.clock.now()
    }

    pub fn probe(&self, probe: Probe) {
        self.sampler.request(probe);
    }

    pub fn look(&mut self, request: LookRequest) {
        self.looker.request(request);
    }

    /// Waits until there is something to read, or until just after `due`. Safe to cancel.
    pub async fn wait(&mut self, due: Option<Moment>) -> Result<()> {
        if let Some(next_read) = self.next_read {
            sleep_until(next_read).await;
            return Ok(());
        }
        let due = due.into_iter().chain(self.tracer.due(self.horizon)).min();
        let due = due.map(|due| Instant::now() + (due - self.now()) + Duration::from_millis(1));
        tokio::select! {
            readable = self.tracer.readable() => readable?,
            Some(sample) = self.sampler.samples.recv() => self.samples.push(sample),
            Some(()) = async { self.supervision.as_mut()?.hear().await; Some(()) } => {}
            Some(()) = async { sleep_until(due?).await; Some(()) } => {}
        }
        Ok(())
    }

    /// Time moves on only when the ring has been read up to it. Otherwise an exit that is read late
    /// would be an overrun, and a handled signal that a sample no longer shows would be waited for.
    pub fn read(&mut self) -> Result<Vec<Event>> {
        self.samples.extend(std::iter::from_fn(|| self.sampler.samples.try_recv().ok()));
        let (now, time) = (self.now(), Timestamp::now());
        let stepped = self.clock_step(now, time);
        let slept = stepped.as_ref().and_then(|_| self.sleep());
        let mut batch = self.tracer.read(now)?;
        if let Some(supervision) = &mut self.supervision {
            supervision.annotate(&mut batch, now);
        }
        let busy =
            !batch.events.is_empty() || batch.reach != Reach::Emptied || !self.samples.is_empty();
        self.next_read = busy.then(|| Instant::now() + BATCH);

        let mut events = batch.events;
        let lost = (batch.lost > 0).then(|| Observation::Lost {
            events: batch.lost,
            critical: batch.lost_critical,
            until: self.now(),
        });
        events.splice(
            ..0,
            lost.into_iter()
                .chain(slept)
                .chain(stepped)
                .map(|what| Event { at: self.horizon, what }),
        );
        if batch.reach != Reach::Blocked {
            self.tracer.follow_up(self.horizon, now, &mut events);
            let answers = self.supervision.iter_mut().flat_map(Supervision::take_facts);
            events.extend(
                answers
                    .chain(self.samples.drain(..))
                    .chain([Observation::Tick])
                    .map(|what| Event { at: now, what }),
            );
            self.horizon = now;
        }
        Ok(events)
    }

    /// Whether the last read found nothing, and left nothing.
    pub fn is_idle(&self) -> bool {
        self.next_read.is_none()
    }

    /// The last event.
    pub fn end(&self, reason: EndReason) -> Event {
        Event { at: self.horizon, what: Observation::End(reason) }
    }

    /// Waking steps the wall clock too, and a reader must not take that for a correction.
    fn sleep(&mut self) -> Option<Observation> {
        let before = std::mem::replace(&mut self.suspended_us, suspended_us(self.tracer.clock));
        let micros = self.suspended_us.saturating_sub(before);
        (Duration::from_micros(micros) > STEP.unsigned_abs())
            .then_some(Observation::Slept { micros })
    }

    /// What the wall clock would have read at the horizon, if it has been stepped since.
    fn clock_step(&mut self, now: Moment, time: Timestamp) -> Option<Observation> {
        // The two clocks were not read together if the tool was held up in between.
        let together = self.now() - now < Duration::from_millis(1);
        let expected = self.wall.1.checked_add(now - self.wall.0).ok()?;
        if !together || time.duration_since(expected).abs() <= STEP {
            return None;
        }
        self.wall = (now, time);
        time.checked_sub(now - self.horizon).ok().map(Observation::Clock)
    }
}
