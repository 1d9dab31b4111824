//! A quick pass over a file, for what must be known before any of it is judged: the captures that
//! are joined in it, and the steps of their clocks.

use std::{
    fs::File,
    io::{self, BufWriter, Read, Seek as _, Write},
    ops::Range,
    os::unix::fs::FileExt as _,
    sync::{Arc, LazyLock},
    time::Duration,
};

use anyhow::{Context as _, Result};
use memchr::memmem::Finder;

use super::{
    Header, Text,
    line::Line,
    text::{LineEnd, trim},
};
use crate::{judge::Clock, model::Observation};

/// Only the lines that have one of these are parsed.
static HEADER: LazyLock<Finder> = LazyLock::new(|| Finder::new("signal-trace-capture"));
static CLOCK: LazyLock<Finder> = LazyLock::new(|| Finder::new("\"clock\""));
static SLEPT: LazyLock<Finder> = LazyLock::new(|| Finder::new("\"slept\""));

const COPY_LEVEL: i32 = 1;
const COPY_FAILED: &str = "cannot keep a temporary copy of it; set TMPDIR to a folder with room";

/// What a capture says of the wall clock, besides its header.
#[derive(Clone, Copy)]
pub enum ClockNews {
    Reads(Clock),
    Slept(Duration),
}

/// What lies between a header and the next, or the end.
pub struct Survey {
    pub clock_news: Vec<ClockNews>,
    pub next: Option<Header>,
    last_end: LineEnd,
}

impl Survey {
    pub fn of(text: &mut Text) -> Result<Self> {
        Self::copying(text, &mut io::sink())
    }

    fn copying(text: &mut Text, copy: &mut impl Write) -> Result<Self> {
        let mut survey = Self { clock_news: Vec::new(), next: None, last_end: LineEnd::End };
        let mut bytes = Vec::new();
        loop {
            if survey.last_end == LineEnd::End {
                text.pass_over(&[&HEADER, &CLOCK, &SLEPT], copy).context(COPY_FAILED)?;
            }
            bytes.clear();
            let end = text.read_line(&mut bytes)?;
            let line = trim(&bytes);
            let header = HEADER.find(line).and_then(|_| Header::find(line));
            // What follows a break belongs to no capture, until a header says which.
            if survey.last_end == LineEnd::End {
                let own = header.map_or(&bytes[..], |start| &line[..start]);
                copy.write_all(own).context(COPY_FAILED)?;
                survey.clock_news.extend(clock_news(trim(own)));
                if header.is_none() && end != LineEnd::Newline {
                    survey.last_end = end.clone();
                }
            }
            if let Some(start) = header {
                let next = Header::parse(&line[start..]);
                survey.next = Some(next.with_context(|| format!("line {}", text.number))?);
            }
            if survey.next.is_some() || end == LineEnd::End {
                return Ok(survey);
            }
        }
    }
}

fn clock_news(line: &[u8]) -> Option<ClockNews> {
    CLOCK.find(line).or_else(|| SLEPT.find(line))?;
    let (event, _) = serde_json::from_slice::<Line>(line).ok()?.into_events()?;
    match event.what {
        Observation::Clock(reads) => Some(ClockNews::Reads(Clock { at: event.at, reads })),
        Observation::Slept { micros } => Some(ClockNews::Slept(Duration::from_micros(micros))),
        _ => None,
    }
}

/// A nameless temporary file, for the captures in a pipe or in a joined file. They are not read
/// in the order in which they come, and neither a pipe nor a compressed file can be sought in.
#[derive(Default)]
pub struct ScratchFile(Option<Arc<File>>);

impl ScratchFile {
    /// Copies up to the next header.
    pub fn copy(&mut self, text: &mut Text) -> Result<(Survey, Excerpt)> {
        let file = match &self.0 {
            Some(file) => file,
            None => self.0.insert(Arc::new(tempfile::tempfile().context(COPY_FAILED)?)),
        };
        let (start, header_line) = ((&**file).stream_position()?, text.number);
        let mut copy = BufWriter::new(zstd::Encoder::new(&**file, COPY_LEVEL)?);
        let survey = Survey::copying(text, &mut copy)?;
        let encoder = copy.into_inner().map_err(io::IntoInnerError::into_error);
        let end = encoder.and_then(|it| it.finish()?.stream_position()).context(COPY_FAILED)?;
        let last_end = survey.last_end.clone();
        Ok((survey, Excerpt { file: Arc::clone(file), bytes: start..end, header_line, last_end }))
    }
}

/// One capture's place in a [`ScratchFile`].
#[derive(Clone)]
pub struct Excerpt {
    file: Arc<File>,
    bytes: Range<u64>,
    header_line: u64,
    last_end: LineEnd,
}

impl Excerpt {
    pub fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    /// `watch` is put around the bytes as they are stored, so that it can count them.
    pub fn open<R: Read + Send + 'static>(&self, watch: impl FnOnce(Self) -> R) -> Result<Text> {
        let input = Box::new(zstd::Decoder::new(watch(self.clone()))?);
        Ok(Text::excerpt(input, self.header_line, self.last_end.clone()))
    }
}

impl Read for Excerpt {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = buffer.len().min(self.size().try_into().unwrap_or(usize::MAX));
        let count = self.file.read_at(&mut buffer[..wanted], self.bytes.start)?;
        self.bytes.start += count as u64;
        Ok(count)
    }
}
