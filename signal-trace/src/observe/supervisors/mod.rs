//! What systemd, Docker, Podman and the kubelet say of the services on this host.
//!
//! A service is looked up when its cgroup appears, because its record goes when it does. Lookups
//! run apart from the events: a signal is told what is known, and a later answer follows it as an
//! event of its own. Nothing here changes anything in a supervisor.

mod client;
mod contact;
mod cri;
mod dbus;
mod engine_api;
mod exec;
mod place;
mod pods;
mod sockets;
mod systemd;
mod tracked;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};
use signal_trace_ebpf::config::CgroupSettings;
use tokio::{
    sync::{
        mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
        watch,
    },
    time::timeout,
};

use self::{
    client::{Answer, Client},
    contact::Unreached,
    place::Place,
    pods::Turns,
    tracked::Tracked,
};
pub use self::{engine_api::terms_in, place::is_a_container_id};
use crate::{
    model::{Event, Lineage, Moment, Name, Observation, Process, Sent, Service, Supervisor},
    observe::{
        host::Hierarchies,
        kernel::{Batch, CgroupChange, CgroupMap, Receiver},
        targets::Containers,
    },
};

/// How long the start waits for the next answer.
const PATIENCE: Duration = Duration::from_secs(3);
/// The least time between two walks of the hierarchies.
const WALK_EVERY: Duration = Duration::from_secs(1);

struct Cgroup {
    path: String,
    place: Option<Place>,
}

pub struct Supervision {
    pub hierarchies: Hierarchies,
    targets: Containers,
    cgroups: HashMap<u64, Cgroup>,
    services: HashMap<Place, Tracked>,
    turns: Turns,
    /// The kernel's map, which is `None` until the programs are loaded.
    cgroup_map: Option<CgroupMap>,
    client: Arc<Client>,
    channel: (UnboundedSender<Answer>, UnboundedReceiver<Answer>),
    facts: Vec<Observation>,
    unreached: Unreached,
    /// Whether `unreached` may be out of date.
    has_news: bool,
    /// When the hierarchies may next be walked, and whether a lost record calls for that.
    walk: (Moment, bool),
}

impl Supervision {
    /// Begins to look up the services that run now. That goes on while the programs load.
    pub fn begin(targets: Containers) -> Self {
        let mut supervision = Self {
            hierarchies: Hierarchies::find(),
            targets,
            cgroups: HashMap::default(),
            services: HashMap::default(),
            turns: Turns::default(),
            cgroup_map: None,
            client: Arc::default(),
            channel: unbounded_channel(),
            facts: Vec::new(),
            unreached: Unreached::default(),
            has_news: false,
            walk: Default::default(),
        };
        supervision.reconcile(Moment::default());
        supervision
    }

    /// From now on, tells the kernel of each service. Its programs report every later cgroup.
    pub fn inform(&mut self, cgroup_map: CgroupMap) {
        // A walk can pass over a cgroup that is made meanwhile, and find a newer one.
        let older_than_the_walk: Vec<_> = self.cgroups.keys().copied().collect();
        self.cgroup_map = Some(cgroup_map);
        self.reconcile(Moment::default());
        for place in self.services.keys().cloned().collect::<Vec<_>>() {
            self.publish(&place);
        }
        self.acknowledge(older_than_the_walk.into_iter());
    }

    /// Waits for the first answers, and returns the supervisors that gave none, with the reasons.
    pub async fn settle(&mut self) -> BTreeMap<Supervisor, Name> {
        while self.services.values().any(Tracked::is_pending) {
            if timeout(PATIENCE, self.hear()).await.is_err() {
                let silent = self.services.values_mut().filter(|tracked| tracked.is_pending());
                silent.for_each(|tracked| tracked.fail(&client::silence(PATIENCE)));
            }
        }
        self.services.values_mut().for_each(|tracked| tracked.is_overdue = true);
        self.facts.extend(self.unreached.review(self.services.values()));
        self.unreached.0.clone()
    }

    pub fn services(&self) -> impl Iterator<Item = &Arc<Service>> {
        self.services.values().map(|tracked| &tracked.service)
    }

    /// The container targets that match nothing yet, in words.
    pub fn unmatched(&self) -> Vec<Name> {
        let names: Vec<_> = self.services().map(|service| &service.names).collect();
        self.targets.unmatched(&names)
    }

    /// Waits for an answer and takes it. Safe to cancel.
    pub async fn hear(&mut self) {
        if let Some(answer) = self.channel.1.recv().await {
            self.learn(answer);
        }
    }

    /// Gives a batch's signals their services.
    pub fn annotate(&mut self, batch: &mut Batch, now: Moment) {
        while let Ok(answer) = self.channel.1.try_recv() {
            self.learn(answer);
        }
        for change in &batch.cgroups {
            // A cgroup whose parent is unknown is outside the tool's own container.
            if let CgroupChange::Made { id, parent, name } = change
                && let Some(parent) = self.cgroups.get(parent)
            {
                self.add(*id, format!("{}/{name}", parent.path), now);
            }
        }
        self.acknowledge(batch.cgroups.iter().map(CgroupChange::id));
        for visitor in &batch.visitors {
            let place = place_of(&self.cgroups, visitor.cgroups);
            if let Some(tracked) = place.and_then(|place| self.services.get_mut(place)) {
                tracked.note(*visitor);
            }
        }
        self.admit_all(batch);
        for change in &batch.cgroups {
            if let CgroupChange::Removed(id) = change {
                self.remove(*id, now);
            }
        }
        self.walk.1 |= batch.lost_critical > 0;
        if self.walk.1 && self.walk.0 <= now {
            self.walk = (now + WALK_EVERY, false);
            self.reconcile(now);
        }
    }

    /// Drops the signals to processes that have proved to be no target, and what followed from them.
    fn admit_all(&mut self, batch: &mut Batch) {
        let (mut receivers, mut refused) = (batch.receivers.iter(), HashSet::default());
        batch.events.retain_mut(|Event { at, what }| match what {
            Observation::Sent(sent) => {
                let is_admitted = receivers.next().is_none_or(|it| self.admit(*at, sent, it));
                if is_admitted {
                    refused.remove(&sent.to.id);
                } else {
                    refused.insert(sent.to.id);
                }
                is_admitted
            }
            other => other.process().is_none_or(|id| !refused.contains(&id)),
        });
    }

    /// Gives a signal its service. Returns false if its cgroup has since proved to be no target.
    fn admit(&mut self, at: Moment, sent: &mut Sent, receiver: &Receiver) -> bool {
        self.complete_lineage(&mut sent.to, receiver.cgroups);
        let place = place_of(&self.cgroups, receiver.cgroups);
        let Some(tracked) = place.and_then(|place| self.services.get_mut(place)) else {
            return !receiver.is_via_container;
        };
        if receiver.is_via_container && !tracked.is_target(&self.targets) {
            return false;
        }
        tracked.annotate(at, sent, receiver.is_via_container);
        tracked.note_lead(at, sent, &mut self.turns);
        self.has_news |= !tracked.is_answered;
        true
    }

    /// Supplies the paths that the kernel had no room for.
    fn complete_lineage(&self, process: &mut Process, cgroups: [u64; 2]) {
        let is_wanting = |it: &&mut Arc<Lineage>| it.more_cgroups && self.hierarchies.are_whole;
        let Some(lineage) = process.lineage.as_mut().filter(is_wanting) else {
            return;
        };
        let known: Vec<_> = cgroups.iter().filter_map(|id| self.cgroups.get(id)).collect();
        if !known.is_empty() {
            let paths = known.iter().map(|it| it.path.as_str()).filter(|path| !path.is_empty());
            let lineage = Arc::make_mut(lineage);
            (lineage.cgroups, lineage.more_cgroups) = (paths.map(Name::from).collect(), false);
        }
    }

    /// The answers to enquiries, and any change in which supervisors answer.
    pub fn take_facts(&mut self) -> Vec<Observation> {
        if std::mem::take(&mut self.has_news) {
            self.facts.extend(self.unreached.review(self.services.values()));
        }
        std::mem::take(&mut self.facts)
    }

    /// Makes the table agree with the cgroup file systems.
    fn reconcile(&mut self, now: Moment) {
        let found = self.hierarchies.walk();
        let gone: Vec<_> =
            self.cgroups.keys().filter(|id| !found.contains_key(id)).copied().collect();
        for id in gone {
            self.remove(id, now);
        }
        for (id, path) in found {
            self.add(id, path, now);
        }
    }

    fn add(&mut self, id: u64, path: String, now: Moment) {
        if self.cgroups.contains_key(&id) {
            return;
        }
        let place = Place::of(&path);
        if let Some(place) = &place {
            let tracked = self.services.entry(place.clone());
            // A service that restarts gets a new cgroup, and has a new main process.
            let tracked = tracked.and_modify(|tracked| {
                let is_its_own =
                    path.rsplit('/').next().is_some_and(|leaf| leaf.contains(&place.id));
                if is_its_own && !tracked.is_pending() {
                    tracked.ask(now);
                }
            });
            let tracked = tracked.or_insert_with(|| {
                let (ask, asked) = watch::channel(now);
                let answers = self.channel.0.clone();
                tokio::spawn(Arc::clone(&self.client).follow(place.clone(), asked, answers));
                Tracked::new(place.service(), ask)
            });
            tracked.cgroups.push(id);
            if let Some(cgroup_map) = &mut self.cgroup_map {
                cgroup_map.set(id, tracked.settings(&self.targets));
            }
        }
        self.cgroups.insert(id, Cgroup { path, place });
    }

    fn remove(&mut self, id: u64, now: Moment) {
        self.turns.end(id, now);
        let Some(place) = self.cgroups.remove(&id).and_then(|cgroup| cgroup.place) else {
            return;
        };
        if let Some(cgroup_map) = &mut self.cgroup_map {
            cgroup_map.set(id, CgroupSettings::default());
        }
        if let Some(tracked) = self.services.get_mut(&place) {
            tracked.cgroups.retain(|other| *other != id);
            if tracked.is_gone() {
                self.services.remove(&place);
            }
        }
    }

    fn learn(&mut self, answer: Answer) {
        let place = answer.place.clone();
        let Some(tracked) = self.services.get_mut(&place) else {
            return;
        };
        let is_back = answer.service.is_ok() && tracked.problem().is_some();
        self.has_news |= !tracked.is_answered;
        self.facts.extend(tracked.learn(answer, &self.targets));
        if tracked.is_gone() {
            self.services.remove(&place);
        }
        self.publish(&place);
        if is_back {
            let failed = self.services.values().filter(|tracked| tracked.problem().is_some());
            failed
                .filter(|tracked| tracked.service.supervisor == place.supervisor)
                .for_each(|tracked| tracked.ask(Moment::default()));
        }
    }

    fn acknowledge(&mut self, cgroups: impl Iterator<Item = u64>) {
        if let Some(cgroup_map) = &mut self.cgroup_map {
            cgroup_map.acknowledge(cgroups);
        }
    }

    /// Tells the kernel what is now known of a service.
    fn publish(&mut self, place: &Place) {
        let Some((cgroup_map, tracked)) = self.cgroup_map.as_mut().zip(self.services.get(place))
        else {
            return;
        };
        let settings = tracked.settings(&self.targets);
        for id in &tracked.cgroups {
            cgroup_map.set(*id, settings);
        }
    }
}

/// The service of a process in these cgroups, one in each hierarchy. A container comes before a unit.
fn place_of(known: &HashMap<u64, Cgroup>, cgroups: [u64; 2]) -> Option<&Place> {
    let places = cgroups.into_iter().filter_map(|id| known.get(&id)?.place.as_ref());
    places.min_by_key(|place| place.supervisor == Supervisor::Systemd)
}
