//! A stop's grace: whose it is, when it began to run, and how much of it is used.

use std::time::Duration;

use super::{Family, Kill, Killer, TOGETHER};
use crate::{
    judge::Policy,
    model::{Grace, GraceSource, Moment, Role},
};

/// A kill this much before a deadline was sent for it: the sender's clock started first.
pub const DEADLINE_TOLERANCE: Duration = Duration::from_millis(100);
pub const MOST_OF_THE_GRACE: f64 = 0.8;

/// The grace that was set or is assumed.
#[derive(Clone, Copy)]
pub struct Timer {
    pub began: Moment,
    /// `None` where the supervisor waits for ever.
    pub period: Option<Duration>,
    pub source: GraceSource,
}

impl Timer {
    pub fn of(family: Family<'_>, policy: &Policy) -> Self {
        let own = |source| Self {
            began: family.stop.began(),
            period: Some(policy.grace_or_assumed()),
            source,
        };
        match policy.grace {
            Some(_) => own(policy.grace_source()),
            None => family.supervisors_timer().unwrap_or(own(GraceSource::Assumed)),
        }
    }

    pub fn deadline(self) -> Option<Moment> {
        self.period.map(|period| self.began + period)
    }

    pub fn most_is_spent(self) -> Option<Moment> {
        self.period.map(|period| self.began + period.mul_f64(MOST_OF_THE_GRACE))
    }

    /// Whether it had run out `at` that moment, or as good as.
    pub fn has_run_out(self, at: Moment) -> bool {
        self.deadline().is_some_and(|deadline| at + DEADLINE_TOLERANCE >= deadline)
    }

    /// The grace, with what a kill tells of it.
    pub(super) fn grace(self, kill: Option<Kill<'_>>, alive_until: Moment) -> Grace {
        let Self { began, period, source } = self;
        let set = Grace { period, source, began, used: alive_until - began, killed_after: None };
        let Some(kill) = kill else {
            return set;
        };
        let observed = |began| Grace {
            period: Some(kill.entry.at - began),
            source: GraceSource::Observed,
            began,
            used: alive_until - began,
            killed_after: None,
        };
        match (kill.killer, source) {
            (Killer::Timeout, _)
            | (Killer::Manager { .. }, GraceSource::Flag | GraceSource::Config) => {
                let is_early = !self.has_run_out(kill.entry.at);
                Grace { killed_after: is_early.then(|| kill.entry.at - began), ..set }
            }
            (Killer::Manager { asked }, _) => observed(asked),
            (Killer::Asker { has_waited: true }, GraceSource::Assumed) => observed(began),
            _ => set,
        }
    }
}

impl Family<'_> {
    /// When its unit began to stop, if it was stopping `at` that moment.
    pub fn stopping_since(self, at: Moment) -> Option<Moment> {
        let terms = self.stop.process.terms()?;
        terms.stopping.filter(|since| {
            *since <= at + TOGETHER && terms.stopped.is_none_or(|stopped| at <= stopped)
        })
    }

    /// Whether its supervisor's setting had run out `at` that moment, whatever `--grace` says.
    pub fn is_past_setting(self, at: Moment) -> bool {
        self.supervisors_timer().is_some_and(|timer| timer.has_run_out(at))
    }

    /// A supervisor counts only for a stop of its own, and afresh for each phase.
    pub fn supervisors_timer(self) -> Option<Timer> {
        let process = &self.stop.process;
        let (supervisor, period) = (process.service.as_ref()?.supervisor, process.terms()?.grace);
        let signalled = self.line().find_map(Self::supervisors_request);
        let commanded = self.line().filter_map(Self::request_while_stopping).last();
        // A stop command that asked and then waited has spent a timeout of its own on the drain.
        let has_waited = |commanded: &Moment| {
            signalled.zip(period).is_some_and(|(signalled, period)| {
                process.main && signalled - *commanded >= period.mul_f64(MOST_OF_THE_GRACE)
            })
        };
        let began = commanded.filter(has_waited).or(signalled).or(commanded)?;
        Some(Timer { began, period, source: GraceSource::Set(supervisor) })
    }

    /// When its supervisor asked, in the last phase in which it did.
    fn supervisors_request(self) -> Option<Moment> {
        let process = &self.stop.process;
        let signals = process.terms()?.signals();
        let mut own = self.stop.timeline.requests().filter(|request| {
            process.is_supervised_by(&request.from)
                && signals.contains(request.signal)
                && !process.was_active(request.at)
        });
        let first = own.next()?;
        Some(own.rfind(|later| later.role == Role::Duplicate).unwrap_or(first).at)
    }

    /// Its first request, from anyone, while its unit was stopping.
    fn request_while_stopping(self) -> Option<Moment> {
        let mut times = self.stop.timeline.requests().map(|request| request.at);
        times.find(|at| self.stopping_since(*at).is_some())
    }

    /// How long its unit had been stopping before the first signal, where a stop command took most
    /// of the timeout.
    pub fn spent_unsignalled(self) -> Option<SpentTimeout> {
        let began = self.stop.began();
        let timeout = self.stop.process.terms().filter(|it| it.stop_command)?.grace?;
        let spent = began - self.stopping_since(began)?;
        (spent >= timeout.mul_f64(MOST_OF_THE_GRACE)).then_some(SpentTimeout { spent, timeout })
    }
}

#[derive(Clone, Copy)]
pub struct SpentTimeout {
    pub spent: Duration,
    pub timeout: Duration,
}
