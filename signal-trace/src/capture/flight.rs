//! The flight recorder: rotating segments in a folder, through deleted files and full disks.

use std::{
    fmt,
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind},
    os::unix::fs::DirBuilderExt as _,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::{Context as _, Error, Result, anyhow};

use super::{
    Header, OutputFile, Owner, Stream,
    deletions::Deletions,
    header::Resumed,
    output_file::is_same,
    segment::Segment,
    shelf::{self, Shelf, is_full},
};
use crate::{
    judge::Clock,
    model::{Event, Moment, Name, Observation},
};

pub const SMALLEST_KEEP: u64 = 32 << 10;
const LARGEST_SEGMENT: u64 = 64 << 20;
/// Room for the open segments, and for one that has closed while room is still being made.
const SPARE_SEGMENTS: u64 = 5;
/// The pause between tries while nothing can be written.
const RETRY: Duration = Duration::from_millis(500);
/// What thinning may take at the end of a run. The next run does what it leaves.
const LAST_WAIT: Duration = Duration::from_secs(1);

/// Whether a file's name says that it is part of a capture.
pub fn is_capture_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    !name.starts_with('.') && [".jsonl", ".zst"].iter().any(|suffix| name.ends_with(suffix))
}

#[derive(Clone)]
pub struct Folder {
    pub path: PathBuf,
    /// The most that its segments take together, in bytes.
    pub keep: u64,
    pub owner: Owner,
    /// Tells the user.
    pub say: fn(fmt::Arguments<'_>),
}

impl Folder {
    pub(super) fn segment_bytes(&self) -> u64 {
        (self.keep / 16).min(LARGEST_SEGMENT)
    }

    fn budget(&self) -> u64 {
        self.keep - SPARE_SEGMENTS * self.segment_bytes()
    }

    /// Makes it if need be, and locks it.
    fn claim(&self) -> Result<File> {
        let levels = self.path.ancestors();
        let new: Vec<_> =
            levels.take_while(|it| !it.as_os_str().is_empty() && !it.exists()).collect();
        DirBuilder::new().recursive(true).mode(0o700).create(&self.path)?;
        let lock = File::open(&self.path)?;
        lock.try_lock().map_err(|_| anyhow!("another recorder is using it"))?;
        for level in new {
            self.owner.receive(&File::open(level)?)?;
        }
        Ok(lock)
    }
}

#[derive(Default)]
struct Track {
    open: Option<Segment>,
    /// The number within the run of its next segment. One is skipped where events are missing.
    next: u64,
    /// Why events are missing, until a new segment has said so.
    trouble: Option<Name>,
    /// No segment is begun before this.
    retry: Moment,
}

pub(super) struct Flight {
    folder: Folder,
    header: Header,
    clock: Clock,
    /// The last moment that has been recorded.
    now: Moment,
    mid_stop: bool,
    last_number: u64,
    /// By [`Stream`].
    tracks: [Track; 2],
    /// Thinning a segment takes its time, so a thread has the shelf while it makes room.
    shelf: Arc<Mutex<Shelf>>,
    making_room: Option<JoinHandle<()>>,
    /// The folder, locked for as long as the run lasts.
    lock: File,
    deletions: Option<Deletions>,
}

impl Flight {
    /// Resumes where the folder left off. A full disk is no reason not to.
    pub fn open(folder: Folder, header: Header) -> Result<Self> {
        let unusable = format!("cannot record into the folder {}", folder.path.display());
        let lock = folder.claim().context(unusable.clone())?;
        let shelf = Shelf::read(folder.clone()).context(unusable)?;
        if shelf.bytes() > folder.keep {
            (folder.say)(format_args!(
                "{} holds {} KiB, which is more than --keep: its oldest history is being deleted, bad stops last",
                folder.path.display(),
                shelf.bytes() >> 10
            ));
        }
        let mut flight = Self {
            folder,
            clock: Clock { at: header.at, reads: header.time },
            now: header.at,
            mid_stop: false,
            header,
            last_number: shelf.last_number,
            tracks: Default::default(),
            shelf: Arc::new(Mutex::new(shelf)),
            making_room: None,
            lock,
            deletions: None,
        };
        match flight.begin(Stream::Stops) {
            Err(error) if is_full(&error) => flight.interrupt(Stream::Stops, &error),
            begun => begun?,
        }
        Ok(flight)
    }

    /// Has `tell` called when files leave the folder.
    pub fn watch(&mut self, tell: impl FnMut() + Send + 'static) {
        self.deletions = Deletions::start(tell).ok().inspect(|it| it.watch(&self.folder.path));
    }

    /// `mid_stop` says whether stops are open, before this event.
    pub fn write(&mut self, stream: Stream, event: &Event, mid_stop: bool) {
        self.mid_stop = mid_stop;
        if let Observation::Clock(reads) = event.what {
            self.clock = Clock { at: event.at, reads };
        }
        self.header.follow(&event.what);
        if self.tracks[stream as usize].trouble.is_some() {
            // A segment must not claim the time in which events were dropped.
            self.now = self.now.max(event.at);
        }
        self.resume(stream);
        self.attempt(stream, |segment| segment.write(event));
        self.now = self.now.max(event.at);
        // A compressed size is known only once it is flushed.
        let open = self.tracks[stream as usize].open.as_ref();
        if open.is_some_and(|segment| segment.unmeasured() >= self.folder.segment_bytes()) {
            self.flush(mid_stop);
        }
    }

    /// Flushes, and closes the segments that are full. One with a stop under way may grow to twice
    /// the size, so that few stops are split between files.
    pub fn flush(&mut self, mid_stop: bool) {
        self.mid_stop = mid_stop;
        self.look();
        let limit = self.folder.segment_bytes();
        for (stream, limit) in
            [(Stream::Stops, if mid_stop { 2 * limit } else { limit }), (Stream::Signals, limit)]
        {
            self.attempt(stream, Segment::flush);
            if self.tracks[stream as usize].open.as_ref().is_some_and(|it| it.size >= limit) {
                self.attempt(stream, Segment::finish);
                self.close(stream);
            }
        }
    }

    /// Begins anew where a segment has been deleted, moved or emptied.
    pub fn look(&mut self) {
        for stream in [Stream::Stops, Stream::Signals] {
            if self.tracks[stream as usize].open.as_ref().is_some_and(|it| !it.is_in_place()) {
                self.interrupt(stream, &anyhow!("its file had been deleted"));
                self.tracks[stream as usize].retry = self.now;
            }
        }
        if self.tracks[Stream::Stops as usize].trouble.is_some() {
            self.resume(Stream::Stops);
        }
    }

    pub fn finish(&mut self) -> Result<()> {
        for stream in [Stream::Stops, Stream::Signals] {
            self.attempt(stream, Segment::finish);
        }
        let asked = Instant::now();
        while self.is_making_room() && asked.elapsed() < LAST_WAIT {
            thread::sleep(LAST_WAIT / 100);
        }
        match &self.tracks[Stream::Stops as usize].trouble {
            Some(trouble) => Err(anyhow!(
                "the end of the run is not in {}: {trouble}",
                self.folder.path.display()
            )),
            None => Ok(()),
        }
    }

    /// The file that holds the stops.
    pub fn file(&self) -> Option<&Arc<File>> {
        Some(&self.tracks[Stream::Stops as usize].open.as_ref()?.file)
    }

    /// Does something with a stream's open segment, and makes room if the disk is full.
    fn attempt(&mut self, stream: Stream, write: impl FnOnce(&mut Segment) -> Result<()>) {
        let Some(mut outcome) = self.tracks[stream as usize].open.as_mut().map(write) else {
            return;
        };
        while outcome.as_ref().is_err_and(is_full) && self.give_up_some(stream) {
            outcome = self.tracks[stream as usize].open.as_mut().map_or(Ok(()), Segment::drain);
        }
        if let Err(error) = outcome {
            self.interrupt(stream, &error);
        }
    }

    /// Frees some of the disk for a `stream`, and returns whether it could. Other signals get no room
    /// at the cost of a stop.
    fn give_up_some(&mut self, stream: Stream) -> bool {
        if stream == Stream::Signals {
            return false;
        }
        if self.tracks[Stream::Signals as usize].open.is_some() {
            self.interrupt(Stream::Signals, &io::Error::from(ErrorKind::StorageFull).into());
        }
        let mut closed = self.shelf();
        let before = closed.bytes();
        closed.shrink_to(before.saturating_sub(1));
        closed.bytes() < before
    }

    /// Gives a stream's segment up, with what it had not yet written.
    fn interrupt(&mut self, stream: Stream, error: &Error) {
        self.close(stream);
        let track = &mut self.tracks[stream as usize];
        let trouble = Name::from(error.root_cause().to_string().as_str());
        if track.trouble.is_none() {
            track.next += 1;
            if stream == Stream::Stops {
                (self.folder.say)(format_args!(
                    "recording into {} is interrupted: {trouble}",
                    self.folder.path.display()
                ));
            }
        }
        // Stops go on at once, since closing the segment may have given them something to thin.
        let is_first_try = stream == Stream::Stops && track.trouble.is_none();
        track.retry = if is_first_try { self.now } else { self.now + RETRY };
        track.trouble = Some(trouble);
    }

    fn close(&mut self, stream: Stream) {
        if let Some(segment) = self.tracks[stream as usize].open.take() {
            if stream == Stream::Stops {
                let file = Arc::clone(&segment.file);
                thread::spawn(move || file.sync_data());
            }
            self.shelf().add(segment.path);
        }
    }

    /// Begins a segment for a stream that has none, unless it is too soon after a failure.
    fn resume(&mut self, stream: Stream) {
        let track = &self.tracks[stream as usize];
        if track.open.is_none()
            && track.retry <= self.now
            && let Err(error) = self.begin(stream)
        {
            self.interrupt(stream, &error);
        }
    }

    fn begin(&mut self, stream: Stream) -> Result<()> {
        let both = fs::metadata(&self.folder.path).ok().zip(self.lock.metadata().ok());
        if !both.is_some_and(|(found, own)| is_same(&found, &own)) {
            self.lock = self.folder.claim()?;
            self.deletions.iter().for_each(|it| it.watch(&self.folder.path));
        }
        let track = &self.tracks[stream as usize];
        let mut header = self.header.clone();
        (header.stream, header.segment, header.mid_stop) = (stream, track.next, self.mid_stop);
        (header.at, header.time) = (self.now, self.clock.time(self.now));
        header.resumed =
            track.trouble.clone().map(|after| Resumed { after, began: self.header.time });
        self.last_number = self.last_number.saturating_add(1);
        let path = self.folder.path.join(shelf::file_name(self.last_number, &header));
        let output = OutputFile { path, force: false, owner: self.folder.owner };
        let segment = loop {
            match Segment::create(&output, &header)
                .inspect_err(|_| _ = fs::remove_file(&output.path))
            {
                Err(error) if is_full(&error) && self.give_up_some(stream) => {}
                created => break created?,
            }
        };

        let track = &mut self.tracks[stream as usize];
        (track.open, track.next) = (Some(segment), track.next + 1);
        if stream == Stream::Stops {
            // Syncing a file's data does not make its name survive a crash.
            let _ = self.lock.sync_all();
        }
        if track.trouble.take().is_some() && stream == Stream::Stops {
            (self.folder.say)(format_args!("recording again, into {}", output.path.display()));
        }
        self.make_room();
        Ok(())
    }

    /// Starts to bring the closed segments within their budget.
    fn make_room(&mut self) {
        let (closed, budget) = (Arc::clone(&self.shelf), self.folder.budget());
        if !self.is_making_room() && self.shelf().bytes() > budget {
            self.making_room = Some(thread::spawn(move || lock(&closed).shrink_to(budget)));
        }
    }

    fn is_making_room(&self) -> bool {
        self.making_room.as_ref().is_some_and(|thread| !thread.is_finished())
    }

    /// Waits until room has been made.
    fn shelf(&mut self) -> MutexGuard<'_, Shelf> {
        let _ = self.making_room.take().map(JoinHandle::join);
        lock(&self.shelf)
    }
}

fn lock(shelf: &Mutex<Shelf>) -> MutexGuard<'_, Shelf> {
    shelf.lock().unwrap_or_else(PoisonError::into_inner)
}
