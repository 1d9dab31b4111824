//! A stop's grace: whose it is, when it began to run, and whether it ran out.

use std::time::Duration;

use super::{
    case::{Case, Killer},
    findings::MOST_OF_THE_GRACE,
    timeline::{Entry, SAME_REQUEST},
};
use crate::model::{Grace, GraceSource, Moment, Role, Sender, Service, Supervisor, Terms};

/// The ancestors whose stops are looked at for a supervisor's request.
const GENERATIONS: usize = 6;
/// The time in which a container's processes follow its init.
const TEARDOWN: Duration = Duration::from_secs(1);

impl<'a> Case<'a> {
    pub fn service(self) -> Option<&'a Service> {
        self.stop.process.service.as_deref()
    }

    pub fn terms(self) -> Option<&'a Terms> {
        self.stop.process.terms()
    }

    pub fn is_from_supervisor(self, entry: &Entry) -> bool {
        self.stop.process.is_supervised_by(&entry.from)
    }

    /// Whether its unit is known to have been running as usual.
    pub fn was_active(self, at: Moment) -> bool {
        self.terms().and_then(|terms| terms.active.as_ref()).is_some_and(|span| span.contains(&at))
    }

    /// When its unit began to stop, if it was stopping `at` that moment.
    pub fn stopping_since(self, at: Moment) -> Option<Moment> {
        let terms = self.terms()?;
        terms.stopping.filter(|since| {
            *since <= at + SAME_REQUEST && terms.stopped.is_none_or(|stopped| at <= stopped)
        })
    }

    /// This case, and those of its ancestors in the same service.
    fn line(self) -> impl Iterator<Item = Self> {
        let parent = |child: &Self| {
            let names = |case: Self| case.service().map(|service| &service.names);
            child.parent().map(|stop| child.of(stop)).filter(|it| names(*it) == names(*child))
        };
        std::iter::successors(Some(self), parent).take(GENERATIONS)
    }

    /// When its supervisor began to count. It counts only for a stop of its own, and afresh for each phase.
    pub fn timer(self) -> Option<Moment> {
        let terms = self.terms()?;
        let signalled = self.line().find_map(|case| {
            let mut own = case.stop.timeline.requests().filter(|request| {
                case.is_from_supervisor(request)
                    && terms.signals().contains(request.signal)
                    && !case.was_active(request.at)
            });
            let first = own.next()?;
            Some(own.rfind(|later| later.role == Role::Duplicate).unwrap_or(first).at)
        });
        let commanded = self.line().filter_map(|case| {
            let mut times = case.stop.timeline.requests().map(|request| request.at);
            times.find(|at| case.stopping_since(*at).is_some())
        });
        // A stop command that asked and then waited has spent a timeout of its own on the drain.
        let waited = |commanded: &Moment| {
            signalled.zip(terms.grace).is_some_and(|(signalled, grace)| {
                self.stop.process.main && signalled - *commanded >= grace.mul_f64(MOST_OF_THE_GRACE)
            })
        };
        let commanded = commanded.last();
        commanded.filter(waited).or(signalled).or(commanded)
    }

    /// The grace that was set or is assumed, and when it began to run.
    pub fn allowance(self) -> (Moment, Option<Duration>, GraceSource) {
        let began = self.stop.began();
        if let Some(period) = self.policy.grace {
            return (began, Some(period), GraceSource::Flag);
        }
        let set = || Some((self.timer()?, self.terms()?.grace, self.service()?.supervisor));
        set().map_or(
            (began, Some(self.policy.grace_or_assumed()), GraceSource::Assumed),
            |(start, period, supervisor)| (start, period, GraceSource::Set(supervisor)),
        )
    }

    /// When this `share` of the grace is spent.
    pub fn spent(self, share: f64) -> Option<Moment> {
        let (start, period, _) = self.allowance();
        period.map(|period| start + period.mul_f64(share))
    }

    pub fn deadline(self) -> Option<Moment> {
        let (start, period, _) = self.allowance();
        period.map(|period| start + period)
    }

    pub fn grace(self) -> Grace {
        let (start, period, source) = self.allowance();
        let killed_by =
            |killer| self.killer().filter(|(_, it)| *it == killer).map(|(kill, _)| kill.at - start);
        let observed = killed_by(Killer::Asker).filter(|period| *period >= self.policy.react);
        if source == GraceSource::Assumed && observed.is_some() {
            return Grace { period: observed, source: GraceSource::Observed, killed_after: None };
        }
        let killed_after = killed_by(Killer::Timeout)
            .filter(|after| period.is_none_or(|period| *after + SAME_REQUEST < period));
        Grace { period, source, killed_after }
    }

    /// Whether its supervisor's setting had run out `at` that moment.
    pub fn is_past_setting(self, at: Moment) -> bool {
        let deadline = || Some(self.timer()? + self.terms()?.grace?);
        deadline().is_some_and(|deadline| at + SAME_REQUEST >= deadline)
    }

    /// Whether `kill` is its supervisor's timeout. A container's can come early: `docker stop -t` is
    /// stored nowhere, and a preStop hook uses part of a pod's grace.
    pub fn timed_out(self, kill: &Entry) -> bool {
        let is_container = self.service().is_some_and(|it| it.supervisor != Supervisor::Systemd);
        self.line().any(|case| {
            case.stop.timeline.kill().is_some_and(|theirs| {
                let waited = |start| theirs.at + SAME_REQUEST >= start + self.policy.react;
                case.is_from_supervisor(theirs)
                    && theirs.at.distance(kill.at) <= TEARDOWN
                    && (self.is_past_setting(theirs.at)
                        || (is_container && case.timer().is_some_and(waited)))
            })
        })
    }

    /// Whether a new request is only the supervisor's next phase: its signal after a stop command or
    /// a hook, or systemd's sweep of what the main process left.
    pub fn is_sweep(self, new: &Entry) -> bool {
        let (first, Some(sender)) = (self.first(), new.from.sender()) else {
            return false;
        };
        let is_same = |it: &Entry| it.from.sender().is_some_and(|it| it.name == sender.name);
        let is_its_first = !self.stop.timeline.requests().any(is_same);
        // The systemd of a system container is not asked, and is known only by its stop command.
        let is_its_command = |it: &Sender| it.parent == sender.id.pid && it.run_by.is_some();
        let ran_the_first = Supervisor::Systemd.acts_through(&sender.name)
            && first.from.sender().is_some_and(is_its_command);
        let service = self.service().filter(|_| self.is_from_supervisor(new));
        match service.map(|service| service.supervisor) {
            _ if is_its_first && ran_the_first => true,
            Some(Supervisor::Systemd) => {
                !self.was_active(first.at) && (is_its_first || !self.stop.process.main)
            }
            Some(Supervisor::Kubernetes) => {
                is_its_first && self.terms().is_some_and(|terms| terms.stop_command)
            }
            _ => false,
        }
    }
}
