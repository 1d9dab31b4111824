//! Gathers the parts of each recorded run.

use std::collections::BTreeMap;

use super::{
    clocks::Corrections,
    parts::{Part, Progress},
};
use crate::capture::{Header, Item, Stream};

/// An unbroken stretch of one run.
pub(super) struct Recording {
    /// Consecutive segments. Never empty.
    pub main: Vec<Part>,
    /// A flight recorder's other signals from the same time.
    pub signals: Vec<Part>,
    pub corrections: Corrections,
}

impl Recording {
    fn of(part: Part) -> Self {
        Self { main: vec![part], signals: Vec::new(), corrections: Corrections::default() }
    }

    pub fn header(&self) -> &Header {
        &self.main[0].header
    }

    pub fn is_of_the_same_run(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.header(), other.header());
        (&ours.host, &ours.run, ours.stream) == (&theirs.host, &theirs.run, theirs.stream)
    }

    pub fn size(&self) -> u64 {
        self.main.iter().chain(&self.signals).map(Part::size).sum()
    }
}

/// Each run's recordings are together, and in order.
pub(super) fn gather(found: Vec<Part>) -> Vec<Recording> {
    // The key puts each run's stops in order before its signals, and drops a file that is given twice.
    let mut parts = BTreeMap::new();
    for part in found {
        let Header { host, run, stream, segment, .. } = part.header.clone();
        parts.entry((host, run, stream, segment)).or_insert_with(Vec::new).push(part);
    }

    let mut recordings: Vec<Recording> = Vec::new();
    for part in parts.into_values().filter_map(fullest) {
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
    recordings
}

/// Of the copies of one file, the first with the most in it, however each is encoded.
fn fullest(mut copies: Vec<Part>) -> Option<Part> {
    if copies.len() == 1 {
        return copies.pop();
    }
    copies.into_iter().rev().max_by_key(|part| {
        let mut reader = part.open(&Progress::default()).ok()?;
        let items = std::iter::from_fn(|| reader.next().ok()?);
        Some(items.filter(|item| matches!(item, Item::Event(_))).count())
    })
}
