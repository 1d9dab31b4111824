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
    capture::{self, Header, Item, Reader, Stream},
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

impl Part {
    fn path(&self) -> Option<&Path> {
        match &self.body {
            Body::Closed(path, _) => Some(path),
            Body::Open(_) => None,
        }
    }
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
            let key = (host, run, stream, segment);
            let fuller = match parts.remove(&key) {
                Some(copy) => fuller(copy, part, notices),
                None => part,
            };
            parts.insert(key, fuller);
        }
    }
    let size = |part: &Part| {
        part.path().and_then(|path| fs::metadata(path).ok()).map_or(0, |file| file.len())
    };
    progress.0[1].store(parts.values().map(size).sum(), Relaxed);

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

/// Of two copies of one file, the one with more in it, however each is encoded.
fn fuller(one: Part, other: Part, notices: &mut Vec<String>) -> Part {
    let items = |part: &Part| {
        let (_, mut reader) = Reader::open(File::open(part.path()?).ok()?).ok()?;
        Some(
            std::iter::from_fn(|| reader.next().ok()?)
                .filter(|item| matches!(item, Item::Event(_)))
                .count(),
        )
    };
    let (ours, theirs) = (items(&one), items(&other));
    let (kept, dropped) = if theirs > ours { (other, one) } else { (one, other) };
    if ours.is_none() || theirs.is_none() {
        notices.push(format!("Skipped {}: it is the same run as {}.", dropped.name, kept.name));
    }
    kept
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
