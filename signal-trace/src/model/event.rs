//! The engine's input. Whatever a verdict depends on arrives as one of these.

use std::{sync::Arc, time::Duration};

use super::{
    ClientNews, Disposition, Exit, Look, Moment, Name, Network, Process, ProcessId, Program,
    Reading, Ready, Service, Signal, SignalSet, Source, Supervisor,
};

/// Requests this close are the same request.
pub const SAME_REQUEST: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub at: Moment,
    pub what: Observation,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Observation {
    /// Every probe is attached. Also sets the wall clock.
    Start(Ready),
    /// The wall clock was stepped, and now reads this.
    Clock(jiff::Timestamp),
    /// The host was suspended, which accounts for so much of the step that comes next.
    Slept {
        micros: u64,
    },
    Sent(Sent),
    /// A pending signal reached its action. `sigwait` and `signalfd` cause no such event.
    Delivered {
        process: ProcessId,
        signal: Signal,
        disposition: Disposition,
        /// Running the handler restored the default action.
        one_shot: bool,
    },
    /// What a process runs, read as a request reached it.
    Runs {
        process: ProcessId,
        program: Box<Program>,
    },
    /// The last thread of a process exited.
    Exited {
        process: ProcessId,
        exit: Exit,
        /// The signals that it never took.
        pending: SignalSet,
    },
    /// A process that was sent a request is exiting, and this child in its session is not.
    Orphaned {
        parent: ProcessId,
        child: ProcessId,
        name: Name,
    },
    /// Comes after every event that happened before the reading was complete.
    Sampled {
        process: ProcessId,
        began: Moment,
        reading: Reading,
    },
    /// It may come long after it `began`: a capture gets it only once the stop has gone wrong.
    Looked {
        process: ProcessId,
        began: Moment,
        look: Arc<Look>,
    },
    /// What has become of the clients of a process that was asked or killed. It can follow the exit.
    Clients {
        process: ProcessId,
        news: Box<ClientNews>,
    },
    /// The answer to a signal's `enquiry`: all that is now known of the receiver's service.
    Supervised {
        process: ProcessId,
        service: Arc<Service>,
    },
    /// A process was watched while its container had no name, and has proved to be no target.
    Withdrawn(ProcessId),
    /// A supervisor has services here and does not answer, or, with no problem, answers again.
    Contact {
        supervisor: Supervisor,
        problem: Option<Name>,
    },
    /// Comes before the events that were recorded around the loss.
    Lost {
        events: u64,
        /// How many of them a verdict may depend on.
        critical: u64,
        /// They were lost no later than this.
        until: Moment,
    },
    /// Since the last such event, this many healthy stops were left out of a capture to make room.
    Thinned {
        stops: u64,
    },
    /// Everything before this moment has been seen.
    Tick,
    /// Observation ends.
    End(EndReason),
}

impl Observation {
    /// The process that it is about.
    #[must_use]
    pub fn process(&self) -> Option<ProcessId> {
        match self {
            Self::Sent(sent) => Some(sent.to.id),
            Self::Delivered { process, .. }
            | Self::Runs { process, .. }
            | Self::Exited { process, .. }
            | Self::Orphaned { parent: process, .. }
            | Self::Sampled { process, .. }
            | Self::Looked { process, .. }
            | Self::Clients { process, .. }
            | Self::Supervised { process, .. }
            | Self::Withdrawn(process) => Some(*process),
            Self::Start(_)
            | Self::Clock(_)
            | Self::Contact { .. }
            | Self::Lost { .. }
            | Self::Slept { .. }
            | Self::Thinned { .. }
            | Self::Tick
            | Self::End(_) => None,
        }
    }
}

/// Why observation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EndReason {
    /// A signal, or a key.
    Asked,
    Duration,
    /// The command ended.
    Command,
    /// The TUI saved its history.
    Saved,
    /// A capture stops with no end of its own.
    Cut,
}

/// A signal, as it was sent.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Sent {
    pub signal: Signal,
    pub from: Source,
    pub to: Process,
    /// `Pending` if it was queued.
    pub disposition: Disposition,
    /// It was addressed to one thread, which has a queue of its own.
    pub to_thread: bool,
    /// A SIGHUP that means a closed terminal, first-hand or relayed.
    pub hangup: bool,
    /// The sockets of the receiver of a SIGKILL or a SIGHUP.
    pub network: Network,
    /// It had more descriptors than were searched, so `network` may say too little.
    pub more_descriptors: bool,
    /// A fatal signal whose receiver had no handler for SIGINT either.
    pub bare: bool,
    /// The receiver's supervisor is being asked about it.
    pub enquiry: bool,
}

impl Sent {
    /// Whether the receiver's supervisor sent it.
    #[must_use]
    pub fn is_from_supervisor(&self) -> bool {
        self.to.is_supervised_by(&self.from)
    }
}
