//! Reads one file of a capture, as whole or as cut short as it may be.

use std::{
    collections::VecDeque,
    io::{
        BufRead as _, BufReader, Read, {self},
    },
    ops::Range,
    time::Duration,
};

use anyhow::{Context as _, Result, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use rayon::prelude::*;

use super::{Header, line::Line};
use crate::model::{Event, Moment};

/// Hundreds of times the longest line that the tool writes.
pub const LINE_LIMIT: usize = 1 << 20;
/// Events are out of order by microseconds, and never by this much.
const DISORDER: Duration = Duration::from_secs(10);
const CHUNK_BYTES: usize = 256 << 10;
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Debug)]
pub enum Item {
    Event(Event),
    /// Captures can be joined end to end.
    Header(Box<Header>),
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
    input: BufReader<Box<dyn Read + Send>>,
    chunk: Vec<u8>,
    spans: Vec<Span>,
    lines_read: u64,
    items: VecDeque<Item>,
    /// The last line's number, and how many of `items` it made. They wait there until the next
    /// line shows whether their time fits.
    held: (u64, usize),
    last_at: Moment,
    /// What ended the input, if it was not its end.
    failure: Option<io::Error>,
    done: bool,
}

impl Reader {
    /// Reads the header. The error names what the file is, if it is no capture.
    pub fn open(mut input: impl Read + Send + 'static) -> Result<(Header, Self)> {
        let mut magic = Vec::new();
        input.by_ref().take(ZSTD_MAGIC.len() as u64).read_to_end(&mut magic)?;
        // `pzstd` begins with a skippable frame.
        let compressed =
            magic == ZSTD_MAGIC || matches!(magic[..], [0x50..=0x5f, 0x2a, 0x4d, 0x18]);
        let input = io::Cursor::new(magic).chain(input);
        let bytes: Box<dyn Read + Send> =
            if compressed { Box::new(zstd::Decoder::new(input)?) } else { Box::new(input) };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(bytes);
        let mut reader = Self {
            input: BufReader::with_capacity(64 << 10, Box::new(text)),
            chunk: Vec::new(),
            spans: Vec::new(),
            lines_read: 0,
            items: VecDeque::new(),
            held: (0, 0),
            last_at: Moment::default(),
            failure: None,
            done: false,
        };
        reader.read_lines(1)?;
        match (trim(&reader.chunk), &reader.failure) {
            ([], Some(error)) if error.kind() == io::ErrorKind::UnexpectedEof => {
                bail!("it is cut short in its first line, so it holds no event")
            }
            ([], Some(error)) => bail!("{error}"),
            ([], None) => bail!("it is empty"),
            (text, _) => Ok((Header::parse(text)?, reader)),
        }
    }

    /// `None` at the end.
    pub fn next(&mut self) -> Result<Option<Item>> {
        while self.items.len() == self.held.1 && !self.done {
            self.read_lines(CHUNK_BYTES)?;
            self.parse_chunk()?;
        }
        Ok(self.items.pop_front())
    }

    /// Reads whole lines until it has `enough` bytes of them, or the input ends.
    fn read_lines(&mut self, enough: usize) -> Result<()> {
        self.chunk.clear();
        self.spans.clear();
        while self.chunk.len() < enough && !self.done {
            let (start, number) = (self.chunk.len(), self.lines_read + 1);
            self.failure = self
                .input
                .by_ref()
                .take(LINE_LIMIT as u64 + 1)
                .read_until(b'\n', &mut self.chunk)
                .err();
            let line = &self.chunk[start..];
            if line.len() > LINE_LIMIT {
                let hint = if number == 1 { ", so this is not a signal-trace capture" } else { "" };
                bail!("line {number} is longer than the limit of 1 MiB{hint}");
            }
            (self.lines_read, self.done) = (number, !line.ends_with(b"\n"));
            if trim(line).is_empty() {
                self.chunk.truncate(start);
            } else {
                self.spans.push(Span { number, bytes: start..self.chunk.len() });
            }
        }
        Ok(())
    }

    /// Parsing is most of the cost of a report, so it is spread over the cores.
    fn parse_chunk(&mut self) -> Result<()> {
        let (chunk, spans) = (std::mem::take(&mut self.chunk), std::mem::take(&mut self.spans));
        let parse = |span: &Span| {
            serde_json::from_str::<Line>(str::from_utf8(trim(&chunk[span.bytes.clone()])).ok()?)
                .ok()?
                .into_events()
        };
        let parsed: Vec<_> = spans.par_iter().with_min_len(64).map(parse).collect();
        for (span, events) in spans.iter().zip(parsed) {
            self.release(events.as_ref().map(|(event, _)| event.at));
            let Some((event, delivery)) = events else {
                self.reject(&chunk[span.bytes.clone()], span.number)?;
                continue;
            };
            self.held = (span.number, 1 + usize::from(delivery.is_some()));
            self.items.push_back(Item::Event(event));
            self.items.extend(delivery.map(Item::Event));
        }
        (self.chunk, self.spans) = (chunk, spans);
        if self.done {
            self.release(None);
            self.items.extend(self.failure.take().map(|error| Item::Cut {
                line: self.lines_read,
                why: (error.kind() != io::ErrorKind::UnexpectedEof).then(|| error.to_string()),
            }));
        }
        Ok(())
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

    /// Deals with a line that is no event.
    fn reject(&mut self, bytes: &[u8], line: u64) -> Result<()> {
        let text = trim(bytes);
        if let Some(start) = Header::find(text) {
            let header = Header::parse(&text[start..]).with_context(|| format!("line {line}"))?;
            self.items.extend((start > 0).then_some(Item::Cut { line, why: None }));
            self.last_at = Moment::default();
            self.items.push_back(Item::Header(Box::new(header)));
        } else if bytes.ends_with(b"\n") {
            self.items.push_back(Item::Damaged(line));
        } else {
            self.failure.get_or_insert(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(())
    }
}

fn trim(line: &[u8]) -> &[u8] {
    line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii()
}
