//! Everything that the engine has seen of one stop. It holds facts; a [`Case`](super::case::Case) judges them.

use std::collections::BTreeMap;

use super::timeline::Timeline;
use crate::model::{
    Exit, FindingKind, Moment, Name, Network, Process, ProcessId, Program, Sample, Severity,
    SignalSet, Snapshot,
};

/// The children that a stop remembers, of each kind.
pub(super) const CHILDREN: usize = 64;

/// What began a stop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Basis {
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
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Life {
    Alive,
    Exited(Moment, Exit),
    /// It is gone, and its exit was lost.
    Vanished,
}

/// A child that was still running when the process exited.
pub(super) struct Orphan {
    pub id: ProcessId,
    pub name: Name,
    pub gone: Option<Moment>,
    /// What it does with the network and which signals it ignores, once it has been read.
    pub seen: Option<(Network, SignalSet)>,
}

pub(super) struct Stop {
    /// Given when it is certain to be reported.
    pub number: Option<u64>,
    pub process: Process,
    pub basis: Basis,
    pub timeline: Timeline,
    pub life: Life,
    /// The last moment at which something showed it alive.
    pub seen_alive: Moment,
    /// The end of the last loss that may have touched it.
    pub loss: Option<Moment>,
    pub program: Option<Program>,
    pub snapshot: Option<Snapshot>,
    pub orphans: Vec<Orphan>,
    /// By pid, the most that its children were seen to do with the network.
    pub networks: BTreeMap<u32, Network>,
    /// The children that it has signalled, with whatever signal.
    pub signalled: Vec<ProcessId>,
    /// The early warnings given so far.
    pub alerted: Vec<(FindingKind, Severity)>,
    /// When a reading was last asked for.
    pub probed: Option<Moment>,
    /// When its supervisor was asked about it, until the answer comes.
    pub enquiry: Option<Moment>,
    /// Its verdict is out. It stays a while, as evidence about its family.
    pub reported: bool,
}

impl Stop {
    pub fn new(process: Process, basis: Basis, timeline: Timeline) -> Self {
        Self {
            number: None,
            process,
            basis,
            seen_alive: timeline.first().at,
            timeline,
            life: Life::Alive,
            loss: None,
            program: None,
            snapshot: None,
            orphans: Vec::new(),
            networks: BTreeMap::new(),
            signalled: Vec::new(),
            alerted: Vec::new(),
            probed: None,
            enquiry: None,
            reported: false,
        }
    }

    pub fn id(&self) -> ProcessId {
        self.process.id
    }

    pub fn began(&self) -> Moment {
        self.timeline.first().at
    }

    /// Whether it is a stop whatever happens next.
    pub fn is_certain(&self) -> bool {
        matches!(self.basis, Basis::Firm | Basis::Kill)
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

    pub fn take_sample(&mut self, at: Moment, time: jiff::Timestamp, sample: &Sample) {
        self.seen_alive = self.seen_alive.max(at);
        let Some(program) = &sample.program else {
            return;
        };
        // A sample knows more than the kernel's record, but the drain may have gone on to another program.
        if self.program.as_ref().is_none_or(|known| known.name == program.name) {
            let script = self
                .program
                .take()
                .and_then(|known| known.script)
                .or_else(|| program.script.clone());
            self.program = Some(Program { script, ..program.clone() });
        }
        for child in sample.children.iter().filter(|child| child.network != Network::None) {
            if self.networks.len() < CHILDREN {
                let most = self.networks.entry(child.pid).or_default();
                *most = child.network.max(*most);
            }
        }
        self.snapshot = Some(Snapshot { time, at, sample: sample.clone() });
    }
}

/// Adds to a small set, up to [`CHILDREN`].
pub(super) fn remember<T: PartialEq>(set: &mut Vec<T>, item: T) {
    if set.len() < CHILDREN && !set.contains(&item) {
        set.push(item);
    }
}
