//! How much grace a stop needed, whatever it was given.

use std::time::Duration;

use super::{DEADLINE_TOLERANCE, Facts};

impl Facts<'_> {
    /// `None` if any part of the stop was cut short. The supervisor's own reckoning counts under
    /// `--grace` too, since a grace that is advised goes into the supervisor's setting.
    pub fn grace_needed(&self) -> Option<Duration> {
        let command = self.family.spent_unsignalled();
        if !self.ending.is_finished()
            || command.is_some_and(|it| it.spent + DEADLINE_TOLERANCE >= it.timeout)
        {
            return None;
        }
        let asked = self.first.at;
        // A unit's stop command has a timeout of its own, of the same length.
        let unsignalled = asked - self.family.stopping_since(asked).unwrap_or(asked);
        let timed = self.family.supervisors_timer().map_or(asked, |timer| timer.began.min(asked));
        Some(unsignalled.max(asked - timed + self.drain))
    }
}
