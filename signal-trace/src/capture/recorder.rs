//! Writes a live run's events as they come, and decides when they must be safe.

use std::{sync::mpsc, time::Duration};

use anyhow::{Result, ensure};

use super::{
    Folder, Header, OutputFile, Stream,
    flight::Flight,
    segment::Segment,
    writer::{Job, Queued, Store, Writer},
};
use crate::{
    model::{Event, Moment, Observation, ProcessId, Signal},
    spool::{DISK_PATIENCE, READER_PATIENCE, Spool},
};

/// The longest that an event stays in the tool's memory alone.
const FLUSH_AFTER: Duration = Duration::from_millis(200);
/// How often a recorder with nothing to say shows that it is running.
const HEARTBEAT: Duration = Duration::from_secs(10);
/// The same while a stop is open, whose drain is known to have lasted only as long as the capture.
const HEARTBEAT_MID_STOP: Duration = Duration::from_millis(500);

/// The events that may wait for a stalled disk or pipe, by [`Stream`]. Further ones are counted as lost.
const BACKLOG: [usize; 2] = [100_000, 20_000];

pub enum Destination {
    File(OutputFile),
    Folder(Folder),
}

/// The events that the capture had no room for, since that was last written into it.
#[derive(Default)]
struct Dropped {
    events: u64,
    critical: u64,
    /// The last signal among them, whose delivery is no further loss.
    last: Option<(ProcessId, Signal)>,
    since: Option<Moment>,
}

pub struct Recorder {
    spool: Spool<Job>,
    patience: Duration,
    batch: Vec<Queued>,
    /// The spool's, when the last batch joined it.
    backlog: usize,
    dropped: Dropped,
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
        let (give_spool, own_spool) = mpsc::channel::<Spool<Job>>();
        let store = match destination {
            Destination::File(file) => Store::File(Box::new(Segment::create(&file, &header)?)),
            Destination::Folder(folder) => {
                let (mut flight, mut spool) = (Flight::open(folder, header)?, None);
                flight.watch(move || {
                    spool = spool.take().or_else(|| own_spool.recv().ok());
                    if let Some(spool) = &spool {
                        spool.push(Job::Look, 1);
                    }
                });
                Store::Folder(Box::new(flight))
            }
        };
        let is_on_disk = match &store {
            Store::File(segment) => segment.file.metadata()?.is_file(),
            Store::Folder(_) => true,
        };
        let mut writer = Writer::new(store)?;
        let spool = Spool::start(move |job| writer.work(job));
        let _ = give_spool.send(spool.clone());
        Ok(Self {
            spool,
            patience: if is_on_disk { DISK_PATIENCE } else { READER_PATIENCE },
            batch: Vec::new(),
            backlog: 0,
            dropped: Dropped::default(),
            flushed,
            unflushed: None,
            unsynced: false,
            mid_stop: false,
        })
    }

    /// Begins another run in the same file. A flight recorder has only one.
    pub fn restart(&mut self, header: &Header) -> Result<()> {
        self.hand_over()?;
        self.spool.push(Job::Restart(Box::new(header.clone())), 1);
        Ok(())
    }

    pub fn write(&mut self, event: &Event, stream: Stream) {
        let has_room = self.backlog + self.batch.len() < BACKLOG[stream as usize];
        if !has_room && !matches!(event.what, Observation::End(_) | Observation::Clock(_)) {
            return self.dropped.count(event, stream);
        }
        if let Some((loss, stream)) = self.dropped.take(event.at) {
            self.queue(loss, stream);
        }
        self.queue(event.clone(), stream);
    }

    fn queue(&mut self, event: Event, stream: Stream) {
        let is_news = event.what != Observation::Tick;
        if is_news {
            self.unflushed.get_or_insert(event.at);
        }
        self.batch.push(Queued { event, stream, mid_stop: self.mid_stop });
        // Until the engine says otherwise, any such event may have opened a stop.
        self.mid_stop |= is_news && stream == Stream::Stops;
        self.unsynced |= is_news && stream == Stream::Stops;
    }

    /// When [`Self::tend`] next has something to do.
    pub fn due(&self) -> Moment {
        let heartbeat = self.flushed + if self.mid_stop { HEARTBEAT_MID_STOP } else { HEARTBEAT };
        self.unflushed.map_or(heartbeat, |oldest| heartbeat.min(oldest + FLUSH_AFTER))
    }

    /// Flushes if that is due. While stops are open it also syncs: the host may be going down.
    pub fn tend(&mut self, now: Moment, has_open_stops: impl FnOnce() -> bool) -> Result<()> {
        self.hand_over()?;
        if now >= self.due() {
            self.mid_stop = has_open_stops();
            if self.backlog < BACKLOG[Stream::Stops as usize] {
                let sync = std::mem::take(&mut self.unsynced) || self.mid_stop;
                self.spool.push(Job::Flush { mid_stop: self.mid_stop, sync }, 1);
            }
            (self.flushed, self.unflushed) = (now, None);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.hand_over()?;
        self.spool.push(Job::Finish, 1);
        ensure!(
            self.spool.drain(self.patience)?,
            "the capture lacks its last {} events: its disk or pipe has stalled",
            self.spool.backlog()
        );
        Ok(())
    }

    /// In small jobs, so that a slow disk is seen to get on.
    fn hand_over(&mut self) -> Result<()> {
        const JOB: usize = 256;
        let mut events = std::mem::take(&mut self.batch).into_iter();
        while events.len() > 0 {
            let job: Vec<_> = events.by_ref().take(JOB).collect();
            let weight = job.len();
            self.spool.push(Job::Write(job), weight);
        }
        self.backlog = self.spool.backlog();
        self.spool.check()
    }
}

impl Dropped {
    fn count(&mut self, event: &Event, stream: Stream) {
        let (events, critical) = match &event.what {
            Observation::Tick => return,
            Observation::Delivered { process, signal, .. }
                if self.last == Some((*process, *signal)) =>
            {
                return;
            }
            Observation::Lost { events, critical, .. } => (*events, *critical),
            Observation::Sent(sent) => {
                self.last = Some((sent.to.id, sent.signal));
                (1, u64::from(stream == Stream::Stops))
            }
            // Outside a stop, only signals count as events.
            _ => (u64::from(stream == Stream::Stops), u64::from(stream == Stream::Stops)),
        };
        self.since.get_or_insert(event.at);
        (self.events, self.critical) = (self.events + events, self.critical + critical);
    }

    /// The loss as an event, and its stream, if there has been one `until` now.
    fn take(&mut self, until: Moment) -> Option<(Event, Stream)> {
        let Self { events, critical, since, .. } = std::mem::take(self);
        let loss = Event {
            at: since.filter(|_| events > 0)?,
            what: Observation::Lost { events, critical, until },
        };
        Some((loss, if critical > 0 { Stream::Stops } else { Stream::Signals }))
    }
}
