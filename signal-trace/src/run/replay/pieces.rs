//! Reads a recording's files, in order, on a thread beside the engine's.

use std::{collections::VecDeque, iter::Peekable, sync::mpsc};

use anyhow::{Context as _, Error, Result};

use super::{
    parts::{Part, Progress},
    recordings::Recording,
};
use crate::{
    capture::{Item, Reader},
    model::{Event, Name},
};

const BATCH: usize = 1024;
/// The damaged lines of one file that are named.
const NAMED: u64 = 10;

pub(super) enum Piece {
    Event(Event),
    /// Events are missing here. With what to tell the user, the first few times.
    Damage(Option<String>),
    Notice(String),
    Failed(Error),
}

pub(super) fn read(
    recording: Recording,
    progress: &Progress,
) -> Result<mpsc::Receiver<Vec<Piece>>> {
    let (batches, receiver) = mpsc::sync_channel(4);
    let chain = |parts: Vec<Part>| {
        Chain { parts: parts.into(), current: None, progress: progress.clone() }.peekable()
    };
    let mut pieces = merge(chain(recording.main), chain(recording.signals));
    std::thread::Builder::new().name("reader".into()).spawn(move || {
        loop {
            let mut batch = Vec::with_capacity(BATCH);
            batch.extend(pieces.by_ref().take(BATCH));
            if batch.is_empty() || batches.send(batch).is_err() {
                return;
            }
        }
    })?;
    Ok(receiver)
}

/// Ends with `main`: what the other stream has after that says nothing about the stops.
fn merge(mut main: Peekable<Chain>, mut signals: Peekable<Chain>) -> impl Iterator<Item = Piece> {
    std::iter::from_fn(move || {
        let Piece::Event(next) = main.peek()? else {
            return main.next();
        };
        let is_earlier =
            |piece: &Piece| !matches!(piece, Piece::Event(event) if event.at > next.at);
        signals.next_if(is_earlier).or_else(|| main.next())
    })
}

/// The pieces of several files, one after another.
struct Chain {
    parts: VecDeque<Part>,
    current: Option<Current>,
    progress: Progress,
}

struct Current {
    name: Name,
    reader: Reader,
    damaged: u64,
}

impl Chain {
    fn piece(&mut self) -> Result<Option<Piece>> {
        loop {
            let Some(current) = &mut self.current else {
                let Some(part) = self.parts.pop_front() else {
                    return Ok(None);
                };
                let name = part.name.clone();
                match part.open(&self.progress) {
                    Ok(reader) => {
                        self.current = Some(Current { name, reader, damaged: 0 });
                    }
                    // The flight recorder may have rotated it away since its header was read.
                    Err(error) => {
                        return Ok(Some(Piece::Damage(Some(format!(
                            "Skipped {name}: {error:#}."
                        )))));
                    }
                }
                continue;
            };
            let name = &current.name;
            match current.reader.next().with_context(|| name.to_string())? {
                Some(Item::Event(event)) => return Ok(Some(Piece::Event(event))),
                Some(Item::Damaged(line)) => {
                    current.damaged += 1;
                    let notice = (current.damaged <= NAMED)
                        .then(|| format!("{name}: line {line} is damaged, and was skipped."));
                    return Ok(Some(Piece::Damage(notice)));
                }
                Some(Item::Cut { line, why }) => {
                    let notice = match why {
                        Some(why) => format!(
                            "{name}: it cannot be read from line {line} on ({why}); all before that was read."
                        ),
                        None => format!(
                            "{name}: it is cut short at line {line}; all before that was read."
                        ),
                    };
                    return Ok(Some(if self.parts.is_empty() {
                        Piece::Notice(notice)
                    } else {
                        Piece::Damage(Some(notice))
                    }));
                }
                None => {
                    let more = (current.damaged > NAMED)
                        .then(|| format!("{name}: {} lines in all are damaged.", current.damaged));
                    self.current = None;
                    if let Some(notice) = more {
                        return Ok(Some(Piece::Notice(notice)));
                    }
                }
            }
        }
    }
}

impl Iterator for Chain {
    type Item = Piece;

    fn next(&mut self) -> Option<Piece> {
        self.piece().unwrap_or_else(|error| {
            (self.parts, self.current) = (VecDeque::new(), None);
            Some(Piece::Failed(error))
        })
    }
}
