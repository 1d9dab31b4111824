//! The vocabulary that every other module shares: what goes into the engine and what comes out.

mod audit;
mod cgroup;
mod clients;
mod comparison;
mod connections;
mod containers;
mod coverage;
mod episode;
mod event;
mod finding;
pub mod interpreter;
pub mod json;
mod look;
mod name;
mod process;
mod round;
mod sample;
mod service;
mod service_stops;
mod signal;
mod source;
mod stack;
mod subject;
pub mod time;
mod update;
mod verdict;
mod wait;
mod workload;

pub use audit::{Audit, Audited, Examined};
pub use cgroup::CgroupTarget;
pub use clients::{
    Attempts, ClientNews, Clients, Closed, ClosedListener, Misorder, Missed, PortEvent, Refused,
    Unobserved,
};
pub use comparison::{Change, Comparison, Difference, Frequency, Measure, Pace, Statistic, Trend};
pub use connections::{Connections, Direction, Flow, Party};
pub use containers::{ContainerTarget, Containers};
pub use coverage::{Coverage, Gap, Narrowing, Period, Thinned};
pub use episode::{Episode, Member, Occasion};
pub use event::{EndReason, Event, Observation, SAME_REQUEST, Sent};
pub use finding::{Fault, Finding, FindingKind, Fix, Follows, Reason, Severity};
pub use look::{Look, LookRequest, TimedLook};
pub use name::{Name, glob, is_named, is_printable};
pub use process::{Ancestor, Exit, Lineage, Process, ProcessId, Program, Runtime};
pub use round::{Load, Outcome, Round, RoundName};
pub use sample::{Child, Network, Pipes, Probe, Reading, Sample, ThreadState, Threads};
pub use service::{KillMode, Service, ServiceNames, Supervisor, Terms, is_systemd};
pub use service_stops::{DrainTimes, ServiceStops};
pub use signal::{Disposition, Signal, SignalSet};
pub use source::{Asked, Cause, Sender, Source};
pub use stack::{Duty, Frame, Origin, Stack};
pub use subject::Subject;
pub use time::Moment;
pub use update::{Alert, Peer, Ready, SignalLine, Summary, Update, WHOLE_HOST};
pub use verdict::{
    Ending, Grace, GraceSource, Lead, LeadCause, Role, Snapshot, Step, Verdict, is_default,
};
pub use wait::{Resource, Wait};
