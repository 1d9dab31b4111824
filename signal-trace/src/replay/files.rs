//! Finds the files of each recorded run.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use anyhow::{Context as _, Result, ensure};

use crate::{
    capture::{self, Header, Reader, Stream},
    model::Name,
};

/// How much of the input has been read, in bytes.
#[derive(Clone, Default)]
pub struct Progress(Arc<[AtomicU64; 2]>);

impl Progress {
    /// The bytes read, and the bytes in all. What comes through a pipe counts as neither.
    pub fn get(&self) -> (u64, u64) {
        (self.0[0].load(Relaxed), self.0[1].load(Relaxed))
    }
}

struct Counted(File, Progress);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|count| _ = self.1.0[0].fetch_add(*count as u64, Relaxed))
    }
}

/// One file, or what follows a header in the middle of one.
pub(super) struct Part {
    pub name: Name,
    pub header: Header,
    pub body: Body,
}

pub(super) enum Body {
    /// A folder can hold more files than a process may have open.
    Closed(PathBuf, Progress),
    Open(Box<Reader>),
}

impl Body {
    pub fn open(self) -> Result<Box<Reader>> {
        match self {
            Self::Closed(path, progress) => {
                Ok(Box::new(Reader::open(Counted(File::open(path)?, progress))?.1))
            }
            Self::Open(reader) => Ok(reader),
        }
    }
}

/// An unbroken stretch of one run.
pub(super) struct Recording {
    /// Consecutive segments. Never empty.
    pub main: Vec<Part>,
    /// A flight recorder's other signals from the same time.
    pub signals: Vec<Part>,
}

impl Recording {
    pub fn of(part: Part) -> Self {
        Self { main: vec![part], signals: Vec::new() }
    }

    pub fn header(&self) -> &Header {
        &self.main[0].header
    }
}

pub(super) fn recordings(
    paths: &[PathBuf],
    progress: &Progress,
    notices: &mut Vec<String>,
) -> Result<Vec<Recording>> {
    // The key puts each run's stops in order before its signals, and drops a file that is given twice.
    let mut parts = BTreeMap::new();
    for path in paths {
        let found = if path.is_dir() {
            folder(path, progress, notices)
        } else {
            part(path, progress).map(|part| vec![part])
        };
        for part in found.with_context(|| name(path).to_string())? {
            let Header { host, run, stream, segment, .. } = part.header.clone();
            let size = |part: &Part| {
                if let Body::Closed(path, _) = &part.body {
                    fs::metadata(path).map_or(0, |file| file.len())
                } else {
                    0
                }
            };
            let key = (host, run, stream, segment);
            // Of two copies, the longer has more of the run.
            if parts.get(&key).is_none_or(|copy| size(copy) < size(&part)) {
                progress.0[1].fetch_add(size(&part) - parts.get(&key).map_or(0, size), Relaxed);
                parts.insert(key, part);
            }
        }
    }

    let mut recordings: Vec<Recording> = Vec::new();
    for part in parts.into_values() {
        let header = &part.header;
        let mut same_run = recordings
            .iter_mut()
            .rev()
            .take_while(|earlier| {
                earlier.header().run == header.run && earlier.header().host == header.host
            })
            .peekable();
        let follows = |earlier: &&mut Recording| {
            earlier.main.last().is_some_and(|last| last.header.is_followed_by(header))
        };
        if let Some(earlier) = same_run.next_if(follows) {
            earlier.main.push(part);
            continue;
        }
        let stops = same_run.filter(|earlier| {
            header.stream == Stream::Signals && earlier.header().stream == Stream::Stops
        });
        match stops.reduce(
            |later, earlier| {
                if later.header().at <= header.at { later } else { earlier }
            },
        ) {
            Some(recording) => recording.signals.push(part),
            None => recordings.push(Recording::of(part)),
        }
    }
    Ok(recordings)
}

/// A recorder that was killed as it began a segment leaves it unreadable. That costs the folder nothing.
fn folder(path: &Path, progress: &Progress, notices: &mut Vec<String>) -> Result<Vec<Part>> {
    let mut files: Vec<_> =
        fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
    files.retain(|file| capture::is_capture_name(file) && file.is_file());
    files.sort();
    ensure!(!files.is_empty(), "this folder holds no capture: no file ends in .jsonl or .zst");
    let (mut parts, mut errors) = (Vec::new(), Vec::new());
    for file in files {
        match part(&file, progress) {
            Ok(part) => parts.push(part),
            Err(error) => errors.push(error.context(name(&file).to_string())),
        }
    }
    if parts.is_empty() {
        return Err(errors.swap_remove(0));
    }
    notices.extend(errors.iter().map(|error| format!("Skipped {error:#}.")));
    Ok(parts)
}

fn part(path: &Path, progress: &Progress) -> Result<Part> {
    let (header, reader) = if path.as_os_str() == "-" {
        Reader::open(io::stdin())?
    } else {
        Reader::open(File::open(path)?)?
    };
    let body = if path.as_os_str() != "-" && path.is_file() {
        Body::Closed(path.into(), progress.clone())
    } else {
        Body::Open(Box::new(reader))
    };
    Ok(Part { name: name(path), header, body })
}

fn name(path: &Path) -> Name {
    Name::from_bytes(path.as_os_str().as_encoded_bytes())
}
