//! A stop's grace: whose it is, when it began to run, and how much of it is used.

use std::time::Duration;

use super::{Family, Kill, Killer, TOGETHER};
use crate::{
    judge::Policy,
    model::{Grace, GraceSource, Lead, LeadCause, Moment, Role, Signal, Terms},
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
    pub lead: Option<Lead>,
}

impl Timer {
    pub fn of(family: Family<'_>, policy: &Policy) -> Self {
        let period = Some(policy.grace_or_assumed());
        let own = |source| Self { began: family.stop.began(), period, source, lead: None };
        if policy.grace.is_some() {
            return own(policy.grace_source());
        }
        match family.supervisors_timer() {
            Some(timer) if timer.source == GraceSource::Assumed => Self { period, ..timer },
            timer => timer.unwrap_or(own(GraceSource::Assumed)),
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
        let Self { began, period, source, lead } = self;
        let set =
            Grace { period, source, began, used: alive_until - began, killed_after: None, lead };
        let Some(kill) = kill else {
            return set;
        };
        let observed = |began| Grace {
            period: Some(kill.entry.at - began),
            source: GraceSource::Observed,
            began,
            used: alive_until - began,
            ..set
        };
        match (kill.killer, source) {
            (Killer::Timeout | Killer::Asker { has_waited: true }, GraceSource::Assumed) => {
                observed(began)
            }
            (Killer::Timeout, _)
            | (Killer::Manager { .. }, GraceSource::Flag | GraceSource::Config) => {
                let is_early = !self.has_run_out(kill.entry.at);
                Grace { killed_after: is_early.then(|| kill.entry.at - began), ..set }
            }
            (Killer::Manager { asked }, _) => observed(asked),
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

    /// A supervisor counts only for a stop of its own, and afresh for each phase. Where its setting is
    /// unknown, so is the timer's period.
    pub fn supervisors_timer(self) -> Option<Timer> {
        let process = &self.stop.process;
        let (supervisor, terms) = (process.service.as_ref()?.supervisor, process.terms()?);
        let period = terms.grace;
        let source =
            if terms.grace_unknown { GraceSource::Assumed } else { GraceSource::Set(supervisor) };
        let asked =
            self.line().find_map(|it| Some((it.supervisors_request()?, it.stop.process.terms()?)));
        if let Some((at, lead)) = asked.and_then(|(at, terms)| Some((at, lead(terms, at)?))) {
            let began = (at + lead.left).before(period?);
            return Some(Timer { began, period, source, lead: Some(lead) });
        }
        let signalled = asked.map(|(at, _)| at);
        let commanded = self.line().filter_map(Self::request_while_stopping).last();
        // A stop command that asked and then waited has spent a timeout of its own on the drain.
        let has_waited = |commanded: &Moment| {
            signalled.zip(period).is_some_and(|(signalled, period)| {
                process.main && signalled - *commanded >= period.mul_f64(MOST_OF_THE_GRACE)
            })
        };
        let began = commanded.filter(has_waited).or(signalled).or(commanded)?;
        Some(Timer { began, period, source, lead: None })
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

    /// Its first request, from anyone, while its unit was stopping. Where only stop commands have
    /// asked, it is the last of those, since each has the whole timeout.
    fn request_while_stopping(self) -> Option<Moment> {
        let timeline = &self.stop.timeline;
        let command = timeline.iter().rfind(|it| it.signal == Signal::STOP_COMMAND);
        let mut times = command.into_iter().chain(timeline.requests()).map(|request| request.at);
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

/// What the kubelet had taken out of a container's grace when it `asked`, if that is a second or more.
fn lead(terms: &Terms, asked: Moment) -> Option<Lead> {
    let (hook, waited) = (terms.hook.unwrap_or_default(), terms.waited.unwrap_or_default());
    // Both count from the start of the pod's stop, and containers with the same hook end it together.
    let is_for_its_turn = waited.as_secs() > hook.as_secs();
    let (cause, lasted) =
        if is_for_its_turn { (LeadCause::Turn, waited) } else { (LeadCause::Hook, hook) };
    let grace = terms.grace.filter(|_| lasted.as_secs() > 0)?;
    let lasted = lasted.min(grace);
    let left =
        grace.saturating_sub(Duration::from_secs(lasted.as_secs())).max(Terms::KUBELETS_LEAST);
    Some(Lead { cause, began: asked.before(lasted), lasted, left })
}

#[derive(Clone, Copy)]
pub struct SpentTimeout {
    pub spent: Duration,
    pub timeout: Duration,
}
