//! What `audit` reads of a running service, and what it concludes.

use std::collections::BTreeMap;

use super::{Finding, Name, Process, Sample, SignalSet, Subject, Supervisor};

/// How a process that nobody has signalled stands toward signals.
pub struct Examined {
    pub process: Process,
    pub sample: Sample,
    /// What it may be waiting for, with `signalfd` or `sigwait`. `None` without the right to look.
    pub awaited: Option<SignalSet>,
}

pub struct Audit {
    /// The worst first.
    pub services: Vec<Audited>,
    pub unreached: BTreeMap<Supervisor, Name>,
    /// The targets that match nothing, in words.
    pub unmatched: Vec<Name>,
}

pub struct Audited {
    pub process: Subject,
    pub findings: Vec<Finding>,
    /// What could not be told about it.
    pub doubt: Option<String>,
    /// False if procfs kept from the tool what the rules need.
    pub is_readable: bool,
}
