//! Writes updates to stdout, a line each.

use std::io::{self, Write as _};

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::{plain::Plain, streams};
use crate::model::{Summary, Update, json, time::utc};

const CHUNK: usize = 64 << 10;

pub struct Lines {
    plain: Option<Plain>,
    buffer: Vec<u8>,
    /// What has been left out since that was last said.
    skipped: Option<Skipped>,
    /// The events that have been left out in all.
    lost: u64,
}

/// Lines that a stalled reader has cost itself. Judging, recording and metrics had them all.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "type", rename = "lost")]
pub(super) struct Skipped {
    #[serde(serialize_with = "utc")]
    pub time: Timestamp,
    /// The signals and the final verdicts among them.
    pub events: u64,
    /// The final verdicts.
    pub critical: u64,
    pub lines: u64,
}

/// The backlog, in bytes, up to which a line is still queued. What matters most goes last.
fn room_for(update: &Update) -> usize {
    const MIB: usize = 1 << 20;
    match update {
        Update::Signal(_) => 4 * MIB,
        Update::Stop(verdict) if verdict.is_bad() => 32 * MIB,
        Update::Stop(_) => 16 * MIB,
        Update::Finding(alert) if !alert.finding.is_bad() => 4 * MIB,
        _ => 24 * MIB,
    }
}

impl Lines {
    pub fn json() -> Self {
        Self { plain: None, buffer: Vec::new(), skipped: None, lost: 0 }
    }

    pub fn plain() -> Self {
        Self { plain: Some(Plain::new(jiff::tz::TimeZone::system())), ..Self::json() }
    }

    /// Waits for the reader, as a replay can.
    pub fn write(&mut self, updates: &[Update]) -> io::Result<()> {
        let mut stdout = io::stdout().lock();
        for update in updates {
            self.format(update)?;
            if self.buffer.len() >= CHUNK {
                stdout.write_all(&self.buffer)?;
                self.buffer.clear();
            }
        }
        stdout.write_all(&self.buffer)?;
        self.buffer.clear();
        stdout.flush()
    }

    /// Never waits for the reader. The lines that there is no room for are counted.
    pub fn offer(&mut self, updates: &[Update]) -> Result<()> {
        // The last batch holds up nothing.
        let is_last = matches!(updates.last(), Some(Update::Summary(_)));
        let mut backlog = streams::stdout().backlog();
        for update in
            updates.iter().filter(|it| !matches!(it, Update::Progress(_) | Update::Withdrawn(_)))
        {
            if !is_last && backlog >= room_for(update) {
                self.skip(update);
                continue;
            }
            self.say_what_was_skipped()?;
            match update {
                Update::Summary(all) => {
                    self.format(&Update::Summary(Summary { lost: all.lost + self.lost, ..*all }))?;
                }
                _ => self.format(update)?,
            }
            if self.buffer.len() >= CHUNK {
                self.queue();
                backlog = streams::stdout().backlog();
            }
        }
        self.queue();
        streams::stdout().check()
    }

    fn queue(&mut self) {
        streams::print(&self.buffer);
        self.buffer.clear();
    }

    fn skip(&mut self, update: &Update) {
        let skipped = self.skipped.get_or_insert_with(|| Skipped {
            time: Timestamp::now(),
            events: 0,
            critical: 0,
            lines: 0,
        });
        let is_event = matches!(update, Update::Signal(_) | Update::Stop(_));
        skipped.lines += 1;
        skipped.events += u64::from(is_event);
        self.lost += u64::from(is_event);
        if let Update::Stop(verdict) = update {
            skipped.critical += 1;
            self.plain.iter_mut().for_each(|plain| plain.recap.add(verdict));
        }
    }

    fn say_what_was_skipped(&mut self) -> io::Result<()> {
        match (self.skipped.take(), &self.plain) {
            (None, _) => Ok(()),
            (Some(skipped), Some(plain)) => plain.skipped(skipped, &mut self.buffer),
            (Some(skipped), None) => json::write_line(&skipped, &mut self.buffer),
        }
    }

    fn format(&mut self, update: &Update) -> io::Result<()> {
        match &mut self.plain {
            Some(plain) => plain.write(update, &mut self.buffer),
            None if matches!(update, Update::Progress(_) | Update::Withdrawn(_)) => Ok(()),
            None => json::write_line(update, &mut self.buffer),
        }
    }
}
