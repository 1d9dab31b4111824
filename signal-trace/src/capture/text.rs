//! The numbered lines of a capture's file.

use std::io::{self, BufRead as _, BufReader, Read, Write};

use anyhow::{Error, Result, anyhow, bail, ensure};
use memchr::memmem::Finder;

use super::{
    Header,
    unpack::{Input, unpack},
    wrapping,
};

/// Hundreds of times the longest line that the tool writes.
pub const LINE_LIMIT: usize = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// What comes after the bytes of a line.
#[derive(Clone, PartialEq)]
pub(super) enum LineEnd {
    Newline,
    End,
    /// The file is cut short or, with a reason, cannot be read further. Another may be joined on.
    Break(Option<String>),
}

pub struct Text {
    input: BufReader<Input>,
    /// The number of the line that was read last.
    pub(super) number: u64,
    last_end: LineEnd,
}

impl Text {
    /// Reads the header. The error names what the file is, if it is no capture.
    pub fn open(input: impl Read + Send + 'static) -> Result<(Header, Self)> {
        let mut text = Self::excerpt(unpack(input)?, 0, LineEnd::End);
        let mut line = Vec::new();
        match text.header(&mut line) {
            Ok(header) => Ok((header, text)),
            Err(error) => {
                line.extend(text.input.fill_buf().unwrap_or_default());
                let start = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&line);
                Err(wrapping::explain(start).map_or(error, Error::msg))
            }
        }
    }

    /// The lines that came after line `number` of a file, and that ended there with `last_end`.
    pub(super) fn excerpt(input: Input, number: u64, last_end: LineEnd) -> Self {
        Self { input: BufReader::with_capacity(64 << 10, input), number, last_end }
    }

    fn header(&mut self, line: &mut Vec<u8>) -> Result<Header> {
        loop {
            line.clear();
            let end = self
                .read_line(line)
                .map_err(|error| anyhow!("{error}, so this is not a signal-trace capture"))?;
            match (trim(line), end) {
                ([], LineEnd::Newline) => {}
                ([], LineEnd::End) => bail!("it is empty"),
                ([], LineEnd::Break(Some(why))) => bail!("{why}"),
                ([], LineEnd::Break(None)) => {
                    bail!("it is cut short in its first line, so it holds no event")
                }
                (text, _) => return Header::parse(text),
            }
        }
    }

    /// Passes on the whole lines that are at hand, up to the first with one of `words` in it. That
    /// is several times as fast as reading them one by one.
    pub(super) fn pass_over(&mut self, words: &[&Finder], to: &mut impl Write) -> io::Result<()> {
        let mut bytes = self.input.buffer();
        for word in words {
            bytes = &bytes[..word.find(bytes).unwrap_or(bytes.len())];
        }
        let length = memchr::memrchr(b'\n', bytes).map_or(0, |newline| newline + 1);
        to.write_all(&bytes[..length])?;
        self.number += memchr::memchr_iter(b'\n', bytes).count() as u64;
        self.input.consume(length);
        Ok(())
    }

    /// Appends the next line, with its newline.
    pub(super) fn read_line(&mut self, bytes: &mut Vec<u8>) -> Result<LineEnd> {
        let start = bytes.len();
        let read = self.input.by_ref().take(LINE_LIMIT as u64 + 1).read_until(b'\n', bytes);
        self.number += 1;
        let line = &bytes[start..];
        ensure!(line.len() <= LINE_LIMIT, "line {} is longer than the limit of 1 MiB", self.number);
        Ok(match read {
            Ok(_) if line.ends_with(b"\n") => LineEnd::Newline,
            Ok(_) => std::mem::replace(&mut self.last_end, LineEnd::End),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => LineEnd::Break(None),
            Err(error) => LineEnd::Break(Some(error.to_string())),
        })
    }
}

pub(super) fn trim(line: &[u8]) -> &[u8] {
    line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii()
}
