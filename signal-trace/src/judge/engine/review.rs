//! Looks at a stop that is due: warns early, asks for a reading, or gives the last word.

use std::{sync::Arc, time::Duration};

use super::{Engine, Output, looks};
use crate::{
    judge::{
        advice::stock,
        facts::{Facts, Family},
        rules::{self, Wake},
        stops::{Basis, Life, Stop},
        verdict,
    },
    model::{Alert, Moment, Probe, ProcessId, Signal, Update, Verdict},
};

/// Other threads' orphans, and the signals that its family got with it, can trail an exit.
const SETTLE: Duration = Duration::from_millis(20);
/// A stop with no exit is closed after this long, or after twice its grace if that is longer.
const LONGEST_STOP: Duration = Duration::from_hours(24);
/// How long the verdict on a process that has gone waits for its supervisor's answer.
const ENQUIRY_TIME: Duration = Duration::from_secs(3);
/// The same where it has no name and no grace without that. An engine answers only between its own
/// steps of starting and stopping the container, and a lookup that fails is an answer too.
const FIRST_ENQUIRY_TIME: Duration = Duration::from_secs(30);
/// Readings come at this age of a stop, then at each doubling of it…
const FIRST_BACK_OFF: Duration = Duration::from_millis(250);
/// …until they are this far apart, or a sixteenth of its age if that is more.
const STEADY_BACK_OFF: Duration = Duration::from_secs(16);
/// How long a reported stop is kept for its family's sake, and how often that is checked.
const LINGER: Duration = Duration::from_secs(1);

impl Engine {
    pub(super) fn review(&mut self, id: ProcessId, out: &mut Output) {
        self.enrol(id);
        let Some(stop) = self.stops.get(id) else {
            return;
        };
        if stop.is_reported() {
            return self.linger(id);
        }
        let closes = self.closes(stop);
        if closes <= self.now {
            self.report(id, out);
            return self.stops.wake(id, self.now + LINGER);
        }
        self.stops.wake(id, closes);
        self.review_open(id, out);
    }

    /// Judges a certain stop as it stands, and arranges to look again.
    fn review_open(&mut self, id: ProcessId, out: &mut Output) {
        let Some(stop) = self.stops.get(id).filter(|stop| stop.is_certain()) else {
            return;
        };
        let now = self.now;
        let facts = Facts::of(stop, self.context(), now, false, None);
        let (verdict, wakes) = (verdict::of(&facts), rules::wakes(&facts));
        let next_look = looks::next(&facts);
        let look = next_look.filter(|at| *at <= now).map(|_| looks::request(&facts));
        self.alert(&verdict, out);

        let Some(stop) = self.stops.get_mut(id) else {
            return;
        };
        stop.is_long_overdue = verdict.grace.is_long_overdue();
        out.updates.push(Update::Progress(Arc::new(verdict)));
        if next_sample(stop, &wakes).is_some_and(|at| at <= now) {
            stop.probed = Some(now);
            out.probes.push(Probe { process: id, deep: true });
        }
        if let Some(look) = look {
            stop.looks.asked = Some(now);
            out.looks.push(look);
        }
        let reviews = wakes.iter().filter_map(|wake| wake.review()).filter(|at| *at > now);
        // Once a look has been asked for, another review finds when the next is due.
        let next_look = next_look.map(|at| at.max(now));
        if let Some(next) = reviews.chain(next_sample(stop, &wakes)).chain(next_look).min() {
            self.stops.wake(id, next);
        }
    }

    /// When there will be nothing more to learn.
    fn closes(&self, stop: &Stop) -> Moment {
        let grace = self.policy_of(stop).grace_or_assumed();
        let patience =
            if stop.process.terms().is_some() { ENQUIRY_TIME } else { FIRST_ENQUIRY_TIME };
        let answered = stop.enquiry.map(|asked| asked + patience).unwrap_or_default();
        let has_live_orphan =
            || Family::of(stop, &self.stops).unasked_orphans().any(|orphan| orphan.gone.is_none());
        let served = stop.exit().and_then(|(at, _)| self.awaits_clients(stop, at));
        answered.max(served.unwrap_or_default()).max(match stop.life {
            Life::Vanished => self.now,
            Life::Exited(at, _) if has_live_orphan() => at + self.policy_of(stop).react.max(SETTLE),
            Life::Exited(at, _) => at + SETTLE,
            Life::Alive if stop.is_certain() => {
                stop.began() + LONGEST_STOP.max(grace.saturating_mul(2))
            }
            Life::Alive => stop.timeline.last_request().at + grace,
        })
    }

    /// Gives the final verdict, if the stop has turned out to be one.
    pub(super) fn report(&mut self, id: ProcessId, out: &mut Output) {
        self.enrol(id);
        let Some(stop) = self.stops.get(id).filter(|stop| !stop.is_reported()) else {
            return;
        };
        if !self.counts(stop) {
            self.remember_reload(id);
            return self.stops.remove(id);
        }
        self.number(id);
        // The kernel can skip a program, and only here does it show that the miss mattered.
        let missed_its_exit = |stop: &&mut Stop| stop.life == Life::Vanished && stop.loss.is_none();
        if let Some(stop) = self.stops.get_mut(id).filter(missed_its_exit) {
            stop.loss = Some(self.now);
            self.count_lost(1, 1, out);
        }
        let Some(stop) = self.stops.get(id) else {
            return;
        };
        let verdict = verdict::of(&Facts::of(stop, self.context(), self.now, true, None));
        if let Some(pairs) = &mut out.relatives {
            pairs.extend(Family::of(stop, &self.stops).relatives().map(|other| [id, other]));
        }
        self.stopped_servers.remember(stop);
        self.alert(&verdict, out);
        self.summary.count(&verdict);
        out.updates.push(Update::Stop(Arc::new(verdict)));
        if let Some(stop) = self.stops.get_mut(id) {
            stop.reported_at = Some(self.now);
            if !self.is_for_a_round {
                (stop.snapshot, stop.looks, stop.clients) = Default::default();
            }
        }
    }

    fn counts(&self, stop: &Stop) -> bool {
        match (stop.basis, stop.exit()) {
            (Basis::Firm | Basis::Kill | Basis::StopCommand, _) => true,
            (_, Some(_)) if stop.awaits_terms() => true,
            (Basis::Tentative, Some((at, _))) => !self.has_survived_its_request(stop, at),
            (Basis::Reload, Some((at, exit))) => {
                let soon = at - stop.timeline.first().landed() <= self.policy_of(stop).react;
                exit.signal() == Some(Signal::HUP) || (soon && exit.status() != 0)
            }
            // `systemctl kill` can send the same signal, and leaves the unit active.
            (Basis::Watchdog, Some(_)) => !stop.process.was_active(stop.began()),
            (Basis::Command, _) | (_, None) => false,
        }
    }

    /// Whether a process that `exited` well after a tentative request did so for another reason:
    /// its parent has since begun to stop, or the request only cancelled a worker's job.
    fn has_survived_its_request(&self, stop: &Stop, exited: Moment) -> bool {
        let (family, last) = (Family::of(stop, &self.stops), stop.timeline.last_request());
        let cancelled_a_job = last.signal == Signal::INT
            && stop.process.is_worker()
            && family.sent(last)
            && family.parent().is_none();
        exited - last.at > self.policy_of(stop).react
            && stop.timeline.kill().is_none()
            && (cancelled_a_job || family.parent_began_later(self.policy_of(stop).react))
    }

    /// Keeps an exited process's stop while a relative's verdict may need it.
    fn linger(&mut self, id: ProcessId) {
        if self.is_for_a_round {
            return;
        }
        let is_open = |it: &Stop| it.basis != Basis::Reload && !it.is_reported();
        let needed = self.stops.get(id).is_some_and(|stop| {
            let family = Family::of(stop, &self.stops);
            let has_a_writer =
                || stock::is_filter(&stop.process.name) && family.siblings().any(is_open);
            stop.life != Life::Alive && (family.parent().is_some_and(is_open) || has_a_writer())
        });
        if needed {
            self.stops.wake(id, self.now + LINGER);
        } else {
            self.stops.remove(id);
        }
    }

    /// Writes the findings that are new, or worse than they were.
    fn alert(&mut self, verdict: &Verdict, out: &mut Output) {
        let Some(stop) = self.stops.get_mut(verdict.process.id) else {
            return;
        };
        for finding in &verdict.findings {
            if !stop
                .alerted
                .iter()
                .any(|&(kind, severity)| kind == finding.kind && severity >= finding.severity)
            {
                stop.alerted.push((finding.kind, finding.severity));
                out.updates.push(Update::Finding(Box::new(Alert {
                    stop: verdict.id,
                    time: self.clock.time(self.now),
                    finding: finding.clone(),
                    process: verdict.process.clone(),
                })));
            }
        }
    }
}

/// The first moment since its last reading at which another would tell something.
fn next_sample(stop: &Stop, wakes: &[Wake]) -> Option<Moment> {
    let back_off = stop.probed.map_or(stop.began(), |probed| {
        let age = probed - stop.began();
        probed + age.clamp(FIRST_BACK_OFF, STEADY_BACK_OFF.max(age / 16))
    });
    // A process that has been SIGKILLed is normally gone before it could be read.
    let routine =
        stop.timeline.kill().map_or(back_off, |kill| back_off.max(kill.at + FIRST_BACK_OFF));
    let wanted = wakes.iter().filter_map(|wake| wake.sample()).chain(stop.loss).chain([routine]);
    wanted.filter(|at| stop.life == Life::Alive && Some(*at) > stop.probed).min()
}
