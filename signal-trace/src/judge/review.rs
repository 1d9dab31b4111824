//! Looks at a stop that is due: warns early, asks for a reading, or gives the last word.

use std::{sync::Arc, time::Duration};

use super::{
    Engine, Output,
    case::Case,
    findings::{MOST_OF_THE_GRACE, UNKILLABLE_AFTER},
    stop::{Basis, Life, Stop},
    timeline::Entry,
};
use crate::model::{Alert, Moment, Probe, ProcessId, Role, Signal, Update, Verdict};

/// Other threads' orphans, and the signals that its family got with it, can trail an exit.
const SETTLE: Duration = Duration::from_millis(20);
/// A stop with no exit is closed this long after its deadline.
const GIVE_UP_AFTER: Duration = Duration::from_mins(10);
/// The longest that a supervisor is taken to wait, for that purpose.
const LONGEST_STOP: Duration = Duration::from_hours(24);
/// How long the verdict on a process that has gone waits for its supervisor's answer.
const ENQUIRY_TIME: Duration = Duration::from_secs(3);
/// Readings come at this age of a stop, then at each doubling of it.
const FIRST_BACK_OFF: Duration = Duration::from_millis(250);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(16);
/// How long a reported stop is kept for its family's sake, and how often that is checked.
const LINGER: Duration = Duration::from_secs(1);

impl Engine {
    pub(super) fn review(&mut self, id: ProcessId, out: &mut Output) {
        let Some(stop) = self.stops.get(id) else {
            return;
        };
        if stop.reported {
            return self.linger(id);
        }
        let closes = self.closes(stop);
        if closes <= self.now {
            self.report(id, out);
            return self.stops.wake(id, self.now + LINGER);
        }
        if stop.is_certain() {
            let verdict = self.case(stop, false).verdict();
            self.alert(&verdict, out);
            out.updates.push(Update::Progress(Arc::new(verdict)));
            self.probe(id, out);
        }
        let next = self.stops.get(id).filter(|stop| stop.is_certain()).and_then(|stop| {
            self.deadlines(stop).chain(self.probes(stop)).filter(|at| *at > self.now).min()
        });
        self.stops.wake(id, next.map_or(closes, |next| next.min(closes)));
    }

    pub(super) fn case<'a>(&'a self, stop: &'a Stop, is_final: bool) -> Case<'a> {
        Case {
            stop,
            stops: &self.stops,
            policy: &self.policy,
            host: &self.host,
            boot: &self.boot,
            now: self.now,
            is_final,
        }
    }

    /// When there will be nothing more to learn.
    fn closes(&self, stop: &Stop) -> Moment {
        let grace = self.policy.grace_or_assumed();
        let answered = stop.enquiry.map(|asked| asked + ENQUIRY_TIME).unwrap_or_default();
        answered.max(match stop.life {
            Life::Vanished => self.now,
            Life::Exited(at, _)
                if self.case(stop, false).unasked_orphans().any(|orphan| orphan.gone.is_none()) =>
            {
                at + self.policy.react.max(SETTLE)
            }
            Life::Exited(at, _) => at + SETTLE,
            Life::Alive if stop.is_certain() => {
                let deadline = self.case(stop, false).deadline();
                let latest = stop.began() + LONGEST_STOP.max(grace);
                deadline.map_or(latest, |deadline| deadline.min(latest)) + GIVE_UP_AFTER
            }
            Life::Alive => {
                stop.timeline.requests().next_back().map_or(stop.began(), |last| last.at) + grace
            }
        })
    }

    /// Gives the final verdict, if the stop has turned out to be one.
    pub(super) fn report(&mut self, id: ProcessId, out: &mut Output) {
        let Some(stop) = self.stops.get(id).filter(|stop| !stop.reported) else {
            return;
        };
        if !self.counts(stop) {
            return self.stops.remove(id);
        }
        self.number(id);
        let Some(stop) = self.stops.get(id) else {
            return;
        };
        let verdict = self.case(stop, true).verdict();
        self.alert(&verdict, out);
        self.summary.count(&verdict);
        out.updates.push(Update::Stop(Arc::new(verdict)));
        if let Some(stop) = self.stops.get_mut(id) {
            stop.reported = true;
            stop.snapshot = None;
        }
    }

    fn counts(&self, stop: &Stop) -> bool {
        match (stop.basis, stop.exit()) {
            (Basis::Firm | Basis::Kill, _) | (Basis::Tentative, Some(_)) => true,
            (Basis::Reload, Some((at, exit))) => {
                let soon = at - stop.timeline.first().landed() <= self.policy.react;
                exit.signal() == Some(Signal::HUP) || (soon && exit.status() != 0)
            }
            // `systemctl kill` can send the same signal, and leaves the unit active.
            (Basis::Watchdog, Some(_)) => !self.case(stop, true).was_active(stop.began()),
            (_, None) => false,
        }
    }

    /// Keeps an exited process's stop while its parent's verdict may need it.
    fn linger(&mut self, id: ProcessId) {
        let needed = self.stops.get(id).is_some_and(|stop| {
            let parent = self.stops.get(stop.process.parent);
            stop.life != Life::Alive
                && parent.is_some_and(|parent| parent.is_certain() && !parent.reported)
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

    /// The moments at which a finding can arise with no new event.
    fn deadlines<'a>(&'a self, stop: &'a Stop) -> impl Iterator<Item = Moment> + 'a {
        let reactions = stop
            .timeline
            .iter()
            .filter(|entry| matches!(entry.role, Role::Request | Role::Repeat | Role::Echo));
        let deadline = self.case(stop, false).deadline();
        reactions.map(|entry| entry.at + self.policy.react).chain(deadline)
    }

    /// The moments at which a reading would tell something.
    fn probes(&self, stop: &Stop) -> impl Iterator<Item = Moment> + use<> {
        let began = stop.began();
        let back_off = stop.probed.map_or(began, |probed| {
            probed + (probed - began).clamp(FIRST_BACK_OFF, LONGEST_BACK_OFF)
        });
        let after = |entry: Option<&Entry>, delay| entry.map(|entry| entry.at + delay);
        let moments = [
            // Whether the request is still pending.
            after(Some(stop.timeline.first()), self.policy.react),
            // Whether a repeat restored the default action.
            after(stop.timeline.with_role(Role::Repeat).next(), self.policy.react / 2),
            // Whether it is still listening.
            self.case(stop, false).spent(MOST_OF_THE_GRACE),
            after(stop.timeline.kill(), UNKILLABLE_AFTER),
            stop.loss,
            // A process that has been SIGKILLed is normally gone before it could be read.
            Some(
                after(stop.timeline.kill(), FIRST_BACK_OFF)
                    .map_or(back_off, |soonest| soonest.max(back_off)),
            ),
        ];
        let (alive, probed) = (stop.life == Life::Alive, stop.probed);
        moments.into_iter().flatten().filter(move |at| alive && Some(*at) > probed)
    }

    fn probe(&mut self, id: ProcessId, out: &mut Output) {
        let due = self.stops.get(id).is_some_and(|stop| self.probes(stop).any(|at| at <= self.now));
        if let Some(stop) = self.stops.get_mut(id).filter(|_| due) {
            stop.probed = Some(self.now);
            out.probes.push(Probe { process: id, deep: true });
        }
    }
}
