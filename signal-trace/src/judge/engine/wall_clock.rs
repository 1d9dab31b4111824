//! The wall clock, which labels events and never times them.

use jiff::{SignedDuration, Timestamp};

use crate::model::Moment;

#[derive(Clone, Copy, Default)]
pub struct Clock {
    pub at: Moment,
    pub reads: Timestamp,
}

impl Clock {
    pub fn time(self, moment: Moment) -> Timestamp {
        let since = SignedDuration::from_micros(moment.0.wrapping_sub(self.at.0).cast_signed());
        self.reads.checked_add(since).unwrap_or(self.reads)
    }
}
