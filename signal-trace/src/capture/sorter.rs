//! Decides which events a flood must not push out.

use std::time::Duration;

use foldhash::HashMap;

use super::Stream;
use crate::model::{Disposition, Event, Moment, Observation, ProcessId, Signal};

/// The signals to one process, in each period, that count as part of its stop. The rest are a flood.
const ALLOWANCE: u32 = 64;
const PERIOD: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Sorter {
    period_began: Moment,
    signals: HashMap<ProcessId, u32>,
}

impl Sorter {
    pub fn stream(&mut self, event: &Event, concerns_a_stop: bool) -> Stream {
        if !concerns_a_stop {
            return Stream::Signals;
        }
        if event.at - self.period_began > PERIOD {
            *self = Self { period_began: event.at, ..Self::default() };
        }
        let signals = match &event.what {
            Observation::Sent(sent)
                if sent.disposition != Disposition::Default || sent.signal == Signal::CONT =>
            {
                let signals = self.signals.entry(sent.to.id).or_default();
                *signals = signals.saturating_add(1);
                *signals
            }
            Observation::Delivered { process, .. } => {
                self.signals.get(process).copied().unwrap_or(0)
            }
            Observation::Exited { process, .. } => {
                self.signals.remove(process);
                0
            }
            _ => 0,
        };
        if signals <= ALLOWANCE { Stream::Stops } else { Stream::Signals }
    }
}
