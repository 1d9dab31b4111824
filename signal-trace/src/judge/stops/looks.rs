//! The looks into one drain: the two that are kept, and whether it moved between them.

use std::{sync::Arc, time::Duration};

use crate::model::{Look, Moment, Stack, TimedLook, Wait};

#[derive(Default)]
pub struct Looks {
    pub last: Option<Box<TimedLook>>,
    /// The first after it was asked again.
    pub at_repeat: Option<Box<TimedLook>>,
    /// The first look found that the handler had not been called.
    pub handler_was_due: bool,
    pub taken: u32,
    /// When one was last asked for.
    pub asked: Option<Moment>,
}

impl Looks {
    pub fn take(&mut self, at: Moment, time: jiff::Timestamp, look: Arc<Look>, is_repeated: bool) {
        self.taken = self.taken.saturating_add(1);
        // A look that failed, as when the process died or moved under it, must not cost one that saw more.
        let depth = |look: &Look| {
            let has_frames = look.stacks.iter().any(|it| !it.frames.is_empty());
            (look.unread.is_none(), !look.stacks.is_empty(), has_frames)
        };
        if self.last.as_ref().is_some_and(|it| depth(&it.look) > depth(&look)) {
            return;
        }
        let before = self
            .last
            .take()
            .filter(|it| depth(&it.look) == depth(&look) && !look.stacks.is_empty());
        self.handler_was_due |= before.is_none() && look.handler_is_due;
        let unchanged_for = before.as_ref().map(|before| {
            if is_alike(&before.look, &look) {
                before.unchanged_for.unwrap_or_default() + (at - before.at)
            } else {
                Duration::ZERO
            }
        });
        let progressing = before.is_some_and(|before| {
            work_left(&look) < work_left(&before.look) && unplaced(&look) <= unplaced(&before.look)
        });
        let look =
            Box::new(TimedLook { time, at, unchanged_for, progressing, reading: None, look });
        if is_repeated {
            self.at_repeat.get_or_insert_with(|| look.clone());
        }
        self.last = Some(look);
    }
}

/// Threads that tick or poll are caught here and there, so only the foremost stack counts, with
/// the work that is left.
fn is_alike(one: &Look, other: &Look) -> bool {
    let is_at_one_place = |one: &Stack, other: &Stack| match (one.place(), other.place()) {
        (Some(place), Some(another)) if one.wait == Wait::Nothing => {
            place.function == another.function
        }
        (place, another) => place == another,
    };
    let is_alike = match (one.telling().next(), other.telling().next()) {
        (Some(one), Some(other)) => {
            is_at_one_place(one, other)
                && std::mem::discriminant(&one.wait) == std::mem::discriminant(&other.wait)
        }
        (one, other) => one.is_none() && other.is_none(),
    };
    is_alike && work_left(one) == work_left(other)
}

/// Its threads in its own code, and its connections.
fn work_left(look: &Look) -> u64 {
    let threads = look.telling().filter(|it| it.own_frame().is_some()).map(|it| it.count);
    threads.chain(look.connections.iter().map(|it| it.count)).map(u64::from).sum()
}

/// The threads that have no frames, and so may be in its own code all the same.
fn unplaced(look: &Look) -> u64 {
    look.stacks.iter().filter(|it| it.frames.is_empty()).map(|it| u64::from(it.count)).sum()
}
