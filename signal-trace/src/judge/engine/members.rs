//! Keeps each stop in its service of the config file, as more is learned of its process.
//!
//! A signal comes before the news of what its receiver runs. If it may be the stop signal of a
//! service, it begins a stop on trust, which that news confirms or takes back.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;

use super::{Engine, Output};
use crate::{
    judge::{
        Policy,
        policy::{Fit, Membership},
        stops::{Basis, Life, Stop},
    },
    model::{Lineage, Moment, Name, Probe, Process, ProcessId, Program, Sent},
};

/// The ancestors' stops through which a service is inherited.
const GENERATIONS: usize = 16;
/// The kernel describes a process at most once a second, however many signals it gets.
const REMEMBERED_FOR: Duration = Duration::from_secs(2);

/// The processes that were lately described, with a signal that may have begun no stop.
#[derive(Default)]
pub(super) struct Descriptions {
    latest: HashMap<ProcessId, Description>,
    pruned: Moment,
}

struct Description {
    at: Moment,
    name: Name,
    lineage: Arc<Lineage>,
    program: Option<Program>,
}

impl Descriptions {
    /// Notes the receiver's lineage, or gives it the one that came just before.
    fn complete(&mut self, at: Moment, process: &mut Process) {
        if at - self.pruned > REMEMBERED_FOR {
            self.latest.retain(|_, it| at - it.at <= REMEMBERED_FOR);
            self.pruned = at;
        }
        if let Some(lineage) = process.lineage.clone() {
            let name = process.name.clone();
            self.latest.insert(process.id, Description { at, name, lineage, program: None });
        } else {
            process.lineage = self.latest.get(&process.id).map(|it| Arc::clone(&it.lineage));
        }
    }

    /// One that has another name by now may run another program.
    fn program(&self, process: &Process) -> Option<&Program> {
        self.latest.get(&process.id).filter(|it| it.name == process.name)?.program.as_ref()
    }
}

/// What a signal is to its receiver's service.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ToItsService {
    Nothing,
    /// The stop signal of a service that the receiver may prove to belong to.
    OnTrust,
    /// The stop signal, which may mean something else to a worker or a helper.
    Request,
    StopSignal,
}

impl Engine {
    pub(super) fn policy_of<'a>(&'a self, stop: &'a Stop) -> &'a Policy {
        stop.membership.policy_or(&self.policy)
    }

    pub(super) fn describe_receiver(&mut self, at: Moment, sent: &mut Sent) {
        if !self.services.is_empty() {
            self.descriptions.complete(at, &mut sent.to);
        }
    }

    pub(super) fn describe_program(&mut self, id: ProcessId, program: &Program) {
        if let Some(description) = self.descriptions.latest.get_mut(&id) {
            description.program = Some(program.clone());
        }
    }

    pub(super) fn to_its_service(&self, sent: &Sent) -> ToItsService {
        if !self.services.declare(sent.signal) {
            return ToItsService::Nothing;
        }
        let (process, stop) = (&sent.to, self.stops.get(sent.to.id));
        let program =
            stop.and_then(|it| it.program.as_ref()).or(self.descriptions.program(process));
        let membership = self.membership(process, program, GENERATIONS);
        if membership.policy.as_ref().and_then(|it| it.own_signal()) == Some(sent.signal) {
            let is_head = membership.leader.is_none() && !process.is_worker();
            let with_parent =
                self.stops.get(process.parent).is_some_and(|it| it.basis == Basis::Firm);
            return if is_head || with_parent {
                ToItsService::StopSignal
            } else {
                ToItsService::Request
            };
        }
        match self.services.fit(sent.signal, process, program) {
            Fit::Maybe => ToItsService::OnTrust,
            Fit::Unlikely if stop.is_none_or(|it| it.life == Life::Alive) => ToItsService::OnTrust,
            _ => ToItsService::Nothing,
        }
    }

    /// Follows up a signal that has been filed with its receiver's stop.
    pub(super) fn place_receiver(&mut self, sent: &Sent, out: &mut Output) {
        if self.services.is_empty() {
            return;
        }
        let (id, is_on_trust) = (sent.to.id, self.to_its_service(sent) == ToItsService::OnTrust);
        let Some(stop) = self.stops.get_mut(id) else {
            return;
        };
        if stop.program.is_none() {
            stop.program = self.descriptions.program(&sent.to).cloned();
        }
        if is_on_trust && !stop.is_certain() && !std::mem::replace(&mut stop.is_on_trust, true) {
            // A signal that is ignored, or read from a descriptor, brings no news of the program.
            out.probes.extend(stop.program.is_none().then_some(Probe { process: id, deep: true }));
        }
        self.enrol(id);
    }

    /// Files the signals of a stop that was begun on trust again, now that more is known.
    pub(super) fn reconsider(&mut self, id: ProcessId) {
        // One that waits for its supervisor's terms is filed again when they come.
        let is_undecided =
            |stop: &&Stop| stop.is_on_trust && !stop.is_certain() && stop.before_terms.is_none();
        let Some(stop) = self.stops.get(id).filter(is_undecided) else {
            return;
        };
        let Some(Stop { basis, timeline, .. }) = self.refile(&stop.timeline, &stop.process) else {
            return self.stops.remove(id);
        };
        if let Some(stop) = self.stops.get_mut(id) {
            stop.is_incomplete |= stop.timeline.omitted > 0;
            (stop.basis, stop.timeline) = (basis, timeline);
            if stop.is_certain() {
                self.confirm(id);
            }
        }
        self.touch(id);
    }

    /// Brings a stop's membership up to date. It outlasts the parent's stop that it came from.
    pub(super) fn enrol(&mut self, id: ProcessId) {
        let Some(stop) = self.stops.get(id).filter(|_| !self.services.is_empty()) else {
            return;
        };
        let has_lost_its_parent =
            stop.membership.is_inherited && self.stops.get(stop.process.parent).is_none();
        let membership = self.membership(&stop.process, stop.program.as_ref(), GENERATIONS);
        if let Some(stop) = self.stops.get_mut(id).filter(|_| !has_lost_its_parent) {
            stop.membership = membership;
        }
    }

    fn membership(&self, process: &Process, program: Option<&Program>, above: usize) -> Membership {
        let parent = self.stops.get(process.parent).filter(|_| above > 0 && !process.main);
        let parent = parent.map(|it| self.membership(&it.process, it.program.as_ref(), above - 1));
        self.services.membership(process, program, &parent.unwrap_or_default())
    }
}
