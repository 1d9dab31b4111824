//! Makes of each input its parts: one for each header in it.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use anyhow::{Context as _, Result};
use foldhash::HashMap;
use rayon::prelude::*;

use super::{
    clocks,
    inputs::{Input, name},
};
use crate::{
    capture::{
        ClockNews, Excerpt, Header, Reader, ScratchFile, Stream, Survey, Text, segment_number,
    },
    model::Name,
};

/// How much of the input has been read, in bytes.
#[derive(Clone, Default)]
pub struct Progress(Arc<[AtomicU64; 2]>);

impl Progress {
    /// The bytes read, and the bytes in all.
    pub fn get(&self) -> (u64, u64) {
        (self.0[0].load(Relaxed), self.0[1].load(Relaxed))
    }

    pub(super) fn expect(&self, bytes: u64) {
        self.0[1].store(bytes, Relaxed);
    }
}

struct Counted<R>(R, Progress);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|count| _ = self.1.0[0].fetch_add(*count as u64, Relaxed))
    }
}

/// One file, or one of the captures that were joined into a file.
pub(super) struct Part {
    pub name: Name,
    pub header: Header,
    pub clock_news: Vec<ClockNews>,
    body: Body,
}

enum Body {
    File(PathBuf),
    Copied(Excerpt),
}

impl Part {
    pub fn open(&self, progress: &Progress) -> Result<Reader> {
        let progress = progress.clone();
        Ok(Reader::new(match &self.body {
            Body::File(path) => Text::open(Counted(File::open(path)?, progress))?.1,
            Body::Copied(excerpt) => excerpt.open(|bytes| Counted(bytes, progress))?,
        }))
    }

    pub fn size(&self) -> u64 {
        match &self.body {
            Body::File(path) => fs::metadata(path).map_or(0, |file| file.len()),
            Body::Copied(excerpt) => excerpt.size(),
        }
    }

    /// The folder that a flight recorder wrote it in, and its number there.
    pub fn place(&self) -> Option<(&Path, u64)> {
        let Body::File(path) = &self.body else { return None };
        path.parent().zip(segment_number(path))
    }
}

pub(super) fn of(mut inputs: Vec<Input>) -> Result<Vec<Part>> {
    let needs_survey = needing_a_survey(&inputs);
    let surveys: Vec<_> = (inputs.par_iter_mut().zip(needs_survey))
        .map(|(input, is_needed)| {
            // A file that has been rotated away is named when its turn comes.
            let mut text = is_needed.then(|| reopen(&input.path).ok())??;
            Some(Survey::of(&mut text))
        })
        .collect();
    let (mut parts, mut scratch) = (Vec::new(), ScratchFile::default());
    for (input, survey) in inputs.into_iter().zip(surveys) {
        let name = name(&input.path);
        let found = survey.transpose().and_then(|survey| split(input, survey, &mut scratch));
        parts.extend(found.with_context(|| name.to_string())?);
    }
    Ok(parts)
}

/// Spares nearly all of a flight recorder's folder a second reading. Each of its files is one
/// capture, and the next segment's header shows whether the clock was stepped in it.
fn needing_a_survey(inputs: &[Input]) -> Vec<bool> {
    let stops: HashMap<_, _> = (inputs.iter().map(|input| &input.header))
        .filter(|header| header.stream == Stream::Stops)
        .map(|header| ((&header.run, header.segment), header))
        .collect();
    let is_steady = |header: &Header| {
        let next = stops.get(&(&header.run, header.segment.wrapping_add(1)));
        header.stream == Stream::Signals || next.is_some_and(|next| clocks::agree(header, next))
    };
    let is_known = |it: &Input| segment_number(&it.path).is_some() && is_steady(&it.header);
    inputs.iter().map(|input| input.pipe.is_none() && !is_known(input)).collect()
}

fn reopen(path: &Path) -> Result<Text> {
    Ok(Text::open(File::open(path)?)?.1)
}

fn split(input: Input, survey: Option<Survey>, scratch: &mut ScratchFile) -> Result<Vec<Part>> {
    let Input { path, header, pipe } = input;
    let name = name(&path);
    let is_joined = survey.as_ref().is_some_and(|survey| survey.next.is_some());
    let mut text = match pipe {
        Some(text) => text,
        None if is_joined => reopen(&path)?,
        None => {
            let clock_news = survey.map(|survey| survey.clock_news).unwrap_or_default();
            return Ok(vec![Part { name, header, clock_news, body: Body::File(path) }]);
        }
    };
    let (mut parts, mut next) = (Vec::new(), Some(header));
    while let Some(header) = next {
        let (survey, excerpt) = scratch.copy(&mut text)?;
        let body = Body::Copied(excerpt);
        parts.push(Part { name: name.clone(), header, clock_news: survey.clock_news, body });
        next = survey.next;
    }
    Ok(parts)
}
