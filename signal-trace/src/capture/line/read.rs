//! From lines to events.

use std::time::Duration;

use super::{From, Kind, Line, To};
use crate::model::{
    Cause, Disposition, Event, Exit, Observation, Process, ProcessId, Reading, Sender, Sent,
    Signal, Source,
};

impl Line {
    /// The event that it stands for, and a signal's delivery if it has that too. `None` if it lacks a
    /// field that its type needs.
    pub fn into_events(mut self) -> Option<(Event, Option<Event>)> {
        let at = self.at;
        let what = match self.kind {
            Kind::Signal => {
                let mut sent = self.take_sent()?;
                let Some(queued) = self.queued_us else {
                    return Some((Event { at, what: Observation::Sent(sent) }, None));
                };
                let disposition = std::mem::replace(&mut sent.disposition, Disposition::Pending);
                let what = Observation::Delivered {
                    process: sent.to.id,
                    signal: sent.signal,
                    disposition,
                    one_shot: self.one_shot,
                };
                let delivery = Event { at: at + Duration::from_micros(queued), what };
                return Some((Event { at, what: Observation::Sent(sent) }, Some(delivery)));
            }
            Kind::Command => {
                self.signal = Some(Signal::STOP_COMMAND);
                Observation::Sent(self.take_sent()?)
            }
            Kind::Delivery => Observation::Delivered {
                process: self.process?,
                signal: self.signal?,
                disposition: self.disposition?,
                one_shot: self.one_shot,
            },
            Kind::Program => Observation::Runs { process: self.process?, program: self.program? },
            Kind::Exit => {
                let exit = self
                    .signal
                    .map(|signal| Exit::Signal { signal, core: self.core })
                    .or(self.code.map(Exit::Code))?;
                Observation::Exited { process: self.process?, exit, pending: self.pending }
            }
            Kind::Orphan => Observation::Orphaned {
                parent: self.process?,
                child: self.child?,
                name: self.name?,
            },
            Kind::Gone => Observation::Sampled {
                process: self.process?,
                began: self.began?,
                reading: Reading::Gone,
            },
            Kind::Sample => Observation::Sampled {
                process: self.process?,
                began: self.began?,
                reading: Reading::Alive(Box::new(self.sample?.0)),
            },
            Kind::Look => {
                Observation::Looked { process: self.process?, began: self.began?, look: self.look? }
            }
            Kind::Clients => Observation::Clients { process: self.process?, news: self.clients? },
            Kind::Service => {
                Observation::Supervised { process: self.process?, service: self.service? }
            }
            Kind::Withdrawn => Observation::Withdrawn(self.process?),
            Kind::Contact => {
                Observation::Contact { supervisor: self.supervisor?, problem: self.problem }
            }
            Kind::Lost => Observation::Lost {
                events: self.events?,
                critical: self.critical,
                until: self.until?,
            },
            Kind::Thinned => Observation::Thinned { stops: self.stops },
            Kind::Clock => Observation::Clock(self.time?),
            Kind::Slept => Observation::Slept { micros: self.slept_us },
            Kind::Tick | Kind::Unknown => Observation::Tick,
            Kind::End => Observation::End(self.reason?),
        };
        Some((Event { at, what }, None))
    }

    fn take_sent(&mut self) -> Option<Sent> {
        let from = match self.from.take().map(|from| *from) {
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
        let To { pid, start, name, uid, ns_pid, parent, session, main, forked, lineage, service } =
            *self.to.take()?;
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
                service,
            },
            disposition: self.disposition?,
            to_thread: self.to_thread,
            hangup: self.hangup,
            network: self.network,
            more_descriptors: self.more_descriptors,
            bare: self.bare,
            enquiry: self.enquiry,
        })
    }
}
