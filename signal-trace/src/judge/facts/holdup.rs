//! What is keeping a process from exiting, as far as its samples and its family tell.

use std::time::Duration;

use super::{Facts, Launch, Relative, TOGETHER};
use crate::{
    judge::{advice::stock, stops::Basis},
    model::{Child, Disposition, Name, Network, ProcessId, Runtime, Sample, Threads, time::Brief},
};

#[derive(Clone)]
pub enum Holdup {
    /// The program's own code never got the request.
    NeverAsked,
    /// It started a child of the kind that it is waiting for, this long after the request.
    Replacement {
        child: Relative,
        after: Duration,
    },
    /// It launched a server, and has not asked that.
    UnaskedServer {
        child: Relative,
        launch: Launch,
    },
    /// A shell, whose trap may be waiting for a foreground command.
    DeferredTrap(Relative),
    /// A child that has a stop of its own.
    Child(Relative),
    /// A fork that shows no sign of draining.
    InheritedHandler,
    /// A Python that shows no sign of draining, and whose stacks were not read.
    HandlerMayNotHaveRun,
    Unknown,
}

impl Holdup {
    pub fn of(facts: &Facts<'_>) -> Self {
        if facts.accepted.is_none() {
            return Self::NeverAsked;
        }
        let of_sample =
            |read: fn(&Facts<'_>, &Sample) -> Option<Self>| read(facts, facts.stop.sample()?);
        of_sample(replacement)
            .or_else(|| stopping_child(facts))
            .or_else(|| of_sample(unasked_server))
            .or_else(|| of_sample(deferred_trap))
            .or_else(|| of_sample(stillness))
            .unwrap_or(Self::Unknown)
    }

    /// Whether it explains the overrun, wherever the process's threads are.
    pub fn is_the_whole_story(&self) -> bool {
        matches!(
            self,
            Self::NeverAsked
                | Self::Replacement { .. }
                | Self::UnaskedServer { .. }
                | Self::DeferredTrap(_)
        )
    }

    /// A sentence to follow a finding's message, with a space before it.
    pub fn sentence(&self) -> String {
        match self {
            Self::NeverAsked | Self::Unknown => String::new(),
            Self::Replacement { child, after } => {
                format!(" Its child {child} was started {} after the request.", Brief(*after))
            }
            Self::UnaskedServer { child, .. } => {
                format!(" Its child {child} had not been asked to stop.")
            }
            Self::DeferredTrap(child) => format!(
                " Its child {child} was still running, and had not been asked to stop. A shell runs no trap before a foreground command ends."
            ),
            Self::Child(child) => format!(" Its child {child} had not finished stopping."),
            Self::InheritedHandler => {
                " It showed no sign of draining, and was forked with no exec, \
                so it may have kept its parent's handler."
                    .into()
            }
            Self::HandlerMayNotHaveRun => " It showed no sign of draining, so its handler may not \
                have run: Python runs none while the main thread is in a C call."
                .into(),
        }
    }
}

fn relative(child: &Child) -> Relative {
    Relative { id: ProcessId { pid: child.pid, start: child.start }, name: child.name.clone() }
}

fn is_unasked(facts: &Facts<'_>, child: &Child) -> bool {
    let was_signalled = facts.stop.signalled.keys().any(|it| it.pid == child.pid);
    let has_a_stop =
        facts.family.children().any(|it| it.id().pid == child.pid && it.basis != Basis::Kill);
    !was_signalled && !has_a_stop
}

fn replacement(facts: &Facts<'_>, sample: &Sample) -> Option<Holdup> {
    sample.children.iter().find_map(|child| {
        let after = facts.replaced_after(&child.name, child.network, child.start)?;
        is_unasked(facts, child).then(|| Holdup::Replacement { child: relative(child), after })
    })
}

impl Facts<'_> {
    /// How long after the request a child was started, if it is a server or another of those that
    /// were asked. What a drain starts for its own ends is neither.
    pub fn replaced_after(&self, name: &Name, network: Network, start: u64) -> Option<Duration> {
        let started =
            self.stop.moment_of(start).filter(|at| (self.first.at..=self.now).contains(at))?;
        let is_worker = !self.is_written_in(Runtime::Shell)
            && (*name == self.stop.process.name
                || self
                    .family
                    .children()
                    .any(|it| it.process.name == *name && it.began() < started));
        (is_worker || network == Network::Server).then(|| started - self.first.at)
    }
}

fn stopping_child(facts: &Facts<'_>) -> Option<Holdup> {
    let is_wrapper = stock::is_wrapper(&facts.subject.title);
    let mut children = facts.family.children().chain(facts.family.wrapped().filter(|_| is_wrapper));
    let child = children.find(|child| {
        child.basis == Basis::Firm
            && (is_wrapper || child.timeline.taken().is_some())
            && child.alive_until(facts.now) + TOGETHER >= facts.running_until()
    })?;
    Some(Holdup::Child(Relative::of(child)))
}

/// A worker is no such server: a master may well ask its workers last.
fn unasked_server(facts: &Facts<'_>, sample: &Sample) -> Option<Holdup> {
    let is_shell = facts.is_written_in(Runtime::Shell);
    let is_server = |child: &&Child| {
        child.network == Network::Server
            && (is_shell || (sample.listening.is_empty() && child.name != facts.stop.process.name))
    };
    let child = sample.children.iter().filter(is_server).find(|child| is_unasked(facts, child))?;
    Some(Holdup::UnaskedServer { child: relative(child), launch: Launch::of(facts, child.pid) })
}

fn deferred_trap(facts: &Facts<'_>, sample: &Sample) -> Option<Holdup> {
    /// procfs rounds a start down to this.
    const TICK: Duration = Duration::from_millis(10);
    let is_older = |child: &Child| {
        facts.stop.moment_of(child.start).is_none_or(|at| at + TICK <= facts.first.at)
    };
    // A trap that has signalled or started anything has run.
    let may_be_deferred = facts.is_written_in(Runtime::Shell)
        && facts.stop.signalled.is_empty()
        && sample.children.iter().all(is_older);
    let unasked =
        sample.children.iter().filter(|child| may_be_deferred && is_unasked(facts, child));
    // The newest is the one in the foreground.
    unasked.max_by_key(|child| (child.start, child.pid)).map(relative).map(Holdup::DeferredTrap)
}

fn stillness(facts: &Facts<'_>, sample: &Sample) -> Option<Holdup> {
    let is_still = facts.accepted?.disposition == Disposition::Handled
        && !facts.stop.has_changed
        && facts.stop.signalled.is_empty();
    let waits_in =
        |threads: &Threads, place| threads.wait.as_ref().is_some_and(|it| it.raw().contains(place));
    // A signal wakes an event loop and ends a sleep, so Python has had its chance to run the handler.
    let was_woken =
        sample.threads.iter().any(|it| waits_in(it, "epoll") || waits_in(it, "ep_poll"))
            || sample.threads.iter().all(|it| waits_in(it, "nanosleep"));
    if !is_still || facts.is_written_in(Runtime::Shell) || facts.software().is_stock() {
        None
    } else if facts.stop.process.is_worker() {
        Some(Holdup::InheritedHandler)
    } else {
        let has_stacks = facts.stop.looks.last.as_ref().is_some_and(|it| it.look.unread.is_none());
        (facts.is_written_in(Runtime::Python) && !was_woken && !has_stacks)
            .then_some(Holdup::HandlerMayNotHaveRun)
    }
}
