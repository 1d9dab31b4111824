//! Arbitrary events among a handful of processes, whether a kernel could produce them or not.

use std::{sync::Arc, time::Duration};

use proptest::{
    collection::vec,
    option,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};
use strum::VariantArray as _;

use super::script::{END, Script, id};
use crate::{
    judge::{Policy, ServicePolicy, tests::parts},
    model::{
        Asked, Attempts, Cause, Child, ClientNews, Closed, Disposition, Event, Exit, Missed,
        Moment, Name, Network, Observation, Pipes, PortEvent, Process, Program, Reading, Runtime,
        Sample, Sender, Sent, Service, ServiceNames, Signal, SignalSet, Source, Supervisor, Terms,
        ThreadState, Threads,
    },
};

/// Seeded, so that a failure is the same everywhere, unless proptest's own variables say otherwise.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(15), failure_persistence: None, ..Config::default() }
}

pub const PROCESSES: u32 = 5;

fn pid() -> impl Strategy<Value = u32> {
    1..=PROCESSES
}

fn name() -> impl Strategy<Value = Name> {
    select(
        &["api", "systemd", "runc", "node", "python3", "\x1b[2J\n\u{202e}\u{9b}", "宽い名前 <b>|`"]
            [..],
    )
    .prop_map(Name::from)
}

fn signal() -> impl Strategy<Value = Signal> {
    select(&[15, 15, 15, 15, 2, 2, 1, 3, 6, 9, 10, 11, 37][..])
        .prop_map(|number| Signal::new(number).unwrap())
}

fn signals() -> impl Strategy<Value = SignalSet> {
    vec(signal(), 0..3).prop_map(SignalSet::from_iter)
}

fn network() -> impl Strategy<Value = Network> {
    select(&[Network::None, Network::Client, Network::Server][..])
}

fn disposition() -> impl Strategy<Value = Disposition> {
    prop_oneof![
        Just(Disposition::Pending),
        Just(Disposition::Handled),
        select(Disposition::VARIANTS)
    ]
}

fn source() -> impl Strategy<Value = Source> {
    let causes = [
        Cause::Terminal,
        Cause::Oom(None),
        Cause::Oom(Some(1 << 26)),
        Cause::NamespaceExit,
        Cause::ParentDeath,
    ];
    let sender = (0..=PROCESSES + 1, pid(), name(), option::of(0..60_000_000_u64)).prop_map(
        |(pid, parent, name, asked)| {
            let asked = asked.map(|at| Asked { at: Moment(at), origin: Moment(at / 2) });
            let run_by = asked.is_none().then(|| name.clone());
            Source::Process(Sender {
                id: id(pid),
                name,
                uid: pid,
                run_by,
                behind: [parent, 0, 0, 0],
                parent,
                asked,
            })
        },
    );
    prop_oneof![4 => sender, 1 => select(causes.to_vec()).prop_map(Source::Kernel)]
}

fn supervisor() -> impl Strategy<Value = Supervisor> {
    select(
        &[Supervisor::Systemd, Supervisor::Systemd, Supervisor::Docker, Supervisor::Kubernetes][..],
    )
}

fn moment() -> impl Strategy<Value = Moment> {
    (0..30_000_000_u64).prop_map(Moment)
}

prop_compose! {
    fn terms()(grace in option::of(0..5_000_u64), stop in signal(), final_signals in signals(), main in option::of(pid()), active in option::of((moment(), moment())), stopping in option::of(moment()), stopped in option::of(moment())) -> Terms {
        Terms {
            grace: grace.map(Duration::from_millis), signal: Some(stop), watchdog: Some(Signal::ABRT),
            hook: stopped.map(|it| it - Moment(20_000_000)), waited: stopping.map(|it| it - Moment(25_000_000)),
            stop_command: true, final_signals, main, stopping, stopped, active: active.map(|(from, to)| from..=to),
            ..Terms::default()
        }
    }
}

prop_compose! {
    fn service()(supervisor in supervisor(), name in name(), terms in option::weighted(0.8, terms())) -> Arc<Service> {
        let some = || Some(name.clone());
        let names = match supervisor {
            Supervisor::Systemd => ServiceNames { unit: some(), ..ServiceNames::default() },
            _ => ServiceNames { container: some(), pod: some(), namespace: some(), pod_uid: some(), ..ServiceNames::default() },
        };
        Arc::new(Service { supervisor, names, terms })
    }
}

prop_compose! {
    fn sent()(signal in signal(), from in source(), pid in pid(), parent in pid(), name in name(), disposition in disposition(), network in network(), service in option::of(service()), flags: [bool; 6]) -> Sent {
        let [main, forked, to_thread, hangup, bare, enquiry] = flags;
        let to = Process { id: id(pid), name, parent: id(parent), main, forked, ns_pid: hangup.then_some(1), service, ..Process::default() };
        let signal = if signal.is_real_time() && !main { Signal::STOP_COMMAND } else { signal };
        Sent { signal, from, to, disposition, to_thread, hangup, network, more_descriptors: bare && main, bare, enquiry }
    }
}

prop_compose! {
    fn program()(name in name(), script in option::of(name()), runtime in option::of(select(Runtime::VARIANTS))) -> Program {
        Program { packaged: script.is_none(), script_unknown: script.is_none() && runtime.is_none(), name, folder: script.clone(), script, line: None, runtime }
    }
}

prop_compose! {
    pub fn sample()(sets in [signals(), signals(), signals(), signals()], program in option::of(program()), name in name(), pid in pid(), network in network()) -> Sample {
        let pipes = Pipes { input: Some(pid.into()), output: Some(u64::from(pid % 2)) };
        let [pending, blocked, ignored, caught] = sets;
        let state = if network == Network::None { ThreadState::Sleeping } else { ThreadState::Traced };
        Sample {
            pending, blocked, ignored, caught, program, network,
            threads: vec![Threads { state, wait: Some(name.clone()), count: pid }],
            listening: vec![name.clone()],
            connections: Some(pid),
            children: vec![Child { pid, name, network, start: u64::from(pid) << 20, pipes }],
            pipes, suspended_us: 0, partial: pid == 1,
        }
    }
}

prop_compose! {
    fn client_news()(counts in [0..4_u32, 0..4_u32, 0..40_u32], has in any::<[bool; 6]>(), at in 0..9_000_000_u64, pid in pid()) -> ClientNews {
        let ([unanswered, queued, count], last) = (counts, PortEvent { port: 80, at: Moment(at) });
        let attempts = Attempts { count, last };
        ClientNews {
            closed: Closed { unanswered, queued, ..Closed::default() },
            listener: has[0].then_some(last),
            busy: has[1].then_some(last.at),
            refused: has[2].then_some(attempts),
            reopened: has[3].then_some(last),
            missed: has[4].then_some(Missed { dependency: id(pid), attempts }),
            closing: has[5],
        }
    }
}

/// What an observation becomes once it is given its moment.
fn what() -> impl Strategy<Value = Observation> {
    let exit = prop_oneof![
        select(&[0, 0, 1, 143][..]).prop_map(Exit::Code),
        (signal(), any::<bool>()).prop_map(|(signal, core)| Exit::Signal { signal, core }),
    ];
    let reading = prop_oneof![1 => Just(Reading::Gone), 9 => sample().prop_map(|sample| Reading::Alive(Box::new(sample)))];
    prop_oneof![
        12 => sent().prop_map(Observation::Sent),
        5 => (pid(), signal(), disposition(), any::<bool>())
            .prop_map(|(pid, signal, disposition, one_shot)| Observation::Delivered { process: id(pid), signal, disposition, one_shot }),
        3 => (pid(), exit, signals()).prop_map(|(pid, exit, pending)| Observation::Exited { process: id(pid), exit, pending }),
        1 => (pid(), program()).prop_map(|(pid, program)| Observation::Runs { process: id(pid), program: Box::new(program) }),
        1 => (pid(), pid(), name()).prop_map(|(parent, child, name)| Observation::Orphaned { parent: id(parent), child: id(child), name }),
        3 => (pid(), reading).prop_map(|(pid, reading)| Observation::Sampled { process: id(pid), began: Moment(0), reading }),
        2 => (pid(), client_news()).prop_map(|(pid, news)| Observation::Clients { process: id(pid), news: Box::new(news) }),
        2 => (pid(), service()).prop_map(|(pid, service)| Observation::Supervised { process: id(pid), service }),
        1 => (supervisor(), option::of(name())).prop_map(|(supervisor, problem)| Observation::Contact { supervisor, problem }),
        1 => (0..3_u64).prop_map(|critical| Observation::Lost { events: 2, critical, until: Moment(0) }),
    ]
}

/// A run without its end. Every event is independent of the others, so any of them may be the lost one.
pub fn events() -> impl Strategy<Value = Vec<Event>> {
    let gap = prop_oneof![0..1_000_u64, 0..200_000_u64, 0..3_000_000_u64];
    vec((gap, what()), 0..60).prop_map(|steps| {
        let mut at = Moment(0);
        let events = steps.into_iter().map(|(gap, mut what)| {
            at.0 += gap;
            if let Observation::Sampled { began: moment, .. }
            | Observation::Lost { until: moment, .. } = &mut what
            {
                *moment = at;
            }
            Event { at, what }
        });
        Script::new().0.into_iter().chain(events).collect()
    })
}

prop_compose! {
    fn configured()(name in name(), by_name: bool, pid in pid(), grace in option::of(1..10_000_u64), react in option::of(1..2_000_u64), signal in option::of(signal()), day in 1..4_i8) -> Arc<ServicePolicy> {
        let condition = if by_name { ("name", globset::escape(name.raw()) + "*") } else { ("pid", pid.max(1).to_string()) };
        Arc::new(ServicePolicy {
            grace: grace.map(Duration::from_millis),
            react: react.map(Duration::from_millis),
            signal: signal.filter(|it| *it != Signal::KILL),
            accepted: vec![parts::accepting("dirty-exit", Some(jiff::civil::date(2027, 1, day)))],
            ..parts::configured(name.raw(), &[(condition.0, &condition.1.replace('/', "?"))])
        })
    }
}

pub fn policy() -> impl Strategy<Value = Policy> {
    (option::of(1..10_000_u64), 1..2_000_u64, signals(), vec(configured(), 0..3)).prop_map(
        |(grace, react, declared, services)| Policy {
            services,
            grace: grace.map(Duration::from_millis),
            react: Duration::from_millis(react),
            declared: declared.without([Signal::KILL].into_iter().collect()),
            ..Policy::default()
        },
    )
}

/// The events, and then their end.
pub fn ended(mut events: Vec<Event>) -> Vec<Event> {
    let at = events.iter().map(|event| event.at).max().unwrap_or_default();
    events.push(Event { at, what: END });
    events
}
