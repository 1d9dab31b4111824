//! Ready-made processes, services, samples and policies for scripts.

use std::{sync::Arc, time::Duration};

use super::script::{child, from, ms, process};
use crate::{
    judge::{Acceptance, Condition, Match, Policy, ServicePolicy, rules},
    model::{
        Child, Exit, Network, Process, Program, Runtime, Sample, Service, ServiceNames, Signal,
        SignalSet, Source, Supervisor, Terms, ThreadState, Threads,
    },
};

pub fn api() -> Process {
    process(10, "api")
}

/// A sample that shows its handlers still in place.
pub fn catching() -> Sample {
    Sample { caught: SignalSet::ALL, ..Sample::default() }
}

pub fn grace(seconds: u64) -> Policy {
    Policy { grace: Some(Duration::from_secs(seconds)), ..Policy::default() }
}

/// A service of the config file, which sets nothing.
pub fn configured(name: &str, conditions: &[(&str, &str)]) -> ServicePolicy {
    let conditions =
        conditions.iter().map(|(key, text)| Condition::new(key.parse().unwrap(), text));
    let matching = Some(Match::new(conditions.map(Result::unwrap).collect()));
    ServicePolicy { name: name.into(), matching, ..ServicePolicy::default() }
}

pub fn accepting(finding: &str, until: Option<jiff::civil::Date>) -> Acceptance {
    Acceptance { kind: rules::named(finding).unwrap().kind, reason: "it is old".into(), until }
}

pub fn with_services(services: impl IntoIterator<Item = ServicePolicy>) -> Policy {
    Policy { services: services.into_iter().map(Arc::new).collect(), ..Policy::default() }
}

pub const OK: Exit = Exit::Code(0);

/// Five seconds of grace for pid 10.
pub fn terms() -> Terms {
    Terms {
        grace: Some(Duration::from_secs(5)),
        signal: Some(Signal::TERM),
        main: Some(10),
        ..Terms::default()
    }
}

pub fn stopping(at: u64) -> Terms {
    Terms { stopping: Some(ms(at)), watchdog: Some(Signal::ABRT), stop_command: true, ..terms() }
}

pub fn service(supervisor: Supervisor, terms: Terms) -> Arc<Service> {
    let names = match supervisor {
        Supervisor::Systemd => {
            ServiceNames { unit: Some("api.service".into()), ..Default::default() }
        }
        _ => ServiceNames { container: Some("web".into()), ..Default::default() },
    };
    Arc::new(Service { supervisor, names, terms: Some(terms) })
}

pub fn under(supervisor: Supervisor, terms: Terms, mut process: Process) -> Process {
    process.join(service(supervisor, terms));
    process
}

pub fn unit(terms: Terms) -> Process {
    under(Supervisor::Systemd, terms, process(10, "api"))
}

pub fn container(supervisor: Supervisor) -> Process {
    under(supervisor, terms(), process(10, "api"))
}

pub fn runc(pid: u32) -> Source {
    from(&process(pid, "runc"))
}

pub fn operator() -> Source {
    from(&process(77, "bash"))
}

pub fn main(process: Process) -> Process {
    Process { main: true, ..process }
}

pub fn forked_at(at: u64, mut process: Process) -> Process {
    process.id.start = ms(at).0;
    process
}

/// PID 1 of a container.
pub fn init(process: Process) -> Process {
    Process { ns_pid: Some(1), ..main(process) }
}

pub fn worker(master: &Process, pid: u32) -> Process {
    Process { forked: true, ..child(master, pid, master.name.raw()) }
}

pub fn signal(name: &str) -> Signal {
    name.parse().unwrap()
}

pub fn only(signal: Signal) -> SignalSet {
    [signal].into_iter().collect()
}

/// A deep sample of a process whose one thread sleeps.
pub fn deep(process: &Process) -> Sample {
    let program = Program { name: process.name.clone(), ..Program::default() };
    Sample {
        program: Some(program),
        threads: threads(ThreadState::Sleeping, "do_sys_poll"),
        ..Sample::default()
    }
}

pub fn written_in(runtime: Runtime, process: &Process) -> Sample {
    let program =
        Program { name: process.name.clone(), runtime: Some(runtime), ..Program::default() };
    Sample { program: Some(program), ..deep(process) }
}

pub fn threads(state: ThreadState, wait: &str) -> Vec<Threads> {
    vec![Threads { state, wait: Some(wait.into()), count: 1 }]
}

/// A child as its parent's sample lists it.
pub fn listed(child: &Process, network: Network) -> Child {
    Child {
        pid: child.id.pid,
        name: child.name.clone(),
        network,
        start: child.id.start,
        ..Child::default()
    }
}
