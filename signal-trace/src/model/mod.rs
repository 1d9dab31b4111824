//! The vocabulary that every other module shares: what goes into the engine and what comes out.

mod event;
mod name;
mod process;
mod sample;
mod signal;
pub mod time;
mod update;
mod verdict;

pub use event::{EndReason, Event, Fact, Sent};
pub use name::{Name, is_printable};
pub use process::{
    Ancestor, Asked, Cause, Exit, Lineage, Process, ProcessId, Program, Runtime, Sender, Source,
};
pub use sample::{Child, Network, Probe, Reading, Sample, ThreadState, Threads};
pub use signal::{Disposition, Signal, SignalSet};
pub use time::Moment;
pub use update::{Alert, Peer, Ready, SignalLine, Summary, Update};
pub use verdict::{
    Ending, Finding, FindingKind, Grace, GraceSource, Role, Severity, Snapshot, Step, Subject,
    Verdict, is_default,
};
