//! Reads one file of a capture, as whole or as cut short as it may be.

use std::{
    collections::VecDeque,
    io::{self, BufRead as _, BufReader, Read},
    time::Duration,
};

use anyhow::{Context as _, Result, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{Header, line::Line};
use crate::model::{Event, Moment};

/// Hundreds of times the longest line that the tool writes.
pub(super) const LINE_LIMIT: usize = 1 << 20;
/// Events are out of order by microseconds, and never by this much.
const DISORDER: Duration = Duration::from_secs(10);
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

pub struct Reader {
    input: BufReader<Box<dyn Read + Send>>,
    line: Vec<u8>,
    number: u64,
    items: VecDeque<Item>,
    /// The events of the last line, until the next shows whether its time fits.
    held: Vec<Event>,
    held_line: u64,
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
        let input = BufReader::with_capacity(64 << 10, Box::new(text) as _);
        let mut reader = Self {
            input,
            line: Vec::new(),
            number: 0,
            items: VecDeque::new(),
            held: Vec::new(),
            held_line: 0,
            last_at: Moment::default(),
            failure: None,
            done: false,
        };
        reader.next_line()?;
        match (reader.text(), &reader.failure) {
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
        while self.items.is_empty() && !self.done {
            self.next_line()?;
            // Checking the whole line once is quicker than the parser checking each string.
            match str::from_utf8(self.text()).map(serde_json::from_str) {
                Ok(Ok(line)) => self.hold(line),
                _ => self.reject()?,
            }
            if self.done {
                self.release(None);
                if let Some(error) = self.failure.take() {
                    let why =
                        (error.kind() != io::ErrorKind::UnexpectedEof).then(|| error.to_string());
                    self.items.push_back(Item::Cut { line: self.number, why });
                }
            }
        }
        Ok(self.items.pop_front())
    }

    fn hold(&mut self, line: Line) {
        let at = line.at();
        self.release(Some(at));
        if line.into_events(|event| self.held.push(event)).is_none() {
            self.items.push_back(Item::Damaged(self.number));
        }
        self.held_line = self.number;
    }

    /// Passes the held line on, unless its neighbours agree that its time is wrong. One wrong digit
    /// there would otherwise turn every open stop into an overrun.
    fn release(&mut self, next: Option<Moment>) {
        let Some(at) = self.held.last().map(|event| event.at) else { return };
        let next = next.filter(|next| *next + DISORDER >= self.last_at);
        if next.is_some_and(|next| at > next + DISORDER || at + DISORDER < self.last_at) {
            self.held.clear();
            self.items.push_back(Item::Damaged(self.held_line));
        } else {
            self.last_at = at;
            self.items.extend(self.held.drain(..).map(Item::Event));
        }
    }

    /// Deals with a line that is no event.
    fn reject(&mut self) -> Result<()> {
        self.release(None);
        let (text, line) = (trim(&self.line), self.number);
        if let Some(start) = Header::find(text) {
            let header = Header::parse(&text[start..]).with_context(|| format!("line {line}"))?;
            self.items.extend((start > 0).then_some(Item::Cut { line, why: None }));
            self.last_at = Moment::default();
            self.items.push_back(Item::Header(Box::new(header)));
        } else if !self.done {
            self.items.push_back(Item::Damaged(line));
        } else if !text.is_empty() {
            self.failure.get_or_insert(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(())
    }

    fn text(&self) -> &[u8] {
        trim(&self.line)
    }

    /// Reads up to the end of a line that is not blank, or of the input.
    fn next_line(&mut self) -> Result<()> {
        loop {
            self.line.clear();
            self.number += 1;
            self.failure = self
                .input
                .by_ref()
                .take(LINE_LIMIT as u64 + 1)
                .read_until(b'\n', &mut self.line)
                .err();
            if self.line.len() > LINE_LIMIT {
                let hint =
                    if self.number == 1 { ", so this is not a signal-trace capture" } else { "" };
                bail!("line {} is longer than the limit of 1 MiB{hint}", self.number);
            }
            self.done = !self.line.ends_with(b"\n");
            if self.done || !self.text().is_empty() {
                return Ok(());
            }
        }
    }
}

fn trim(line: &[u8]) -> &[u8] {
    line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii()
}
