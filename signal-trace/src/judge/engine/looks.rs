//! Decides when a drain is looked into, and files what is seen.

use std::{sync::Arc, time::Duration};

use super::Engine;
use crate::{
    judge::{facts::Facts, stops::Life},
    model::{Look, LookRequest, Moment, ProcessId, Role},
};

/// A drain is looked into at this age, and then at each doubling of it.
const FIRST: Duration = Duration::from_secs(1);
/// The last look is a tenth of the grace before the deadline, within these bounds.
const MARGIN: [Duration; 2] = [Duration::from_millis(300), Duration::from_secs(1)];
/// The time that a process has to act on a repeat before it is looked into.
const AFTER_REPEAT: Duration = Duration::from_millis(100);
/// A look at a doubling gives way to one that is due this soon after it.
const TOO_CLOSE: Duration = Duration::from_millis(400);

impl Engine {
    pub(super) fn looked(&mut self, id: ProcessId, began: Moment, look: Arc<Look>) {
        let Some(stop) = self.stops.get_mut(id).filter(|stop| !stop.is_reported()) else {
            return;
        };
        let is_repeated = stop.timeline.with_role(Role::Repeat).any(|repeat| repeat.at <= began);
        stop.looks.take(began, self.clock.time(began), look, is_repeated);
        self.touch(id);
    }
}

/// The first moment since the last look at which another is wanted.
pub(super) fn next(facts: &Facts<'_>) -> Option<Moment> {
    let (stop, began) = (facts.stop, facts.first.at);
    if facts.accepted.is_none() || stop.life != Life::Alive || stop.timeline.kill().is_some() {
        return None;
    }
    let is_new = |at: &Moment| Some(*at) > stop.looks.asked;
    let timer = facts.timer;
    let last = timer.period.map(|period| {
        timer.began
            + period.saturating_sub((period / 10).clamp(MARGIN[0], MARGIN[1])).max(period / 2)
    });
    // Two looks near the end tell a slow drain from one that is stuck.
    let last_but_one = timer.most_is_spent().filter(|at| Some(*at + TOO_CLOSE) < last);
    let repeat = stop.timeline.with_role(Role::Repeat).next();
    let at_repeat = repeat.map(|it| (it.at + AFTER_REPEAT).max(began + FIRST.min(facts.react)));
    let wanted = [last, last_but_one, at_repeat].into_iter().flatten().filter(is_new).min();
    let doubling = (0..24).map(|times| began + FIRST * (1 << times)).find(is_new);
    doubling.filter(|at| wanted.is_none_or(|wanted| *at + TOO_CLOSE < wanted)).or(wanted)
}

/// In a crowd, each main process has its first look before any has its second, and workers wait.
pub(super) fn request(facts: &Facts<'_>) -> LookRequest {
    const AFTER_THE_MAIN_ONES: u32 = 1 << 16;
    let process = &facts.stop.process;
    let is_minor = process.is_worker() || (!process.main && facts.family.parent().is_some());
    let rank = facts.stop.looks.taken.saturating_add(u32::from(is_minor) * AFTER_THE_MAIN_ONES);
    LookRequest { process: process.id, rank }
}
