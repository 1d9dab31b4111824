//! The recent past, kept in memory so that the TUI can save it.

use std::collections::VecDeque;

use anyhow::Result;

use super::{Header, OutputFile, Stream, segment::Segment};
use crate::{
    judge::Clock,
    model::{EndReason, Event, Moment, Observation},
};

/// The events kept, by [`Stream`].
const KEPT: [usize; 2] = [20_000, 5_000];

pub struct Recent {
    /// Begins where the oldest stop's event that is kept does.
    header: Header,
    /// By [`Stream`], each with its place in the run.
    events: [VecDeque<(u64, Event)>; 2],
    seen: u64,
    now: Moment,
}

impl Recent {
    pub fn new(mut header: Header) -> Self {
        // A recorder of the same run may be writing too, and this is not one of its segments.
        header.run = format!("{}-saved", header.run).as_str().into();
        Self { now: header.at, header, events: Default::default(), seen: 0 }
    }

    pub fn push(&mut self, event: &Event, stream: Stream) {
        self.now = self.now.max(event.at);
        if event.what == Observation::Tick {
            return;
        }
        let events = &mut self.events[stream as usize];
        if events.len() == KEPT[stream as usize]
            && let Some((_, oldest)) = events.pop_front()
            && stream == Stream::Stops
        {
            let header = &mut self.header;
            header.follow(&oldest.what);
            header.time = match oldest.what {
                Observation::Clock(time) => time,
                _ => Clock { at: header.at, reads: header.time }.time(oldest.at),
            };
            (header.at, header.mid_stop) = (oldest.at, true);
        }
        self.seen += 1;
        events.push_back((self.seen, event.clone()));
    }

    pub fn save(&self, output: &OutputFile) -> Result<()> {
        let mut events: Vec<_> = self
            .events
            .iter()
            .flatten()
            .filter(|(_, event)| !self.header.mid_stop || event.at >= self.header.at)
            .collect();
        events.sort_by_key(|(place, _)| *place);
        let mut header = self.header.clone();
        header.run = format!("{}-{:x}", header.run, self.now.0).as_str().into();
        let mut segment = Segment::create(output, &header)?;
        for (_, event) in events {
            segment.write(event)?;
        }
        segment.write(&Event { at: self.now, what: Observation::End(EndReason::Saved) })?;
        segment.finish()
    }
}
