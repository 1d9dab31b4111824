//! Every line of a capture but its header.
//!
//! One flat struct serves all types of line. It parses in one pass whatever the order of its keys,
//! where a tagged enum would buffer each line first.

mod read;
mod write;

use std::sync::Arc;

use compact_str::CompactString;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{
    Asked, Child, ClientNews, Disposition, EndReason, Lineage, Look, Moment, Name, Network, Pipes,
    ProcessId, Program, Sample, Service, Signal, SignalSet, Supervisor, Threads, is_default,
};

/// Declares a struct whose fields, but for those before the `;`, are left out at their defaults.
macro_rules! sparse {
    ($(#[$outer:meta])* $visibility:vis struct $name:ident { $($(#[$meta:meta])* $always:ident: $always_type:ty),*; $($field:ident: $type:ty,)* }) => {
        #[derive(Default, PartialEq, Serialize, Deserialize)]
        $(#[$outer])*
        $visibility struct $name {
            $($(#[$meta])* $always: $always_type,)*
            $(#[serde(default, skip_serializing_if = "is_default")] $field: $type,)*
        }
    };
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Signal,
    Command,
    Delivery,
    Program,
    Exit,
    Orphan,
    Sample,
    Look,
    Clients,
    Gone,
    Service,
    Withdrawn,
    Contact,
    Lost,
    Thinned,
    Clock,
    Slept,
    #[default]
    Tick,
    End,
    /// From a later release that did not need a new version.
    #[serde(other)]
    Unknown,
}

sparse! {
    pub(super) struct Line {
        #[serde(rename = "type")] kind: Kind, at: Moment;
        signal: Option<Signal>,
        from: Option<Box<From>>,
        cause: Option<CompactString>,
        limit_bytes: Option<u64>,
        to: Option<Box<To>>,
        process: Option<ProcessId>,
        disposition: Option<Disposition>,
        queued_us: Option<u64>,
        one_shot: bool,
        to_thread: bool,
        hangup: bool,
        network: Network,
        more_descriptors: bool,
        bare: bool,
        enquiry: bool,
        code: Option<u8>,
        core: bool,
        pending: SignalSet,
        program: Option<Box<Program>>,
        child: Option<ProcessId>,
        name: Option<Name>,
        began: Option<Moment>,
        sample: Option<Box<Found>>,
        look: Option<Arc<Look>>,
        clients: Option<Box<ClientNews>>,
        service: Option<Arc<Service>>,
        supervisor: Option<Supervisor>,
        problem: Option<Name>,
        events: Option<u64>,
        critical: u64,
        stops: u64,
        until: Option<Moment>,
        time: Option<Timestamp>,
        slept_us: u64,
        reason: Option<EndReason>,
    }
}

sparse! {
    struct From {
        pid: u32, start: u64, name: Name;
        uid: u32,
        parent: u32,
        run_by: Option<Name>,
        behind: [u32; 4],
        asked: Option<Asked>,
    }
}

sparse! {
    struct To {
        pid: u32, start: u64, name: Name;
        uid: u32,
        ns_pid: Option<u32>,
        parent: ProcessId,
        session: u32,
        main: bool,
        forked: bool,
        lineage: Option<Arc<Lineage>>,
        service: Option<Arc<Service>>,
    }
}

/// A sample with every field, where the JSON output shows only some.
#[derive(PartialEq, Serialize, Deserialize)]
struct Found(#[serde(with = "SampleFields")] Sample);

sparse! {
    #[serde(remote = "Sample")]
    struct SampleFields {
        pending: SignalSet;
        blocked: SignalSet,
        ignored: SignalSet,
        caught: SignalSet,
        program: Option<Program>,
        threads: Vec<Threads>,
        listening: Vec<Name>,
        connections: Option<u32>,
        network: Network,
        children: Vec<Child>,
        partial: bool,
        pipes: Pipes,
        suspended_us: u64,
    }
}

impl To {
    fn id(&self) -> ProcessId {
        ProcessId { pid: self.pid, start: self.start }
    }
}
