//! What is known of one service, and who is waiting to hear more.

use std::{path::Path, sync::Arc};

use foldhash::{HashMap, HashSet};
use signal_trace_ebpf::config::CgroupSettings;
use tokio::sync::watch;

use super::{
    client::Answer,
    pods::{Commands, Turns},
};
use crate::{
    model::{
        KillMode, Moment, Name, Observation, ProcessId, Sent, Service, Signal, SignalSet,
        Supervisor, Terms,
    },
    observe::{kernel::Visitor, targets::Containers},
};

/// Until a container has this many processes on trust, none is forgotten.
const FEW_ON_TRUST: usize = 1 << 10;

#[expect(clippy::struct_excessive_bools, reason = "each is learned apart from the others")]
pub(super) struct Tracked {
    pub service: Arc<Service>,
    pub cgroups: Vec<u64>,
    /// Its supervisor has said what it knows of it, which may be nothing.
    pub is_answered: bool,
    /// Its supervisor may yet give its names and its terms.
    is_awaited: bool,
    /// Its supervisor has known it, or has not while it was still there.
    is_accounted_for: bool,
    /// When its supervisor first signalled it, and so must have known of it.
    signalled: Option<Moment>,
    /// Why no lookup has succeeded.
    failure: Option<Name>,
    /// One failure is no news while a supervisor or a service is starting. It is once an answer is needed.
    pub is_overdue: bool,
    asked: watch::Sender<Moment>,
    /// The processes whose signals have an enquiry open, with the time of the last.
    waiting: HashMap<ProcessId, Moment>,
    /// The processes whose stops count only if it proves to be a target.
    on_trust: HashSet<ProcessId>,
    commands: Commands,
}

impl Tracked {
    pub fn new(service: Service, asked: watch::Sender<Moment>) -> Self {
        Self {
            service: Arc::new(service),
            cgroups: Vec::new(),
            is_answered: false,
            is_awaited: true,
            is_accounted_for: false,
            signalled: None,
            failure: None,
            is_overdue: false,
            asked,
            waiting: HashMap::default(),
            on_trust: HashSet::default(),
            commands: Commands::default(),
        }
    }

    pub fn ask(&self, at: Moment) {
        self.asked.send_modify(|last| *last = at.max(*last));
    }

    pub fn is_gone(&self) -> bool {
        self.cgroups.is_empty() && self.waiting.is_empty()
    }

    /// A container is one until its supervisor says otherwise, so that a slow answer costs no event.
    pub fn is_target(&self, targets: &Containers) -> bool {
        if self.is_awaited {
            targets.may_select(self.service.supervisor)
        } else {
            targets.select(&self.service.names)
        }
    }

    /// What the kernel is to know of its cgroups.
    pub fn settings(&self, targets: &Containers) -> CgroupSettings {
        let commanded = self.service.terms.as_ref().filter(|terms| terms.stop_command);
        // With `KillMode=none`, a main process may be meant to outlive its unit.
        let is_waited_for = |terms: &&Terms| {
            self.service.supervisor == Supervisor::Systemd && terms.kill_mode != KillMode::None
        };
        CgroupSettings {
            declared: self.declared().0,
            watched: self.is_target(targets).into(),
            has_stop_command: commanded.is_some().into(),
            main: commanded.filter(is_waited_for).and_then(|terms| terms.main).unwrap_or(0),
        }
    }

    pub fn note(&mut self, visitor: Visitor) {
        if self.service.supervisor.runs_containers() {
            self.commands.note(visitor);
        } else if let Some(ended) = visitor.ended {
            // It may have been a launcher, or a main process that has handed over to another.
            self.ask(ended);
        }
    }

    /// Adds to a container's terms what the kubelet has taken of its grace, if this is its request.
    pub fn note_lead(&mut self, at: Moment, sent: &mut Sent, turns: &mut Turns) -> Option<()> {
        let cgroup = *self.cgroups.first().filter(|_| self.signalled == Some(at))?;
        let pod = self.service.names.pod_uid.clone()?;
        let terms = Arc::make_mut(&mut self.service).terms.as_mut()?;
        terms.hook = terms.hook.or(self.commands.hook(sent.to.id, at, terms.grace?));
        terms.waited = turns.begin(&pod, cgroup, at, terms.hook.unwrap_or_default());
        sent.to.join(Arc::clone(&self.service));
        Some(())
    }

    /// Its stop signals that the kernel would not otherwise take for requests, or all that may be.
    fn declared(&self) -> SignalSet {
        if self.is_awaited {
            return SignalSet::DECLARABLE;
        }
        self.service
            .terms
            .as_ref()
            .map(Terms::signals)
            .unwrap_or_default()
            .without(SignalSet::REQUESTS)
    }

    /// Whether its first lookup has yet to succeed or fail.
    pub fn is_pending(&self) -> bool {
        !self.is_answered && self.failure.is_none()
    }

    /// Why its supervisor counts as not reached.
    pub fn problem(&self) -> Option<&Name> {
        self.failure.as_ref().filter(|_| self.is_overdue && !self.is_answered)
    }

    pub fn fail(&mut self, error: &anyhow::Error) {
        self.is_overdue |= self.failure.is_some();
        // The causes of a failed connection repeat one another.
        let (outer, root) = (error.to_string(), error.root_cause().to_string());
        let reason = if outer == root { outer } else { format!("{outer}: {root}") };
        self.failure = Some(reason.as_str().into());
    }

    /// Tells a signal what is known, and asks again where that can have changed.
    pub fn annotate(&mut self, at: Moment, sent: &mut Sent, is_via_container: bool) {
        let service = Arc::clone(&self.service);
        let matters = matches!(sent.signal, Signal::KILL | Signal::STOP_COMMAND)
            || (SignalSet::REQUESTS | self.declared()).contains(sent.signal)
            || service.terms.as_ref().is_some_and(|terms| terms.mentions(sent.signal));
        if matters || sent.to.lineage.is_some() {
            sent.to.join(Arc::clone(&service));
        }
        if matters && is_via_container && self.is_awaited {
            self.trust(sent.to.id);
        }
        if !matters || sent.from.is(sent.to.id) {
            return;
        }
        if sent.is_from_supervisor() {
            self.signalled.get_or_insert(at);
        }
        // Only systemd can tell whether it is stopping the service, and its settings can be reloaded.
        let may_have_changed = service.terms.as_ref().is_none_or(|terms| {
            let is_stopping = terms.stopping.is_some() && terms.stopped.is_none();
            service.supervisor == Supervisor::Systemd
                && (is_stopping || sent.to.main || sent.is_from_supervisor())
        });
        if may_have_changed {
            self.ask(at);
            self.is_overdue = true;
            sent.enquiry = self.problem().is_none();
        }
        if sent.enquiry {
            self.waiting.insert(sent.to.id, at);
        }
    }

    /// A supervisor may never answer, so room is made by forgetting those whose verdicts are out.
    fn trust(&mut self, process: ProcessId) {
        if self.on_trust.len() >= self.on_trust.capacity().max(FEW_ON_TRUST) {
            let lives = |id: &ProcessId| Path::new(&format!("/proc/{}", id.pid)).exists();
            self.on_trust.retain(|id| self.waiting.contains_key(id) || lives(id));
            self.on_trust.reserve(self.on_trust.len());
        }
        self.on_trust.insert(process);
    }

    /// Takes an answer, and returns it for each process that was waiting for it.
    pub fn learn(
        &mut self,
        Answer { after, service, is_wanting, .. }: Answer,
        targets: &Containers,
    ) -> Vec<Observation> {
        // A container's terms do not change, so it need not be asked again after its signal.
        let is_for_good =
            matches!(service, Ok(Some(_))) && self.service.supervisor.runs_containers();
        match service {
            Ok(Some(mut new)) => {
                // A service that has just stopped has no main process, and may be forgotten already.
                if let Some((new, old)) = new.terms.as_mut().zip(self.service.terms.as_ref()) {
                    new.main = new.main.or(old.main);
                    new.watchdog = new.watchdog.or(old.watchdog);
                    (new.hook, new.waited) = (new.hook.or(old.hook), old.waited);
                    if new.stopping.is_none() {
                        (new.stopping, new.stopped) = (old.stopping, old.stopped.or(Some(after)));
                    }
                }
                (self.service, self.is_answered, self.is_awaited) = (Arc::new(new), true, false);
                self.is_accounted_for = true;
            }
            // A container may be too new to be known, or be another runtime's.
            Ok(None) => {
                self.is_answered = true;
                self.is_accounted_for |= !self.cgroups.is_empty();
                let may_be_too_new = self.service.supervisor != Supervisor::Systemd
                    && self.signalled.is_none_or(|at| after < at);
                self.is_awaited &= is_wanting && may_be_too_new;
            }
            Err(error) => self.fail(&error),
        }
        let mut facts = Vec::new();
        // A container that was removed before anyone could ask about it may have been a target.
        let is_forgotten = self.cgroups.is_empty() && !self.is_accounted_for;
        if !self.is_target(targets) && !is_forgotten {
            facts.extend(self.on_trust.iter().copied().map(Observation::Withdrawn));
        }
        if !self.is_awaited {
            self.on_trust = HashSet::default();
        }
        for (process, _) in self.waiting.extract_if(|_, asked| is_for_good || *asked <= after) {
            facts.push(Observation::Supervised { process, service: Arc::clone(&self.service) });
        }
        facts
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::observe::{supervisors::Place, targets::ContainerTarget};

    #[test]
    fn every_open_stop_of_a_neighbour_is_withdrawn_and_no_closed_one_is_kept() {
        let place = Place {
            supervisor: Supervisor::Docker,
            id: "3f4e".into(),
            user: None,
            is_a_guess: false,
        };
        let mut tracked = Tracked::new(place.service(), watch::channel(Moment::default()).0);
        tracked.cgroups.push(2);
        let live = (0..3_000).map(|start| ProcessId { pid: std::process::id(), start });
        let gone = (0..30_000).map(|start| ProcessId { pid: u32::MAX, start });
        let awaited = ProcessId { pid: u32::MAX - 1, start: 0 };
        tracked.waiting.insert(awaited, Moment::default());
        live.clone().chain([awaited]).chain(gone).for_each(|id| tracked.trust(id));
        assert!(tracked.on_trust.len() < 15_000);

        let targets = Containers(vec![ContainerTarget::container("web").unwrap()]);
        let answer =
            Answer { place, after: Moment::default(), service: Ok(None), is_wanting: false };
        let facts = tracked.learn(answer, &targets);
        assert!(live.chain([awaited]).all(|id| facts.contains(&Observation::Withdrawn(id))));
    }

    #[test]
    fn a_sandbox_that_is_removed_before_the_last_answer_is_still_no_target() {
        let place = Place {
            supervisor: Supervisor::Kubernetes,
            id: "3f4e".into(),
            user: None,
            is_a_guess: false,
        };
        let targets = Containers(vec![ContainerTarget::container("web").unwrap()]);
        let unknown = |after| Answer {
            place: place.clone(),
            after: Moment(after),
            service: Ok(None),
            is_wanting: true,
        };
        for was_asked_about in [true, false] {
            let mut tracked = Tracked::new(place.service(), watch::channel(Moment::default()).0);
            tracked.cgroups.push(2);
            if was_asked_about {
                tracked.learn(unknown(1), &targets);
            }
            tracked.trust(ProcessId { pid: 7, start: 0 });
            tracked.signalled = Some(Moment(2));
            tracked.cgroups.clear();
            assert_eq!(tracked.learn(unknown(2), &targets).len(), usize::from(was_asked_about));
        }
    }
}
