//! The flight recorder: a folder of rotating segments, within a size.

use std::{
    collections::VecDeque,
    fs::{
        DirBuilder, File, {self},
    },
    os::unix::fs::DirBuilderExt as _,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, anyhow};

use super::{Header, OutputFile, Owner, Stream, segment::Segment};
use crate::{
    judge::Clock,
    model::{Event, Moment, Observation},
};

pub const SMALLEST_KEEP: u64 = 32 << 10;
const LARGEST_SEGMENT: u64 = 64 << 20;
const SUFFIX: &str = ".jsonl.zst";

/// Whether a file in a folder is taken for part of a capture.
pub fn is_capture_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    !name.starts_with('.') && [".jsonl", ".zst"].iter().any(|suffix| name.ends_with(suffix))
}

/// The number and the stream of `00000042-20270102T140000Z.stops.jsonl.zst`. No other file is touched.
fn parse_name(path: &Path) -> Option<(u64, Stream)> {
    let (stem, stream) = path.file_name()?.to_str()?.strip_suffix(SUFFIX)?.split_once('.')?;
    let (number, time) = stem.split_once('-')?;
    jiff::civil::DateTime::strptime("%Y%m%dT%H%M%SZ", time).ok()?;
    let stream =
        [Stream::Stops, Stream::Signals].into_iter().find(|known| known.to_string() == stream)?;
    Some((number.parse().ok()?, stream))
}

#[derive(Default)]
struct Track {
    open: Option<Segment>,
    /// The segments that this run has begun.
    begun: u64,
    /// Oldest first, with their sizes.
    closed: VecDeque<(PathBuf, u64)>,
}

impl Track {
    fn closed_bytes(&self) -> u64 {
        self.closed.iter().map(|(_, size)| size).sum()
    }
}

pub(super) struct Flight {
    folder: PathBuf,
    keep: u64,
    owner: Owner,
    header: Header,
    clock: Clock,
    /// The last moment that has been recorded.
    now: Moment,
    next_number: u64,
    /// By [`Stream`].
    tracks: [Track; 2],
    /// Locked for as long as the run lasts.
    lock: File,
}

impl Flight {
    /// Resumes where the folder left off.
    pub fn open(folder: PathBuf, keep: u64, owner: Owner, header: Header) -> Result<Self> {
        let unusable = || format!("cannot record into the folder {}", folder.display());
        let new: Vec<_> = folder
            .ancestors()
            .take_while(|level| !level.as_os_str().is_empty() && !level.exists())
            .collect();
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).with_context(unusable)?;
        let lock = File::open(&folder).with_context(unusable)?;
        lock.try_lock()
            .map_err(|_| anyhow!("another recorder is using it"))
            .with_context(unusable)?;
        for level in new {
            owner.receive(&File::open(level)?)?;
        }
        let entries = fs::read_dir(&folder).with_context(unusable)?.flatten();
        let mut found: Vec<_> = entries
            .filter_map(|entry| {
                Some((parse_name(&entry.path())?, entry.path(), entry.metadata().ok()?.len()))
            })
            .collect();
        found.sort();

        let next_number = found.last().map_or(1, |((number, _), ..)| number.saturating_add(1));
        let mut tracks: [Track; 2] = Default::default();
        for ((_, stream), path, size) in found {
            tracks[stream as usize].closed.push_back((path, size));
        }
        let clock = Clock { at: header.at, reads: header.time };
        let mut flight =
            Self { folder, keep, owner, now: header.at, header, clock, next_number, tracks, lock };
        flight.segment(Stream::Stops, false)?;
        Ok(flight)
    }

    fn segment_bytes(&self) -> u64 {
        (self.keep / 16).min(LARGEST_SEGMENT)
    }

    /// `mid_stop` says whether stops are open, before this event.
    pub fn write(&mut self, stream: Stream, event: &Event, mid_stop: bool) -> Result<()> {
        if let Observation::Clock(reads) = event.what {
            self.clock = Clock { at: event.at, reads };
        }
        self.header.follow(&event.what);
        let limit = self.segment_bytes();
        let segment = self.segment(stream, mid_stop)?;
        segment.write(event)?;
        // A compressed size is known only once it is flushed.
        let is_unmeasured = segment.unflushed as u64 >= limit;
        self.now = self.now.max(event.at);
        if is_unmeasured { self.flush(mid_stop) } else { Ok(()) }
    }

    /// Flushes, and closes the segments that are full. One with a stop under way may grow to twice
    /// the size, so that few stops are split between files.
    pub fn flush(&mut self, mid_stop: bool) -> Result<()> {
        let limit = self.segment_bytes();
        for (track, limit) in
            self.tracks.iter_mut().zip([if mid_stop { 2 * limit } else { limit }, limit])
        {
            let Some(segment) = &mut track.open else {
                continue;
            };
            segment.flush()?;
            if segment.size() >= limit {
                segment.finish()?;
                track.closed.push_back((segment.path.clone(), segment.size()));
                track.open = None;
            }
        }
        Ok(())
    }

    pub fn finish(&mut self) -> Result<()> {
        self.tracks.iter_mut().filter_map(|track| track.open.as_mut()).try_for_each(Segment::finish)
    }

    /// The segment that holds the stops.
    pub fn current(&self) -> Option<&Segment> {
        self.tracks[Stream::Stops as usize].open.as_ref()
    }

    fn segment(&mut self, stream: Stream, mid_stop: bool) -> Result<&mut Segment> {
        let segment = match self.tracks[stream as usize].open.take() {
            Some(segment) => segment,
            None => self.begin(stream, mid_stop)?,
        };
        Ok(self.tracks[stream as usize].open.insert(segment))
    }

    fn begin(&mut self, stream: Stream, mid_stop: bool) -> Result<Segment> {
        self.make_room()?;
        let track = &mut self.tracks[stream as usize];
        let mut header = self.header.clone();
        (header.stream, header.segment, header.mid_stop) = (stream, track.begun, mid_stop);
        (header.at, header.time) = (self.now, self.clock.time(self.now));
        let name = format!(
            "{:08}-{}.{stream}{SUFFIX}",
            self.next_number,
            header.time.strftime("%Y%m%dT%H%M%SZ")
        );
        track.begun += 1;
        self.next_number = self.next_number.saturating_add(1);
        let segment = Segment::create(
            &OutputFile { path: self.folder.join(name), force: false, owner: self.owner },
            &header,
        )?;
        if stream == Stream::Stops {
            // Syncing a file's data does not make its name survive a crash.
            let _ = self.lock.sync_all();
        }
        Ok(segment)
    }

    /// Other signals may use what stops leave free. They go first, down to an eighth of the folder.
    fn make_room(&mut self) -> Result<()> {
        let budget = self.keep - 4 * self.segment_bytes();
        let [stops, signals] = &mut self.tracks;
        let (mut stop_bytes, mut signal_bytes) = (stops.closed_bytes(), signals.closed_bytes());
        while stop_bytes + signal_bytes > budget {
            let (track, bytes) = if signal_bytes > self.keep / 8 {
                (&mut *signals, &mut signal_bytes)
            } else {
                (&mut *stops, &mut stop_bytes)
            };
            let Some((path, size)) = track.closed.pop_front() else {
                break;
            };
            *bytes -= size;
            if path.exists() {
                fs::remove_file(&path)
                    .with_context(|| format!("cannot remove {}", path.display()))?;
            }
        }
        Ok(())
    }
}
