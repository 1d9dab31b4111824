//! What is keeping a process from exiting, as far as its samples and its family tell.

use std::time::Duration;

use super::{Facts, Launch, Relative, TOGETHER};
use crate::{
    judge::{advice::stock, stops::Basis},
    model::{Child, Disposition, Network, ProcessId, Runtime, Sample},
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
    /// A shell, with a server that it has not asked.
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
    /// A Python that shows no sign of draining.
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
            .or_else(|| of_sample(shells_child))
            .or_else(|| of_sample(stillness))
            .unwrap_or(Self::Unknown)
    }

    /// A sentence to follow a finding's message, with a space before it.
    pub fn sentence(&self) -> String {
        use crate::model::time::Brief;
        match self {
            Self::NeverAsked | Self::Unknown => String::new(),
            Self::Replacement { child, after } => {
                format!(" Its child {child} was started {} after the request.", Brief(*after))
            }
            Self::UnaskedServer { child, .. } => {
                format!(" Its child {child} had not been asked to stop.")
            }
            Self::DeferredTrap(child) => format!(
                " Its child {child} was still running, and a shell runs no trap before a foreground command ends."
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
    pub fn replaced_after(
        &self,
        name: &crate::model::Name,
        network: Network,
        start: u64,
    ) -> Option<Duration> {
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

fn shells_child(facts: &Facts<'_>, sample: &Sample) -> Option<Holdup> {
    if !facts.is_written_in(Runtime::Shell) {
        return None;
    }
    let is_older =
        |child: &&Child| facts.stop.moment_of(child.start).is_none_or(|at| at < facts.first.at);
    let unasked = sample.children.iter().filter(is_older).filter(|child| is_unasked(facts, child));
    let child = unasked
        .filter(|child| !stock::is_filter(&child.name) || sample.children.len() == 1)
        .max_by_key(|child| child.network)?;
    if child.network == Network::Server {
        return Some(Holdup::UnaskedServer {
            child: relative(child),
            launch: Launch::of(facts, child.pid),
        });
    }
    // A trap that has signalled anything has run.
    facts.stop.signalled.is_empty().then(|| Holdup::DeferredTrap(relative(child)))
}

fn stillness(facts: &Facts<'_>, sample: &Sample) -> Option<Holdup> {
    let is_still = facts.accepted?.disposition == Disposition::Handled
        && !facts.stop.has_changed
        && facts.stop.signalled.is_empty();
    let mut waits = sample.threads.iter().filter_map(|threads| threads.wait.as_ref());
    let has_an_event_loop =
        waits.any(|wait| wait.raw().contains("epoll") || wait.raw() == "ep_poll");
    if !is_still
        || facts.is_written_in(Runtime::Shell)
        || stock::find(&facts.subject.title).is_some()
    {
        None
    } else if facts.stop.process.is_worker() {
        Some(Holdup::InheritedHandler)
    } else {
        (facts.is_written_in(Runtime::Python) && !has_an_event_loop)
            .then_some(Holdup::HandlerMayNotHaveRun)
    }
}
