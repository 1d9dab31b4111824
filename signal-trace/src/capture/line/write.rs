//! From events to lines.

use super::{Found, From, Kind, Line, To};
use crate::model::{
    Cause, Disposition, Event, Exit, Observation, Process, ProcessId, Reading, Sender, Sent,
    Signal, Source,
};

impl Line {
    /// `None` for the start, which is the header.
    pub fn of(event: &Event) -> Option<Self> {
        let line = |kind| Self { kind, at: event.at, ..Self::default() };
        let about = |kind, process| Self { process: Some(process), ..line(kind) };
        Some(match event.what.clone() {
            Observation::Start(_) => return None,
            Observation::Sent(sent) if sent.signal == Signal::STOP_COMMAND => {
                Self { signal: None, ..line(Kind::Command).with_sent(sent) }
            }
            Observation::Sent(sent) => line(Kind::Signal).with_sent(sent),
            Observation::Delivered { process, signal, disposition, one_shot } => Self {
                signal: Some(signal),
                disposition: Some(disposition),
                one_shot,
                ..about(Kind::Delivery, process)
            },
            Observation::Runs { process, program } => {
                Self { program: Some(program), ..about(Kind::Program, process) }
            }
            Observation::Exited { process, exit: Exit::Code(code), pending } => {
                Self { code: Some(code), pending, ..about(Kind::Exit, process) }
            }
            Observation::Exited { process, exit: Exit::Signal { signal, core }, pending } => {
                Self { signal: Some(signal), core, pending, ..about(Kind::Exit, process) }
            }
            Observation::Orphaned { parent, child, name } => {
                Self { child: Some(child), name: Some(name), ..about(Kind::Orphan, parent) }
            }
            Observation::Sampled { process, began, reading: Reading::Gone } => {
                Self { began: Some(began), ..about(Kind::Gone, process) }
            }
            Observation::Sampled { process, began, reading: Reading::Alive(sample) } => Self {
                began: Some(began),
                sample: Some(Box::new(Found(*sample))),
                ..about(Kind::Sample, process)
            },
            Observation::Looked { process, began, look } => {
                Self { began: Some(began), look: Some(look), ..about(Kind::Look, process) }
            }
            Observation::Clients { process, news } => {
                Self { clients: Some(news), ..about(Kind::Clients, process) }
            }
            Observation::Supervised { process, service } => {
                Self { service: Some(service), ..about(Kind::Service, process) }
            }
            Observation::Withdrawn(process) => about(Kind::Withdrawn, process),
            Observation::Contact { supervisor, problem } => {
                Self { supervisor: Some(supervisor), problem, ..line(Kind::Contact) }
            }
            Observation::Lost { events, critical, until } => {
                Self { events: Some(events), critical, until: Some(until), ..line(Kind::Lost) }
            }
            Observation::Clock(time) => Self { time: Some(time), ..line(Kind::Clock) },
            Observation::Thinned { stops } => Self { stops, ..line(Kind::Thinned) },
            Observation::Slept { micros } => Self { slept_us: micros, ..line(Kind::Slept) },
            Observation::Tick => line(Kind::Tick),
            Observation::End(reason) => Self { reason: Some(reason), ..line(Kind::End) },
        })
    }

    fn with_sent(mut self, sent: Sent) -> Self {
        let Sent {
            signal,
            from,
            to,
            disposition,
            to_thread,
            hangup,
            network,
            more_descriptors,
            bare,
            enquiry,
        } = sent;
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
                self.from =
                    Some(Box::new(From { pid, start, name, uid, parent, run_by, behind, asked }));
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
            service,
        } = to;
        let to =
            To { pid, start, name, uid, ns_pid, parent, session, main, forked, lineage, service };
        Self {
            signal: Some(signal),
            to: Some(Box::new(to)),
            disposition: Some(disposition),
            to_thread,
            hangup,
            network,
            more_descriptors,
            bare,
            enquiry,
            ..self
        }
    }

    /// Whether it is a queued signal, whose delivery may come next.
    pub fn awaits_delivery(&self) -> bool {
        self.kind == Kind::Signal
            && self.disposition == Some(Disposition::Pending)
            && self.queued_us.is_none()
    }

    /// Takes in `next` if that is this signal's delivery, so that one line tells the signal's fate.
    pub fn absorb(&mut self, next: &Event) -> bool {
        let Observation::Delivered { process, signal, disposition, one_shot } = next.what else {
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
}
