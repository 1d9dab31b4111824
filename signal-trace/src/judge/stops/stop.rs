//! Everything that the engine has seen of one stop. It concludes nothing.

use std::collections::BTreeMap;

use super::{ClientLog, Server, Timeline, looks::Looks};
use crate::judge::Membership;
use crate::model::{
    Disposition, Exit, FindingKind, Moment, Name, Network, Peer, Pipes, Process, ProcessId,
    Program, SAME_REQUEST, Sample, Sent, Severity, Signal, SignalSet, Snapshot, ThreadState,
    Threads,
};

/// The children that a stop remembers, of each kind.
const CHILDREN: usize = 4096;

/// What began a stop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    /// A request that can only mean "stop".
    Firm,
    /// A signal that means "stop" only if the process then exits.
    Tentative,
    /// A SIGHUP, which is a stop only if it proves fatal.
    Reload,
    /// A SIGKILL with no request before it.
    Kill,
    /// A unit's watchdog signal, from systemd. It too is a stop only if it proves fatal.
    Watchdog,
    /// A command that systemd began in its unit. It is a stop if systemd says that the unit is stopping.
    Command,
    /// Its unit's stop command, with no request from outside so far. One that comes begins a stop afresh.
    StopCommand,
}

impl Basis {
    /// Whether someone meant the process to drain and exit.
    pub fn is_meant(self) -> bool {
        matches!(self, Self::Firm | Self::StopCommand)
    }

    pub fn is_a_command(self) -> bool {
        matches!(self, Self::Command | Self::StopCommand)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Life {
    Alive,
    Exited(Moment, Exit),
    /// It is gone, and its exit was lost.
    Vanished,
}

/// A child that was still running when the process exited.
pub struct Orphan {
    pub id: ProcessId,
    pub name: Name,
    pub gone: Option<Moment>,
    /// The signals that it ignored in every sample, once there is one.
    pub ignores: Option<SignalSet>,
    pub pipes: Pipes,
    /// A sample could read its descriptors, which takes privileges for another user's.
    pub is_searched: bool,
}

/// A signal that the process sent to one of its children.
#[derive(Clone, Copy)]
pub struct SignalToChild {
    pub at: Moment,
    pub signal: Signal,
    /// It was left for the child's own code to act on.
    pub is_queued: bool,
}

/// A thread that was doing something other than exiting.
pub struct Lingering {
    pub at: Moment,
    pub threads: Threads,
}

#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Stop {
    /// Given when it is certain to be reported.
    pub number: Option<u64>,
    pub process: Process,
    /// Its service in the config file, as of its last review.
    pub membership: Membership,
    /// One of its signals may yet prove to be the stop signal of such a service.
    pub is_on_trust: bool,
    pub basis: Basis,
    pub timeline: Timeline,
    pub life: Life,
    /// The signals that were still queued at its exit.
    pub untaken: SignalSet,
    /// The last moment at which something showed it alive.
    pub seen_alive: Moment,
    /// The end of the last loss that may have touched it.
    pub loss: Option<Moment>,
    /// Something that bears on its verdict met a bound, and was left out.
    pub is_incomplete: bool,
    /// It took a SIGHUP before this stop, and ran on.
    pub has_reloaded: bool,
    pub program: Option<Program>,
    /// The last deep sample.
    pub snapshot: Option<Snapshot>,
    pub looks: Looks,
    pub clients: Option<Box<ClientLog>>,
    /// Its sockets, threads, children or handlers changed between two samples.
    pub has_changed: bool,
    /// From the last sample that had one.
    pub lingering: Option<Lingering>,
    /// As in a [`Sample`].
    pub suspended_us: u64,
    pub orphans: Vec<Orphan>,
    /// By pid, the most that its children were seen to do with the network.
    pub networks: BTreeMap<u32, Network>,
    /// For each child that it has signalled, the first signal of the last burst.
    pub signalled: BTreeMap<ProcessId, SignalToChild>,
    /// The early warnings given so far.
    pub alerted: Vec<(&'static FindingKind, Severity)>,
    /// When a reading was last asked for.
    pub probed: Option<Moment>,
    /// When its supervisor was asked about it, until the answer comes.
    pub enquiry: Option<Moment>,
    /// Every signal since one that may be its stop signal, until its supervisor says.
    pub before_terms: Option<Timeline>,
    /// It is far past its deadline, and nobody waits for it any more.
    pub is_long_overdue: bool,
    /// When its verdict came out. It stays a while longer, as evidence about its family.
    pub reported_at: Option<Moment>,
}

impl Stop {
    pub fn new(process: Process, basis: Basis, timeline: Timeline) -> Self {
        Self {
            number: None,
            process,
            membership: Membership::default(),
            is_on_trust: false,
            basis,
            seen_alive: timeline.first().at,
            timeline,
            life: Life::Alive,
            untaken: SignalSet::default(),
            loss: None,
            is_incomplete: false,
            has_reloaded: false,
            program: None,
            snapshot: None,
            looks: Looks::default(),
            clients: None,
            has_changed: false,
            lingering: None,
            suspended_us: 0,
            orphans: Vec::new(),
            networks: BTreeMap::new(),
            signalled: BTreeMap::new(),
            alerted: Vec::new(),
            probed: None,
            enquiry: None,
            before_terms: None,
            is_long_overdue: false,
            reported_at: None,
        }
    }

    pub fn id(&self) -> ProcessId {
        self.process.id
    }

    pub fn title(&self) -> &Name {
        self.process.title(self.program.as_ref())
    }

    pub fn peer(&self) -> Peer {
        let Process { id, name, ns_pid, .. } = &self.process;
        Peer { id: *id, name: name.clone(), ns_pid: *ns_pid, host: None }
    }

    /// What others' stops need to know of it, if it was asked to stop and has closed a listener.
    pub fn as_server(&self) -> Option<Server> {
        let log = self
            .clients
            .as_ref()
            .filter(|_| !matches!(self.basis, Basis::Reload | Basis::Command))?;
        Some(Server {
            closed: log.listeners.first().filter(|_| self.basis != Basis::Kill)?.at,
            reopened: log.reopened,
            process: self.peer(),
            parent: self.process.parent,
            title: self.title().clone(),
            within: self.process.service.as_ref().map(|it| it.names.clone()).unwrap_or_default(),
        })
    }

    pub fn runtime(&self) -> Option<crate::model::Runtime> {
        self.process.runtime(self.program.as_ref())
    }

    /// Whether it may have a script, and so a title, that was not recorded.
    pub fn is_script_unknown(&self) -> bool {
        self.program.as_ref().is_some_and(|program| program.script_unknown)
    }

    pub fn sample(&self) -> Option<&Sample> {
        self.snapshot.as_ref().map(|snapshot| &snapshot.sample)
    }

    /// When a process with this `start` was forked.
    pub fn moment_of(&self, start: u64) -> Option<Moment> {
        Moment::of_start(start, self.suspended_us)
    }

    pub fn began(&self) -> Moment {
        self.timeline.first().at
    }

    /// Whether it is a stop whatever happens next.
    pub fn is_certain(&self) -> bool {
        self.basis.is_meant() || self.basis == Basis::Kill
    }

    pub fn awaits_terms(&self) -> bool {
        self.before_terms.is_some()
    }

    /// Whether it is a stop whose verdict is to be expected soon.
    pub fn is_under_way(&self) -> bool {
        self.is_certain() && !self.is_reported() && !self.is_long_overdue
    }

    pub fn is_reported(&self) -> bool {
        self.reported_at.is_some()
    }

    pub fn exit(&self) -> Option<(Moment, Exit)> {
        match self.life {
            Life::Exited(at, exit) => Some((at, exit)),
            Life::Alive | Life::Vanished => None,
        }
    }

    /// The last moment, up to `now`, at which it is known to have been alive. After a loss, the
    /// lack of an exit proves nothing until it is seen again.
    pub fn alive_until(&self, now: Moment) -> Moment {
        match self.life {
            Life::Exited(at, _) => at,
            Life::Alive if self.loss.is_none_or(|loss| loss <= self.seen_alive) => now,
            Life::Alive | Life::Vanished => self.seen_alive,
        }
    }

    /// The same, but no later than a SIGKILL: from then on nothing is the program's doing.
    pub fn running_until(&self, now: Moment) -> Moment {
        let alive = self.alive_until(now);
        self.timeline.kill().map_or(alive, |kill| kill.at.min(alive))
    }

    /// Notes a signal that it sent to a child.
    pub fn note_signal(&mut self, at: Moment, sent: &Sent) {
        let earlier = self.signalled.get(&sent.to.id);
        if earlier.is_none() && self.signalled.len() >= CHILDREN {
            self.is_incomplete = true;
        } else if earlier.is_none_or(|it| at - it.at > SAME_REQUEST) {
            let is_queued = sent.disposition == Disposition::Pending
                && !SignalSet::JOB_CONTROL.contains(sent.signal);
            self.signalled.insert(sent.to.id, SignalToChild { at, signal: sent.signal, is_queued });
        }
    }

    /// Returns whether there was room for it.
    pub fn leave(&mut self, id: ProcessId, name: Name) -> bool {
        let has_room = self.orphans.len() < CHILDREN;
        self.is_incomplete |= !has_room;
        if has_room {
            self.orphans.push(Orphan {
                id,
                name,
                gone: None,
                ignores: None,
                pipes: Pipes::default(),
                is_searched: false,
            });
        }
        has_room
    }

    /// procfs knows more than the kernel's record, but the drain may have gone on to another program.
    pub fn see_program(&mut self, seen: &Program) {
        match &mut self.program {
            None => self.program = Some(seen.clone()),
            Some(known) if known.name == seen.name => {
                known.script = known.script.take().or_else(|| seen.script.clone());
                known.folder = known.folder.take().or_else(|| seen.folder.clone());
                known.script_unknown &= seen.script_unknown;
                known.line = seen.line.clone().or(known.line.take());
                known.runtime = known.runtime.or(seen.runtime);
                known.packaged |= seen.packaged;
            }
            Some(_) => {}
        }
    }

    pub fn take_sample(&mut self, at: Moment, time: jiff::Timestamp, sample: &Sample) {
        self.seen_alive = self.seen_alive.max(at);
        self.suspended_us = sample.suspended_us;
        let Some(program) = &sample.program else {
            return;
        };
        self.see_program(program);
        self.is_incomplete |= sample.partial;
        for child in &sample.children {
            self.see_network(child.pid, child.network);
        }
        if let Some(threads) = sample.threads.iter().find(|it| it.state != ThreadState::Exiting) {
            self.lingering = Some(Lingering { at, threads: threads.clone() });
        }
        self.has_changed |= self.sample().is_some_and(|last| differ(last, sample));
        self.snapshot =
            Some(Snapshot { time, at, sample: sample.clone(), look: None, look_at_repeat: None });
    }

    pub fn take_orphans_sample(&mut self, id: ProcessId, sample: &Sample) {
        let orphan = self.orphans.iter_mut().find(|orphan| orphan.id == id);
        let Some(orphan) = orphan.filter(|_| sample.program.is_some()) else {
            return;
        };
        self.suspended_us = sample.suspended_us;
        if orphan.ignores.is_none() {
            orphan.pipes = sample.pipes;
        }
        orphan.is_searched |= sample.connections.is_some();
        orphan.ignores =
            Some(SignalSet(orphan.ignores.unwrap_or(SignalSet::ALL).0 & sample.ignored.0));
        self.is_incomplete |= sample.partial;
        self.see_network(id.pid, sample.network);
    }

    fn see_network(&mut self, child: u32, network: Network) {
        if network == Network::None {
            return;
        }
        if self.networks.len() >= CHILDREN && !self.networks.contains_key(&child) {
            self.is_incomplete = true;
            return;
        }
        let most = self.networks.entry(child).or_default();
        *most = network.max(*most);
    }
}

/// Whether two samples differ in what a drain changes.
fn differ(one: &Sample, other: &Sample) -> bool {
    let threads =
        |sample: &Sample| sample.threads.iter().map(|it| u64::from(it.count)).sum::<u64>();
    (&one.listening, one.connections, one.caught)
        != (&other.listening, other.connections, other.caught)
        || threads(one) != threads(other)
        || one.children.iter().map(|it| it.pid).ne(other.children.iter().map(|it| it.pid))
}
