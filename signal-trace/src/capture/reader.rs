//! Reads one file of a capture, as whole or as cut short as it may be.

use std::{
    collections::VecDeque,
    io::{self, BufRead as _, BufReader, Read},
};

use anyhow::{Context as _, Result, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{Header, line::Line};
use crate::model::Event;

/// Hundreds of times the longest line that the tool writes.
pub(super) const LINE_LIMIT: usize = 1 << 20;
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
    /// What ended the input, if it was not its end.
    failure: Option<io::Error>,
    done: bool,
}

impl Reader {
    /// Reads the header. The error names what the file is, if it is no capture.
    pub fn open(mut input: impl Read + Send + 'static) -> Result<(Header, Self)> {
        let mut magic = Vec::new();
        input.by_ref().take(ZSTD_MAGIC.len() as u64).read_to_end(&mut magic)?;
        let compressed = magic == ZSTD_MAGIC;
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
            let text = trim(&self.line);
            let items = &mut self.items;
            let line = serde_json::from_slice::<Line>(text).ok();
            let is_good = line
                .and_then(|line| line.into_events(|event| items.push_back(Item::Event(event))))
                .is_some();
            let mut is_cut = self.failure.is_some();
            if is_good || text.is_empty() {
            } else if Header::is_claimed_by(text) {
                let header =
                    Header::parse(text).with_context(|| format!("line {}", self.number))?;
                items.push_back(Item::Header(Box::new(header)));
            } else if self.done {
                is_cut = true;
            } else {
                items.push_back(Item::Damaged(self.number));
            }
            if is_cut {
                let why = self
                    .failure
                    .take()
                    .filter(|error| error.kind() != io::ErrorKind::UnexpectedEof);
                items.push_back(Item::Cut {
                    line: self.number,
                    why: why.map(|error| error.to_string()),
                });
            }
        }
        Ok(self.items.pop_front())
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
