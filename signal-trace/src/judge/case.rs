//! One stop with its family and the rules, at one moment: all that a verdict needs.

use std::time::Duration;

use super::{
    Policy,
    stop::{Basis, Orphan, Stop},
    stops::Stops,
    timeline::{Entry, SAME_REQUEST},
};
use crate::model::{Cause, GraceSource, Moment, Name, Runtime, Source, Subject, Verdict};

#[derive(Clone, Copy)]
pub(super) struct Case<'a> {
    pub stop: &'a Stop,
    pub stops: &'a Stops,
    pub policy: &'a Policy,
    pub host: &'a Name,
    pub boot: &'a Name,
    pub now: Moment,
    /// Nothing more will be seen of it.
    pub is_final: bool,
}

/// Who is answerable for a SIGKILL that came after a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Killer {
    Oom,
    /// Its supervisor, which had waited as long as it meant to.
    Timeout,
    /// Whoever it was, the grace had run out.
    Deadline,
    /// A wrapper that was itself stopping, or whose exit took the process along.
    Wrapper,
    Asker,
    Stranger,
}

impl<'a> Case<'a> {
    pub fn verdict(self) -> Verdict {
        let stop = self.stop;
        let (ending, first) = (self.ending(), self.first());
        let since = self.stopping_since(first.at);
        let with_service = since.is_some() || self.is_from_supervisor(first);
        let process = Subject::of(&stop.process, stop.program.as_ref(), with_service);
        Verdict {
            id: stop.number.unwrap_or_default(),
            time: first.time,
            began: stop.began(),
            host: self.host.clone(),
            boot: self.boot.clone(),
            ending,
            exit: stop.exit().map(|(_, exit)| exit),
            drain: self.drain(),
            grace: self.grace(),
            stopping_since: since.and_then(|since| first.time.checked_sub(first.at - since).ok()),
            signals: stop.timeline.iter().map(|entry| entry.step.clone()).collect(),
            signals_omitted: stop.timeline.omitted,
            findings: self.findings(ending, &process),
            process,
            sample: stop.snapshot.clone(),
            uncertain: stop.loss.is_some(),
        }
    }

    pub fn title(self) -> &'a Name {
        self.stop.process.title(self.stop.program.as_ref())
    }

    pub fn runtime(self) -> Option<Runtime> {
        self.stop.process.runtime(self.stop.program.as_ref())
    }

    /// The same moment, for a relative.
    pub fn of(self, stop: &'a Stop) -> Self {
        Self { stop, ..self }
    }

    pub fn first(self) -> &'a Entry {
        self.stop.timeline.first()
    }

    pub fn parent(self) -> Option<&'a Stop> {
        self.stops.get(self.stop.process.parent)
    }

    pub fn drain(self) -> Duration {
        self.stop.alive_until(self.now) - self.stop.began()
    }

    /// How long it ran on after `entry` was sent.
    pub fn ran_after(self, entry: &Entry) -> Duration {
        self.stop.running_until(self.now) - entry.at
    }

    pub fn killer(self) -> Option<(&'a Entry, Killer)> {
        let kill = self.stop.timeline.kill()?;
        let is_late = |deadline| kill.at + SAME_REQUEST >= deadline;
        let killer = match &kill.from {
            Source::Kernel(Cause::Oom(_)) => Killer::Oom,
            _ if matches!(self.stop.basis, Basis::Kill | Basis::Watchdog) => Killer::Stranger,
            _ if self.timed_out(kill) => Killer::Timeout,
            _ if self.allowance().2 != GraceSource::Assumed
                && self.deadline().is_some_and(is_late) =>
            {
                Killer::Deadline
            }
            Source::Kernel(Cause::NamespaceExit | Cause::ParentDeath) => Killer::Wrapper,
            from if self.is_stopping(from) => Killer::Wrapper,
            from if self
                .stop
                .timeline
                .requests()
                .any(|request| request.from.is_same_party(from)) =>
            {
                Killer::Asker
            }
            _ => Killer::Stranger,
        };
        Some((kill, killer))
    }

    /// Whether a sender has been asked to stop too. It may be no target, and have no stop here.
    fn is_stopping(self, source: &Source) -> bool {
        source.sender().is_some_and(|sender| {
            self.stops.get(sender.id).is_some_and(|stop| stop.basis == Basis::Firm)
                || sender.asked.is_some_and(|asked| asked.at + SAME_REQUEST >= self.first().origin)
        })
    }

    /// Whether this is a worker being retired: by its own family, or along with its master.
    pub fn is_retired_worker(self) -> bool {
        let process = &self.stop.process;
        let by_family = self.first().from.sender().is_some_and(|sender| {
            let master = process.parent.pid;
            sender.id.pid == master || sender.parent == master || sender.parent == process.id.pid
        });
        let with_master = self.parent().is_some_and(|master| {
            master.basis != Basis::Reload
                || master.began().distance(self.stop.began()) <= SAME_REQUEST
        });
        process.is_worker() && (by_family || with_master)
    }

    /// Whether anyone has asked a child to stop, or its parent has sent it any signal at all.
    pub fn was_asked(self, child: crate::model::ProcessId) -> bool {
        self.stop.signalled.contains(&child)
            || self.stops.get(child).is_some_and(|stop| stop.basis != Basis::Kill)
    }

    pub fn unasked_orphans(self) -> impl Iterator<Item = &'a Orphan> {
        self.stop.orphans.iter().filter(move |orphan| !self.was_asked(orphan.id))
    }
}
