//! How much grace a stop needed, whatever it was given.

use std::time::Duration;

use super::{DEADLINE_TOLERANCE, Facts};
use crate::model::Signal;

impl Facts<'_> {
    /// `None` if any part of the stop was cut short. The supervisor's own reckoning counts under
    /// `--grace` too, since a grace that is advised goes into the supervisor's setting.
    pub fn grace_needed(&self) -> Option<Duration> {
        if !self.ending.is_finished() || self.was_its_command_cut_short() {
            return None;
        }
        let asked = self.first.at;
        let began = match self.family.supervisors_timer().map(|timer| (timer, timer.lead)) {
            Some((timer, Some(lead))) if Some(lead.lasted) >= timer.period => return None,
            Some((_, Some(lead))) => lead.began,
            Some((timer, None)) => timer.began,
            None => asked,
        };
        // A unit's stop command has a timeout of its own, of the same length.
        let unsignalled = asked - self.family.stopping_since(asked).unwrap_or(asked);
        Some(unsignalled.max(asked - began + self.drain))
    }

    /// Whether its supervisor signalled it only once a stop command's timeout was up.
    fn was_its_command_cut_short(&self) -> bool {
        let timeout = self.terms().filter(|terms| terms.stop_command).and_then(|terms| terms.grace);
        let mut requests = self.stop.timeline.requests();
        let signal = requests.find(|it| {
            it.signal != Signal::STOP_COMMAND && self.stop.process.is_supervised_by(&it.from)
        });
        let spent = signal.and_then(|it| Some(it.at - self.family.stopping_since(it.at)?));
        spent.zip(timeout).is_some_and(|(spent, timeout)| spent + DEADLINE_TOLERANCE >= timeout)
    }
}
