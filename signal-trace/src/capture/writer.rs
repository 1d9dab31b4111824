//! The thread that writes a live run's capture.

use std::{
    fs::File,
    sync::{Arc, mpsc},
};

use anyhow::Result;

use super::{Header, Stream, flight::Flight, segment::Segment};
use crate::model::Event;

pub(super) struct Queued {
    pub event: Event,
    pub stream: Stream,
    /// Stops were open before it.
    pub mid_stop: bool,
}

pub(super) enum Job {
    Write(Vec<Queued>),
    Flush {
        mid_stop: bool,
        sync: bool,
    },
    Restart(Box<Header>),
    /// Files have left the folder.
    Look,
    Finish,
}

pub(super) enum Store {
    File(Box<Segment>),
    Folder(Box<Flight>),
}

pub(super) struct Writer {
    store: Store,
    /// Syncs on a further thread, so that a slow disk keeps no event out of the page cache.
    sync: mpsc::SyncSender<Arc<File>>,
}

impl Writer {
    pub fn new(store: Store) -> Result<Self> {
        let (sync, files) = mpsc::sync_channel::<Arc<File>>(4);
        // A pipe cannot be synced, and a failing disk shows at the next write.
        std::thread::Builder::new()
            .name("sync".into())
            .spawn(move || files.iter().for_each(|file| drop(file.sync_data())))?;
        Ok(Self { store, sync })
    }

    pub fn work(&mut self, job: Job) -> Result<()> {
        match (&mut self.store, &job) {
            (Store::File(segment), Job::Write(events)) => {
                events.iter().try_for_each(|it| segment.write(&it.event))?;
            }
            (Store::File(segment), Job::Flush { .. }) => segment.flush()?,
            (Store::File(segment), Job::Restart(header)) => segment.restart(header)?,
            (Store::File(segment), Job::Finish) => segment.finish()?,
            (Store::Folder(flight), Job::Write(events)) => {
                flight.look();
                for it in events {
                    flight.write(it.stream, &it.event, it.mid_stop);
                }
            }
            (Store::Folder(flight), Job::Flush { mid_stop, .. }) => flight.flush(*mid_stop),
            (Store::Folder(flight), Job::Look) => flight.look(),
            (Store::Folder(flight), Job::Finish) => flight.finish()?,
            (Store::File(_), Job::Look) | (Store::Folder(_), Job::Restart(_)) => {}
        }
        let file = match &self.store {
            Store::File(segment) => Some(&segment.file),
            Store::Folder(flight) => flight.file(),
        };
        match (file, job) {
            // A full queue has a sync in it already.
            (Some(file), Job::Flush { sync: true, .. }) => {
                drop(self.sync.try_send(Arc::clone(file)));
            }
            (Some(file), Job::Finish) => drop(file.sync_data()),
            _ => {}
        }
        Ok(())
    }
}
