//! Reads the events under one header, as whole or as cut short as they may be.

use std::{collections::VecDeque, ops::Range, time::Duration};

use anyhow::Result;
use rayon::prelude::*;

use super::{
    Header, Text,
    line::Line,
    text::{LineEnd, trim},
};
use crate::model::{Event, Moment};

/// Events are out of order by microseconds, and never by this much.
const DISORDER: Duration = Duration::from_secs(10);
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub enum Item {
    Event(Event),
    /// A line that is skipped, by its number.
    Damaged(u64),
    /// The file stops in the middle of this line, or cannot be read past it.
    Cut {
        line: u64,
        why: Option<String>,
    },
}

/// A line that is not blank, by its number and its place in the chunk.
struct Span {
    number: u64,
    bytes: Range<usize>,
}

pub struct Reader {
    text: Text,
    chunk: Vec<u8>,
    spans: Vec<Span>,
    items: VecDeque<Item>,
    /// The last line's number, and how many of `items` it made. They wait there until the next
    /// line shows whether their time fits.
    held: (u64, usize),
    last_at: Moment,
    /// How the last line that was read ended.
    end: LineEnd,
}

impl Reader {
    pub fn new(text: Text) -> Self {
        Self {
            text,
            chunk: Vec::new(),
            spans: Vec::new(),
            items: VecDeque::new(),
            held: (0, 0),
            last_at: Moment::default(),
            end: LineEnd::Newline,
        }
    }

    /// `None` at the end.
    pub fn next(&mut self) -> Result<Option<Item>> {
        while self.items.len() == self.held.1 && self.end == LineEnd::Newline {
            self.read_chunk()?;
            self.parse_chunk();
        }
        Ok(self.items.pop_front())
    }

    fn read_chunk(&mut self) -> Result<()> {
        self.chunk.clear();
        self.spans.clear();
        while self.chunk.len() < CHUNK_BYTES && self.end == LineEnd::Newline {
            let start = self.chunk.len();
            self.end = self.text.read_line(&mut self.chunk)?;
            if trim(&self.chunk[start..]).is_empty() {
                self.chunk.truncate(start);
            } else {
                self.spans.push(Span { number: self.text.number, bytes: start..self.chunk.len() });
            }
        }
        Ok(())
    }

    /// Parsing is most of the cost of a report, so it is spread over the cores.
    fn parse_chunk(&mut self) {
        let (chunk, spans) = (std::mem::take(&mut self.chunk), std::mem::take(&mut self.spans));
        let parse = |span: &Span| {
            serde_json::from_str::<Line>(str::from_utf8(trim(&chunk[span.bytes.clone()])).ok()?)
                .ok()?
                .into_events()
        };
        let parsed: Vec<_> = spans.par_iter().with_min_len(64).map(parse).collect();
        let mut last_line = self.text.number;
        for (span, events) in spans.iter().zip(parsed) {
            self.release(events.as_ref().map(|(event, _)| event.at));
            let Some((event, delivery)) = events else {
                let bytes = &chunk[span.bytes.clone()];
                // A survey misses a capture that is appended later, or to a flight recorder's
                // segment. Its events must not pass for this run's.
                if Header::find(trim(bytes)).is_some() {
                    let why = "another capture begins there; give a copy under another name";
                    (self.end, last_line) = (LineEnd::Break(Some(why.into())), span.number);
                    break;
                }
                if bytes.ends_with(b"\n") {
                    self.items.push_back(Item::Damaged(span.number));
                } else if self.end == LineEnd::End {
                    self.end = LineEnd::Break(None);
                }
                continue;
            };
            self.held = (span.number, 1 + usize::from(delivery.is_some()));
            self.items.push_back(Item::Event(event));
            self.items.extend(delivery.map(Item::Event));
        }
        (self.chunk, self.spans) = (chunk, spans);
        if self.end != LineEnd::Newline {
            self.release(None);
        }
        if let LineEnd::Break(why) = &self.end {
            self.items.push_back(Item::Cut { line: last_line, why: why.clone() });
        }
    }

    /// Lets the held line go, unless its neighbours agree that its time is wrong. One wrong digit
    /// there would otherwise turn every open stop into an overrun.
    fn release(&mut self, next: Option<Moment>) {
        let (number, count @ 1..) = std::mem::take(&mut self.held) else { return };
        let Some(&Item::Event(Event { at, .. })) = self.items.back() else { return };
        let next = next.filter(|next| *next + DISORDER >= self.last_at);
        if next.is_some_and(|next| at > next + DISORDER || at + DISORDER < self.last_at) {
            self.items.truncate(self.items.len() - count);
            self.items.push_back(Item::Damaged(number));
        } else {
            self.last_at = at;
        }
    }
}
