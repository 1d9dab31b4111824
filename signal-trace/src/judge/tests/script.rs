//! Writes events briefly. Times are in milliseconds.

use std::sync::Arc;

use crate::{
    judge::{Engine, Output, Policy, Trial},
    model::{
        Asked, Attempts, ClientNews, Closed, Disposition, Event, Exit, Moment, Observation,
        PortEvent, Process, ProcessId, Reading, Ready, Round, Sample, Sender, Sent, Signal,
        SignalSet, Source, Update, Verdict,
    },
};

pub const END: Observation = Observation::End(crate::model::EndReason::Asked);

pub fn ms(millis: u64) -> Moment {
    Moment(millis * 1_000)
}

pub fn id(pid: u32) -> ProcessId {
    ProcessId { pid, start: 0 }
}

pub fn process(pid: u32, name: &str) -> Process {
    Process { id: id(pid), name: name.into(), parent: id(1), ..Process::default() }
}

pub fn child(parent: &Process, pid: u32, name: &str) -> Process {
    Process { parent: parent.id, ..process(pid, name) }
}

pub fn from(process: &Process) -> Source {
    let Process { id, name, uid, parent, .. } = process.clone();
    Source::Process(Sender { id, name, uid, parent: parent.pid, ..Sender::default() })
}

/// From a process that was itself asked at `asked`.
pub fn relayed(process: &Process, asked: u64) -> Source {
    let asked = Some(Asked { at: ms(asked), origin: ms(asked) });
    Source::Process(Sender { asked, ..from(process).sender().unwrap().clone() })
}

pub fn systemd() -> Source {
    from(&process(1, "systemd"))
}

pub fn died_of(signal: Signal) -> Exit {
    Exit::Signal { signal, core: false }
}

pub fn on_port(at: u64) -> PortEvent {
    PortEvent { port: 80, at: ms(at) }
}

pub fn unanswered(count: u32) -> Closed {
    Closed { unanswered: count, ..Closed::default() }
}

#[derive(Clone, Debug)]
pub struct Script(pub Vec<Event>);

impl Script {
    pub fn new() -> Self {
        let ready = Ready {
            time: "2027-01-02T14:00:00Z".parse().unwrap(),
            host: "web-3".into(),
            boot: "5f0c1d2e".into(),
            kernel: "6.12.9".into(),
            watching: crate::model::WHOLE_HOST.into(),
            unreached: Vec::new(),
            began: None,
            suspended_us: 0,
            unobserved: None,
        };
        Self(Vec::new()).at(0, Observation::Start(ready))
    }

    /// A run that begins then, so that a process can be older than it.
    pub fn beginning(at: u64) -> Self {
        let mut script = Self::new();
        script.0[0].at = ms(at);
        script
    }

    /// The host had been suspended so long before the run.
    pub fn after_sleeping(mut self, millis: u64) -> Self {
        if let Observation::Start(ready) = &mut self.0[0].what {
            ready.suspended_us = millis * 1_000;
        }
        self
    }

    pub fn at(mut self, at: u64, what: Observation) -> Self {
        self.0.push(Event { at: ms(at), what });
        self
    }

    pub fn send(
        self,
        at: u64,
        signal: Signal,
        from: Source,
        to: &Process,
        disposition: Disposition,
    ) -> Self {
        let to = to.clone();
        self.at(
            at,
            Observation::Sent(Sent {
                signal,
                from,
                to,
                disposition,
                to_thread: false,
                hangup: false,
                network: crate::model::Network::None,
                more_descriptors: false,
                bare: false,
                enquiry: false,
            }),
        )
    }

    pub fn handled(self, at: u64, signal: Signal, from: Source, to: &Process) -> Self {
        let delivered = Observation::Delivered {
            process: to.id,
            signal,
            disposition: Disposition::Handled,
            one_shot: false,
        };
        self.send(at, signal, from, to, Disposition::Pending).at(at, delivered)
    }

    pub fn term(self, at: u64, from: Source, to: &Process) -> Self {
        self.handled(at, Signal::TERM, from, to)
    }

    pub fn kill(self, at: u64, from: Source, to: &Process) -> Self {
        self.fatal(at, Signal::KILL, from, to)
    }

    pub fn exit(self, at: u64, process: &Process, exit: Exit) -> Self {
        self.at(
            at,
            Observation::Exited { process: process.id, exit, pending: SignalSet::default() },
        )
    }

    pub fn sample(self, at: u64, process: &Process, sample: Sample) -> Self {
        self.at(
            at,
            Observation::Sampled {
                process: process.id,
                began: ms(at),
                reading: Reading::Alive(Box::new(sample)),
            },
        )
    }

    /// A signal whose default action ends the process, and that end.
    pub fn fatal(self, at: u64, signal: Signal, from: Source, to: &Process) -> Self {
        self.send(at, signal, from, to, Disposition::Default).exit(at + 1, to, died_of(signal))
    }

    /// `parent` exits 0, and leaves a child of which this `sample` is then taken.
    pub fn leave(self, at: u64, parent: &Process, child: &Process, sample: Sample) -> Self {
        let left =
            Observation::Orphaned { parent: parent.id, child: child.id, name: child.name.clone() };
        self.at(at, left).exit(at, parent, Exit::Code(0)).sample(at + 5, child, sample)
    }

    pub fn hear(self, at: u64, process: &Process, news: ClientNews) -> Self {
        self.at(at, Observation::Clients { process: process.id, news: Box::new(news) })
    }

    /// It closes port 80, and these connections.
    pub fn close(self, at: u64, process: &Process, closed: Closed) -> Self {
        self.hear(
            at,
            process,
            ClientNews { closed, listener: Some(on_port(at)), ..Default::default() },
        )
    }

    pub fn refuse(self, at: u64, process: &Process) -> Self {
        let refused = Some(Attempts { count: 1, last: on_port(at) });
        self.hear(at, process, ClientNews { refused, ..Default::default() })
    }

    /// Changes the last signal, to say what the other methods cannot.
    pub fn with(mut self, change: impl FnOnce(&mut Sent)) -> Self {
        let mut signals = self.0.iter_mut().rev().filter_map(|event| {
            if let Observation::Sent(sent) = &mut event.what { Some(sent) } else { None }
        });
        change(signals.next().expect("a signal"));
        self
    }

    /// Has it judged as a round of `check`, with a grace of five seconds.
    pub fn round(self, trial: &Trial) -> Round {
        let policy = Policy { grace: Some(std::time::Duration::from_secs(5)), ..Policy::default() };
        let (mut engine, mut out) = (Engine::new(policy), Output::default());
        engine.keep_for_a_round();
        let mut events = self.0;
        events.sort_by_key(|event| event.at);
        let at = events[events.len() - 1].at + std::time::Duration::from_millis(1_500);
        for event in events.into_iter().chain([Event { at, what: END }]) {
            engine.handle(event, &mut out);
        }
        engine.conclude(trial)
    }

    /// The updates up to `until`, where the run ends or goes on.
    pub fn run(self, policy: Policy, until: u64, last: Observation) -> Vec<Update> {
        let mut events = self.at(until, last).0;
        events.sort_by_key(|event| event.at);
        judge(policy, events)
    }
}

pub fn judge(policy: Policy, events: impl IntoIterator<Item = Event>) -> Vec<Update> {
    let (mut engine, mut out) = (Engine::new(policy), Output::default());
    for event in events {
        engine.handle(event, &mut out);
    }
    out.updates
}

pub fn verdicts(updates: &[Update]) -> Vec<Arc<Verdict>> {
    updates
        .iter()
        .filter_map(
            |update| {
                if let Update::Stop(verdict) = update { Some(verdict.clone()) } else { None }
            },
        )
        .collect()
}

/// Each stop as "name ending severity:finding…", with the run ending at `end`.
pub fn outcome(script: Script, policy: Policy, end: u64) -> Vec<String> {
    let mut verdicts = verdicts(&script.run(policy, end, END));
    verdicts.sort_by_key(|verdict| verdict.id);
    let line = |verdict: &Arc<Verdict>| {
        let findings =
            verdict.findings.iter().map(|finding| format!("{}:{}", finding.severity, finding.kind));
        [verdict.process.name.to_string(), verdict.ending.to_string()]
            .into_iter()
            .chain(findings)
            .collect::<Vec<_>>()
            .join(" ")
    };
    verdicts.iter().map(line).collect()
}

pub fn usual(script: Script) -> Vec<String> {
    outcome(script, Policy::default(), 20_000)
}
