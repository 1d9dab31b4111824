//! A second request that did not end the drain, and what a third would do.

use super::{Facts, TOGETHER};
use crate::{
    judge::stops::Entry,
    model::{Disposition, Moment, Role},
};

pub struct SurvivedRepeat<'a> {
    pub repeat: &'a Entry,
    pub third: ThirdSignal,
}

/// What the next signal does, or would.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ThirdSignal {
    /// It came, and ended the drain.
    Aborted,
    /// The repeat restored the default action.
    WouldKill,
    Swallowed,
    Unknown,
}

impl ThirdSignal {
    pub fn is_armed(self) -> bool {
        matches!(self, Self::Aborted | Self::WouldKill)
    }
}

impl<'a> Facts<'a> {
    /// The first repeat that came during the drain and did not end it.
    pub fn survived_repeat(&self) -> Option<SurvivedRepeat<'a>> {
        let timeline = &self.stop.timeline;
        let taken = timeline.taken()?;
        // One that merged with the first request was sent before any drain began.
        let mut repeats = timeline
            .with_role(Role::Repeat)
            .skip_while(|repeat| repeat.at <= taken.at || repeat.at < taken.pending_until);
        let repeat = repeats.next()?;
        // A process with much memory to release dies slowly, but it is dying.
        let has_survived = !repeat.is_fatal() && self.ran_after(repeat) >= self.react;
        let was_slow_to_abort =
            self.abort.is_some_and(|abort| abort.usual_drain.is_some() || abort.by.at == repeat.at);
        (has_survived && !was_slow_to_abort && !self.is_waiting_for_a_child(repeat))
            .then(|| SurvivedRepeat { repeat, third: self.third(repeat, repeats.next()) })
    }

    /// By when a program that restores the default action on a `repeat` has done so.
    pub fn handler_settles(&self, repeat: &Entry) -> Moment {
        repeat.at + self.react / 2
    }

    fn third(&self, repeat: &Entry, next: Option<&Entry>) -> ThirdSignal {
        let handler = repeat.handler;
        let is_kept = handler.kept_until.is_some_and(|at| at >= self.handler_settles(repeat));
        // Programs also restore the default action as they exit, long after the repeat.
        let is_restored = handler.one_shot
            || handler.removed_by.is_some_and(|at| at - repeat.landed() <= self.react);
        let is_useless =
            repeat.disposition != Disposition::Handled || next.is_some_and(|next| !next.is_fatal());
        if self.abort.zip(next).is_some_and(|(abort, next)| abort.by.at == next.at) {
            ThirdSignal::Aborted
        } else if is_useless || is_kept || self.stop.process.is_init() && is_restored {
            // The default action does nothing to PID 1, so restoring it is no answer.
            ThirdSignal::Swallowed
        } else if is_restored {
            ThirdSignal::WouldKill
        } else {
            ThirdSignal::Unknown
        }
    }

    /// A wrapper is not to blame when the program behind it got the same repeat and swallowed it. A
    /// master answers for its workers.
    fn is_waiting_for_a_child(&self, repeat: &Entry) -> bool {
        self.family.wrapped().any(|stop| {
            let is_same = |theirs: &Entry| {
                theirs.at + TOGETHER >= repeat.at && theirs.at - repeat.at <= self.react
            };
            // It got the repeat a moment later, so it has not yet run on for quite as long.
            stop.timeline.requests().any(is_same)
                && stop.running_until(self.now) + TOGETHER >= repeat.at + self.react
        })
    }
}
