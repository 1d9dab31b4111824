//! The recent past, kept in memory so that the TUI can save it.

use std::collections::VecDeque;

use anyhow::Result;

use super::{Header, OutputFile, Stream, segment::Segment, thinning::Thinner};
use crate::{
    judge::Clock,
    model::{EndReason, Event, Moment, Observation},
};

/// The latest events of stops that are kept whatever became of those stops.
const STOP_EVENTS: usize = 20_000;
/// This many more gather before they are thinned, together.
const STRETCH: usize = 4_000;
/// The older events that are kept for belonging to bad stops.
const THINNED_EVENTS: usize = 20_000;
const OTHER_EVENTS: usize = 5_000;

pub struct Recent {
    /// Begins where the oldest stop's event that is kept does.
    header: Header,
    thinner: Thinner,
    /// Older than all of `stops`.
    thinned: VecDeque<Event>,
    /// Each has its place in the run, like the `others`.
    stops: VecDeque<(u64, Event)>,
    others: VecDeque<(u64, Event)>,
    seen: u64,
    now: Moment,
}

impl Recent {
    pub fn new(mut header: Header) -> Self {
        // A recorder of the same run may be writing too, and this is not one of its segments.
        header.run = format!("{}-saved", header.run).as_str().into();
        Self {
            now: header.at,
            header,
            thinner: Thinner::default(),
            thinned: VecDeque::new(),
            stops: VecDeque::new(),
            others: VecDeque::new(),
            seen: 0,
        }
    }

    pub fn push(&mut self, event: &Event, stream: Stream) -> Result<()> {
        self.now = self.now.max(event.at);
        if event.what == Observation::Tick {
            return Ok(());
        }
        self.seen += 1;
        let (events, limit) = match stream {
            Stream::Stops => (&mut self.stops, STOP_EVENTS + STRETCH),
            Stream::Signals => (&mut self.others, OTHER_EVENTS),
        };
        events.push_back((self.seen, event.clone()));
        match stream {
            _ if events.len() <= limit => {}
            Stream::Stops => self.thin()?,
            Stream::Signals => drop(events.pop_front()),
        }
        Ok(())
    }

    fn thin(&mut self) -> Result<()> {
        let oldest: Vec<_> = self
            .thinned
            .drain(..)
            .chain(self.stops.drain(..STRETCH).map(|(_, event)| event))
            .collect();
        self.thinner.thin(
            &self.header,
            || Ok(oldest.iter().cloned()),
            |event| {
                self.thinned.push_back(event);
                Ok(())
            },
        )?;
        let header = &mut self.header;
        for oldest in self.thinned.drain(..self.thinned.len().saturating_sub(THINNED_EVENTS)) {
            self.thinner.follow(&oldest);
            header.follow(&oldest.what);
            header.time = match oldest.what {
                Observation::Clock(time) => time,
                _ => Clock { at: header.at, reads: header.time }.time(oldest.at),
            };
            (header.at, header.mid_stop) = (oldest.at, true);
        }
        Ok(())
    }

    pub fn save(&self, output: &OutputFile) -> Result<()> {
        let whole_since = self.thinned.back().map(|event| event.at).unwrap_or_default();
        let others = self.others.iter().filter(|(_, event)| event.at >= whole_since);
        let mut latest: Vec<_> = self.stops.iter().chain(others).collect();
        latest.sort_by_key(|(place, _)| *place);
        let mut header = self.header.clone();
        header.run = format!("{}-{:x}", header.run, self.now.0).as_str().into();
        let mut segment = Segment::create(output, &header)?;
        for event in self.thinned.iter().chain(latest.into_iter().map(|(_, event)| event)) {
            segment.write(event)?;
        }
        segment.write(&Event { at: self.now, what: Observation::End(EndReason::Saved) })?;
        segment.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        capture::{Owner, Setup},
        judge::tests::script::{Script, process, systemd},
        model::Exit,
    };

    #[test]
    fn a_bad_stop_outlasts_any_number_of_healthy_ones() {
        let events = (0..30_000_u32).fold(Script::new(), |script, number| {
            let (at, process) = (u64::from(number) * 10, process(10 + number, "api"));
            let exit = Exit::Code((number == 0).into());
            script.term(at, systemd(), &process).exit(at + 5, &process, exit)
        });
        let (start, events) = events.0.split_first().unwrap();
        let Observation::Start(ready) = &start.what else { unreachable!() };
        let mut recent = Recent::new(Header::new(start.at, ready, &Setup::default()));
        events.iter().try_for_each(|event| recent.push(event, Stream::Stops)).unwrap();
        assert!(recent.thinned.len() + recent.stops.len() < STOP_EVENTS + 2 * STRETCH);

        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("saved.jsonl");
        recent
            .save(&OutputFile { path: path.clone(), force: true, owner: Owner::default() })
            .unwrap();
        let saved = std::fs::read_to_string(&path).unwrap();
        assert!(saved.contains(r#""code":1"#) && saved.contains(r#""type":"thinned""#));
    }
}
