//! A stop's relatives, and how its requests stand to theirs.

use std::{fmt, time::Duration};

use super::TOGETHER;
use crate::{
    judge::{
        advice::stock,
        stops::{Basis, Entry, Orphan, Stop, Stops},
    },
    model::{Disposition, Moment, Name, Network, ProcessId, Runtime, SAME_REQUEST, Source},
};

/// The ancestors whose stops are looked at for a supervisor's request.
const GENERATIONS: usize = 64;

#[derive(Clone, Copy)]
pub struct Family<'a> {
    pub stop: &'a Stop,
    pub stops: &'a Stops,
}

/// Another process that evidence names. It displays as "tee (12)".
#[derive(Clone)]
pub struct Relative {
    pub id: ProcessId,
    pub name: Name,
}

impl Relative {
    pub fn of(stop: &Stop) -> Self {
        Self { id: stop.id(), name: stop.title().clone() }
    }
}

impl fmt::Display for Relative {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.id.pid)
    }
}

impl<'a> Family<'a> {
    pub fn of(stop: &'a Stop, stops: &'a Stops) -> Self {
        Self { stop, stops }
    }

    pub fn parent(self) -> Option<&'a Stop> {
        self.stops.get(self.stop.process.parent)
    }

    /// What its parent is called, which may be known though the parent has no stop.
    pub fn parent_name(self) -> Option<&'a Name> {
        let by_lineage = || Some(&self.stop.process.lineage.as_ref()?.ancestors.first()?.name);
        self.parent().map(Stop::title).or_else(by_lineage)
    }

    pub fn children(self) -> impl Iterator<Item = &'a Stop> {
        self.stops.children(self.stop.id())
    }

    pub fn siblings(self) -> impl Iterator<Item = &'a Stop> {
        self.stops.nearest_siblings(self.stop)
    }

    /// The siblings that may be reading its output: filters, or any that a shell ran.
    fn pipeline(self) -> impl Iterator<Item = &'a Stop> {
        let is_behind_a_shell =
            self.parent().is_some_and(|it| it.runtime() == Some(Runtime::Shell));
        self.siblings().filter(move |it| is_behind_a_shell || stock::is_filter(&it.process.name))
    }

    /// The stops of the programs that it stands in front of: those that it ran or asked, but for
    /// its workers.
    pub fn wrapped(self) -> impl Iterator<Item = &'a Stop> {
        self.stops.related(self.stop.id()).filter(|stop| !stop.process.is_worker())
    }

    /// Every process whose events can bear on its verdict.
    pub fn relatives(self) -> impl Iterator<Item = ProcessId> {
        let senders =
            self.stop.timeline.iter().filter_map(move |it| self.stops.get(it.from.sender()?.id));
        let stops = self
            .parent()
            .into_iter()
            .chain(self.stops.related(self.stop.id()))
            .chain(self.pipeline())
            .chain(senders);
        let orphans = self.stop.orphans.iter().map(|orphan| orphan.id);
        let missed =
            self.stop.clients.iter().filter_map(|it| Some(it.missed.as_ref()?.0.process.id));
        stops.map(Stop::id).chain(orphans).chain(missed).chain(self.stop.signalled.keys().copied())
    }

    /// Its stop, and those of its ancestors in the same service.
    pub fn line(self) -> impl Iterator<Item = Self> {
        self.whole_line().take(GENERATIONS)
    }

    /// Whether it has more such ancestors than [`Self::line`] gives.
    pub fn is_line_cut(self) -> bool {
        self.whole_line().nth(GENERATIONS).is_some()
    }

    /// A made-up family can have a loop in it, and then this has no end.
    fn whole_line(self) -> impl Iterator<Item = Self> {
        let names = |stop: &'a Stop| stop.process.service.as_ref().map(|service| &service.names);
        let parent = move |child: &Self| {
            let parent = child.parent().filter(|parent| names(parent) == names(child.stop))?;
            Some(Self::of(parent, child.stops))
        };
        std::iter::successors(Some(self), parent)
    }

    /// Whether its parent began to stop more than `gap` after its own last request.
    pub fn parent_began_later(self, gap: Duration) -> bool {
        let asked = self.stop.timeline.last_request().at;
        self.parent().is_some_and(|it| it.basis != Basis::Reload && it.began() - asked > gap)
    }

    /// Whether its parent, a sibling or a child sent `entry`.
    pub fn sent(self, entry: &Entry) -> bool {
        let (own, parent) = (self.stop.id().pid, self.stop.process.parent.pid);
        entry.from.sender().is_some_and(|sender| {
            sender.id.pid == parent || sender.parent == parent || sender.parent == own
        })
    }

    /// Whether a sender has been asked to stop too. It may be no target, and have no stop here.
    pub fn is_stopping(self, source: &Source) -> bool {
        let origin = self.stop.timeline.first().origin;
        source.sender().is_some_and(|sender| {
            self.stops.get(sender.id).is_some_and(|stop| stop.basis.is_meant())
                || sender.asked.is_some_and(|asked| asked.at + SAME_REQUEST >= origin)
        })
    }

    /// Whether a sender decides how long the process may drain: a process manager, or the master
    /// of a worker.
    pub fn manages(self, source: &Source) -> bool {
        let process = &self.stop.process;
        let is_its_master = process.is_worker()
            && source.is(process.parent)
            && self.stop.runtime() != Some(Runtime::Shell);
        is_its_master
            || source.sender().is_some_and(|sender| {
                stock::is_manager(self.stops.get(sender.id).map_or(&sender.name, Stop::title))
            })
    }

    /// Its parent, if it runs that one's interpreter with no script of its own.
    pub fn spawner(self) -> Option<&'a Stop> {
        let own = self.stop.program.as_ref().filter(|own| own.script.is_none())?;
        self.parent().filter(|parent| parent.program.as_ref().is_some_and(|it| it.name == own.name))
    }

    /// Its parent, if that is a stock server that spawned it as a worker, as uvicorn does.
    pub fn stock_master(self) -> Option<&'a Stop> {
        self.spawner().filter(|parent| stock::is_server(parent.title()))
    }

    /// Whether this is a worker being retired: by its own family, or along with its master.
    pub fn is_retired_worker(self) -> bool {
        let with_master = self.parent().is_some_and(|master| {
            master.basis != Basis::Reload
                || master.began().distance(self.stop.began()) <= SAME_REQUEST
        });
        (self.stop.process.is_worker() || self.stock_master().is_some())
            && (with_master || self.sent(self.stop.timeline.first()))
    }

    /// Whether it began with the SIGHUP of a closed terminal, its own or its parent's.
    pub fn lost_its_terminal(self) -> bool {
        let closed = |stop: &Stop| {
            stop.basis == Basis::Reload && stop.timeline.requests().any(|request| request.hangup)
        };
        // A terminal emulator signals the whole group of its session's leader.
        self.stop.basis == Basis::Reload && (closed(self.stop) || self.parent().is_some_and(closed))
    }

    /// Whether it is a helper that was ended with SIGHUP, as `ssh` ends its proxy and a shell its
    /// jobs. To a process that has reloaded before, SIGHUP means "reload".
    pub fn is_dismissed_helper(self) -> bool {
        let (process, first) = (&self.stop.process, self.stop.timeline.first());
        let with_parent = self.parent().is_some_and(|parent| {
            parent.basis == Basis::Reload
                && parent.timeline.first().origin.distance(first.origin) <= SAME_REQUEST
        });
        let is_helper =
            !process.main && first.network != Network::Server && process.parent.pid != 1;
        self.stop.basis == Basis::Reload
            && is_helper
            && !self.stop.has_reloaded
            && (first.from.is(process.parent) || with_parent)
    }

    /// Whether it is a helper that sits out its group's signal, to exit with its parent, as
    /// Python's resource tracker does.
    pub fn is_waiting_for_its_parent(self) -> bool {
        let ended = self.stop.timeline.kill().map(|kill| kill.at);
        let is_draining = |parent: &Stop| {
            parent.basis == Basis::Firm
                && parent.exit().is_none_or(|(at, _)| ended.is_some_and(|own| own <= at + TOGETHER))
                && parent.timeline.taken().is_some()
                && !parent.signalled.contains_key(&self.stop.id())
        };
        !self.stop.process.main
            && self.stop.timeline.first().disposition == Disposition::Ignored
            && self.parent().is_some_and(is_draining)
    }

    /// Whether anyone has asked a child to stop, or its parent has sent it any signal at all.
    pub fn was_asked(self, child: ProcessId) -> bool {
        self.stop.signalled.contains_key(&child)
            || self.stops.get(child).is_some_and(|stop| stop.basis != Basis::Kill)
    }

    pub fn unasked_orphans(self) -> impl Iterator<Item = &'a Orphan> {
        self.stop.orphans.iter().filter(move |orphan| !self.was_asked(orphan.id))
    }

    /// The program that was likeliest reading its output, and that died of the same request
    /// before it did. No pipe can be followed once its reader is dead, so this goes by kinship.
    pub fn dead_reader(self, exited: Moment) -> Option<&'a Stop> {
        let origin = self.stop.timeline.first().origin;
        let is_filter = |stop: &Stop| stock::is_filter(&stop.process.name);
        let died_first = |stop: &&Stop| {
            let theirs = stop.timeline.first();
            stop.process.session == self.stop.process.session
                && !stop.process.is_worker()
                && theirs.origin.distance(origin) <= SAME_REQUEST
                && stop.exit().is_some_and(|(at, exit)| {
                    exit.signal() == Some(theirs.signal) && at <= exited + TOGETHER
                })
        };
        let is_idle = |stop: &Stop| stock::is_utility(&stop.process.name) && !is_filter(stop);
        let readers =
            self.children().chain(self.pipeline()).filter(died_first).filter(|it| !is_idle(it));
        readers.min_by_key(|stop| !is_filter(stop))
    }
}
