//! Writes a live run's events as they come, and decides when they must be safe.

use std::{
    fs::File,
    path::PathBuf,
    sync::{Arc, mpsc},
    time::Duration,
};

use anyhow::Result;

use super::{Header, OutputFile, Owner, Stream, flight::Flight, segment::Segment};
use crate::model::{Event, Moment, Observation};

/// The longest that an event stays in the tool's memory alone.
const FLUSH_AFTER: Duration = Duration::from_millis(200);
/// How often a recorder with nothing to say shows that it is running.
const HEARTBEAT: Duration = Duration::from_secs(10);
/// The same while a stop is open, whose drain is known to have lasted only as long as the capture.
const HEARTBEAT_MID_STOP: Duration = Duration::from_millis(500);

pub enum Destination {
    File(OutputFile),
    Folder { path: PathBuf, keep: u64, owner: Owner },
}

enum Store {
    File(Box<Segment>),
    Folder(Box<Flight>),
}

pub struct Recorder {
    store: Store,
    /// Syncs on a thread of its own, so that a slow disk holds up no event.
    sync: mpsc::SyncSender<Arc<File>>,
    flushed: Moment,
    /// When the oldest event that is not yet flushed happened.
    unflushed: Option<Moment>,
    /// A stop's event has been written since the last sync.
    unsynced: bool,
    mid_stop: bool,
}

impl Recorder {
    pub fn open(destination: Destination, header: Header) -> Result<Self> {
        let flushed = header.at;
        let store = match destination {
            Destination::File(file) => Store::File(Box::new(Segment::create(&file, &header)?)),
            Destination::Folder { path, keep, owner } => {
                Store::Folder(Box::new(Flight::open(path, keep, owner, header)?))
            }
        };
        let (sync, files) = mpsc::sync_channel::<Arc<File>>(4);
        // A pipe cannot be synced, and a failing disk shows at the next write.
        std::thread::Builder::new()
            .name("sync".into())
            .spawn(move || files.iter().for_each(|file| drop(file.sync_data())))?;
        Ok(Self { store, sync, flushed, unflushed: None, unsynced: false, mid_stop: false })
    }

    /// Begins another run in the same file. A flight recorder has only one.
    pub fn restart(&mut self, header: &Header) -> Result<()> {
        match &mut self.store {
            Store::File(segment) => segment.restart(header),
            Store::Folder(_) => Ok(()),
        }
    }

    pub fn write(&mut self, event: &Event, stream: Stream) -> Result<()> {
        let is_news = event.what != Observation::Tick;
        if is_news {
            self.unflushed.get_or_insert(event.at);
            self.unsynced |= stream == Stream::Stops;
        }
        match &mut self.store {
            Store::File(segment) => segment.write(event),
            Store::Folder(flight) => {
                flight.write(stream, event, self.mid_stop)?;
                // Until the engine says otherwise, any such event may have opened a stop.
                self.mid_stop |= is_news && stream == Stream::Stops;
                Ok(())
            }
        }
    }

    /// When [`Self::tend`] next has something to do.
    pub fn due(&self) -> Moment {
        let heartbeat = self.flushed + if self.mid_stop { HEARTBEAT_MID_STOP } else { HEARTBEAT };
        self.unflushed.map_or(heartbeat, |oldest| heartbeat.min(oldest + FLUSH_AFTER))
    }

    /// Flushes if that is due. While stops are open it also syncs: the host may be going down.
    pub fn tend(&mut self, now: Moment, has_open_stops: impl FnOnce() -> bool) -> Result<()> {
        if now < self.due() {
            return Ok(());
        }
        self.mid_stop = has_open_stops();
        let file = self.file();
        match &mut self.store {
            Store::File(segment) => segment.flush()?,
            Store::Folder(flight) => flight.flush(self.mid_stop)?,
        }
        if let Some(file) = file.filter(|_| self.unsynced || self.mid_stop) {
            self.unsynced = self.sync.try_send(file).is_err();
        }
        (self.flushed, self.unflushed) = (now, None);
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        match &mut self.store {
            Store::File(segment) => segment.finish()?,
            Store::Folder(flight) => flight.finish()?,
        }
        let _ = self.file().map(|file| file.sync_data());
        Ok(())
    }

    fn file(&self) -> Option<Arc<File>> {
        let segment = match &self.store {
            Store::File(segment) => segment,
            Store::Folder(flight) => flight.current()?,
        };
        Some(Arc::clone(&segment.file))
    }
}
