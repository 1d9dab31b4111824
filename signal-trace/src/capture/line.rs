//! Every line of a capture but its header.
//!
//! One flat struct serves all types of line. It parses in one pass whatever the order of its keys,
//! where a tagged enum would buffer each line first.

use std::{sync::Arc, time::Duration};

use compact_str::CompactString;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{
    Asked, Cause, Child, Disposition, EndReason, Event, Exit, Fact, Lineage, Moment, Name, Process,
    ProcessId, Program, Reading, Sample, Sender, Sent, Signal, SignalSet, Source, Threads,
    is_default,
};

/// Declares a struct whose fields, but for those before the `;`, are left out at their defaults.
macro_rules! sparse {
    ($visibility:vis struct $name:ident { $($(#[$meta:meta])* $always:ident: $always_type:ty),*; $($field:ident: $type:ty,)* }) => {
        #[derive(Default, PartialEq, Serialize, Deserialize)]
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
    Delivery,
    Program,
    Exit,
    Orphan,
    Sample,
    Gone,
    Lost,
    Clock,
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
        from: Option<From>,
        cause: Option<CompactString>,
        limit_bytes: Option<u64>,
        to: Option<To>,
        process: Option<ProcessId>,
        disposition: Option<Disposition>,
        queued_us: Option<u64>,
        one_shot: bool,
        to_thread: bool,
        hangup: bool,
        networked: bool,
        code: Option<u8>,
        core: bool,
        pending: SignalSet,
        program: Option<Box<Program>>,
        child: Option<ProcessId>,
        name: Option<Name>,
        began: Option<Moment>,
        sample: Option<Box<Found>>,
        events: Option<u64>,
        critical: u64,
        until: Option<Moment>,
        time: Option<Timestamp>,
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
    }
}

sparse! {
    struct Found {
        pending: SignalSet;
        blocked: SignalSet,
        ignored: SignalSet,
        caught: SignalSet,
        program: Option<Program>,
        threads: Vec<Threads>,
        listening: Vec<Name>,
        connections: Option<u32>,
        networked: bool,
        children: Vec<Child>,
    }
}

impl Line {
    /// `None` for the start, which is the header.
    pub fn of(event: &Event) -> Option<Self> {
        let line = |kind| Self { kind, at: event.at, ..Self::default() };
        let about = |kind, process| Self { process: Some(process), ..line(kind) };
        Some(match event.fact.clone() {
            Fact::Start(_) => return None,
            Fact::Sent(sent) => line(Kind::Signal).with_sent(sent),
            Fact::Delivered { process, signal, disposition, one_shot } => Self {
                signal: Some(signal),
                disposition: Some(disposition),
                one_shot,
                ..about(Kind::Delivery, process)
            },
            Fact::Runs { process, program } => {
                Self { program: Some(program), ..about(Kind::Program, process) }
            }
            Fact::Exited { process, exit: Exit::Code(code), pending } => {
                Self { code: Some(code), pending, ..about(Kind::Exit, process) }
            }
            Fact::Exited { process, exit: Exit::Signal { signal, core }, pending } => {
                Self { signal: Some(signal), core, pending, ..about(Kind::Exit, process) }
            }
            Fact::Orphaned { parent, child, name } => {
                Self { child: Some(child), name: Some(name), ..about(Kind::Orphan, parent) }
            }
            Fact::Sampled { process, began, reading: Reading::Gone } => {
                Self { began: Some(began), ..about(Kind::Gone, process) }
            }
            Fact::Sampled { process, began, reading: Reading::Alive(sample) } => {
                let Sample {
                    pending,
                    blocked,
                    ignored,
                    caught,
                    program,
                    threads,
                    listening,
                    connections,
                    networked,
                    children,
                } = *sample;
                let found = Found {
                    pending,
                    blocked,
                    ignored,
                    caught,
                    program,
                    threads,
                    listening,
                    connections,
                    networked,
                    children,
                };
                Self {
                    began: Some(began),
                    sample: Some(Box::new(found)),
                    ..about(Kind::Sample, process)
                }
            }
            Fact::Lost { events, critical, until } => {
                Self { events: Some(events), critical, until: Some(until), ..line(Kind::Lost) }
            }
            Fact::Clock(time) => Self { time: Some(time), ..line(Kind::Clock) },
            Fact::Tick => line(Kind::Tick),
            Fact::End(reason) => Self { reason: Some(reason), ..line(Kind::End) },
        })
    }

    fn with_sent(mut self, sent: Sent) -> Self {
        let Sent { signal, from, to, disposition, to_thread, hangup, networked } = sent;
        match from {
            Source::Process(Sender {
                id: ProcessId { pid, start },
                name,
                uid,
                run_by,
                behind,
                parent,
                asked,
            }) => {
                self.from = Some(From { pid, start, name, uid, parent, run_by, behind, asked });
            }
            Source::Kernel(cause) => {
                self.cause = Some(<&str>::from(cause).into());
                self.limit_bytes = if let Cause::Oom(limit) = cause { limit } else { None };
            }
        }
        let Process {
            id: ProcessId { pid, start },
            name,
            ns_pid,
            uid,
            parent,
            session,
            main,
            forked,
            lineage,
        } = to;
        let to = To { pid, start, name, uid, ns_pid, parent, session, main, forked, lineage };
        Self {
            signal: Some(signal),
            to: Some(to),
            disposition: Some(disposition),
            to_thread,
            hangup,
            networked,
            ..self
        }
    }

    pub fn at(&self) -> Moment {
        self.at
    }

    /// Whether it is a queued signal, whose delivery may come next.
    pub fn awaits_delivery(&self) -> bool {
        self.kind == Kind::Signal
            && self.disposition == Some(Disposition::Pending)
            && self.queued_us.is_none()
    }

    /// Takes in `next` if that is this signal's delivery, so that one line tells the signal's fate.
    pub fn absorb(&mut self, next: &Event) -> bool {
        let Fact::Delivered { process, signal, disposition, one_shot } = next.fact else {
            return false;
        };
        let is_own = self.signal == Some(signal)
            && next.at >= self.at
            && self.to.as_ref().is_some_and(|to| to.id() == process);
        if is_own {
            (self.disposition, self.queued_us, self.one_shot) =
                (Some(disposition), Some(next.at.0 - self.at.0), one_shot);
        }
        is_own
    }

    /// Appends the events that it stands for. `None` if it lacks a field that its type needs.
    pub fn into_events(mut self, mut push: impl FnMut(Event)) -> Option<()> {
        let at = self.at;
        let fact = match self.kind {
            Kind::Signal => {
                let mut sent = self.take_sent()?;
                let Some(queued) = self.queued_us else {
                    push(Event { at, fact: Fact::Sent(sent) });
                    return Some(());
                };
                let disposition = std::mem::replace(&mut sent.disposition, Disposition::Pending);
                let fact = Fact::Delivered {
                    process: sent.to.id,
                    signal: sent.signal,
                    disposition,
                    one_shot: self.one_shot,
                };
                push(Event { at, fact: Fact::Sent(sent) });
                push(Event { at: at + Duration::from_micros(queued), fact });
                return Some(());
            }
            Kind::Delivery => Fact::Delivered {
                process: self.process?,
                signal: self.signal?,
                disposition: self.disposition?,
                one_shot: self.one_shot,
            },
            Kind::Program => Fact::Runs { process: self.process?, program: self.program? },
            Kind::Exit => {
                let exit = self
                    .signal
                    .map(|signal| Exit::Signal { signal, core: self.core })
                    .or(self.code.map(Exit::Code))?;
                Fact::Exited { process: self.process?, exit, pending: self.pending }
            }
            Kind::Orphan => {
                Fact::Orphaned { parent: self.process?, child: self.child?, name: self.name? }
            }
            Kind::Gone => {
                Fact::Sampled { process: self.process?, began: self.began?, reading: Reading::Gone }
            }
            Kind::Sample => {
                let Found {
                    pending,
                    blocked,
                    ignored,
                    caught,
                    program,
                    threads,
                    listening,
                    connections,
                    networked,
                    children,
                } = *self.sample?;
                let sample = Sample {
                    pending,
                    blocked,
                    ignored,
                    caught,
                    program,
                    threads,
                    listening,
                    connections,
                    networked,
                    children,
                };
                Fact::Sampled {
                    process: self.process?,
                    began: self.began?,
                    reading: Reading::Alive(Box::new(sample)),
                }
            }
            Kind::Lost => {
                Fact::Lost { events: self.events?, critical: self.critical, until: self.until? }
            }
            Kind::Clock => Fact::Clock(self.time?),
            Kind::Tick | Kind::Unknown => Fact::Tick,
            Kind::End => Fact::End(self.reason?),
        };
        push(Event { at, fact });
        Some(())
    }

    fn take_sent(&mut self) -> Option<Sent> {
        let from = match self.from.take() {
            Some(From { pid, start, name, uid, parent, run_by, behind, asked }) => {
                Source::Process(Sender {
                    id: ProcessId { pid, start },
                    name,
                    uid,
                    run_by,
                    behind,
                    parent,
                    asked,
                })
            }
            None => Source::Kernel(match self.cause.as_ref()?.parse().ok()? {
                Cause::Oom(_) => Cause::Oom(self.limit_bytes),
                cause => cause,
            }),
        };
        let To { pid, start, name, uid, ns_pid, parent, session, main, forked, lineage } =
            self.to.take()?;
        Some(Sent {
            signal: self.signal?,
            from,
            to: Process {
                id: ProcessId { pid, start },
                name,
                ns_pid,
                uid,
                parent,
                session,
                main,
                forked,
                lineage,
            },
            disposition: self.disposition?,
            to_thread: self.to_thread,
            hangup: self.hangup,
            networked: self.networked,
        })
    }
}

impl To {
    fn id(&self) -> ProcessId {
        ProcessId { pid: self.pid, start: self.start }
    }
}
