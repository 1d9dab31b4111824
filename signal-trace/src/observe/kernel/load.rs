//! Loads the BPF object and attaches the programs that a run needs.

use anyhow::{Context as _, Result, anyhow, ensure};
use aya::{
    Btf, Ebpf, EbpfLoader, Endianness, VerifierLogLevel,
    maps::Array,
    programs::{BtfTracePoint, Program, RawTracePoint, RawTracePointRunOptions, TestRun as _},
};
use nix::time::{ClockId, clock_getres};
use signal_trace_ebpf::{
    config::{Config, REJECT, State},
    layout::{ABSENT, SocketLayout},
};

use super::{
    Automata, BTF_PATH, Filter, KernelClock,
    btf::{self, Layouts},
};
use crate::{
    model::{Signal, SignalSet, Unobserved},
    observe::host::{self, Hierarchies},
};

/// Built from `signal-trace-ebpf` by `cargo xtask ebpf`.
const OBJECT: &[u8] = aya::include_bytes_aligned!("../../../bpf/signal-trace.bpf.o");

/// The programs that watch clients, each with what is lost without it.
pub(super) const FOR_CLIENTS: [(&str, Unobserved); 2] =
    [("inet_sock_set_state", Unobserved::Clients), ("kfree_skb", Unobserved::Refusals)];

pub(super) fn load(filter: &Filter<'_>) -> Result<(Ebpf, KernelClock, Option<Unobserved>)> {
    let mut automata = Automata::default();
    let routine = if filter.all_signals { SignalSet::default() } else { SignalSet::ROUTINE };
    let config = Config {
        recorded: (SignalSet::ALL.without(routine) | filter.declared).0,
        // systemd's watchdog aborts, and so can its timeout.
        requests: (SignalSet::REQUESTS | filter.declared | [Signal::ABRT].into_iter().collect()).0,
        own_pid: std::process::id(),
        whole_host: filter.targets.is_whole_host().into(),
        nested: host::is_nested().into(),
        handled_faults: filter.all_signals.into(),
        by_container: (!filter.targets.containers.is_empty()).into(),
        legacy_memory: filter.hierarchies.is_some_and(Hierarchies::has_legacy_memory).into(),
        names: automata.add(filter.targets.any_name_pattern().as_slice())?,
        cgroups: automata.add(&filter.targets.cgroup_patterns())?,
    };
    // aya parses the kernel's BTF for its loader and again for the tracepoints. That is most of
    // start-up, so the two run side by side.
    let types = std::thread::spawn(kernel_types);
    let mut loader = EbpfLoader::new();
    let (layouts, btf) = types.join().map_err(|_| anyhow!("cannot parse {BTF_PATH}"))??;
    let sockets = layouts.sockets.inspect_err(|error| log::debug!("{error:#}")).ok();
    let sockets_or_zeros = sockets.unwrap_or_default();

    let verbose = log::log_enabled!(log::Level::Debug);
    let log_level = if verbose { u8::MAX } else { 0 };
    let mut ebpf = loader
        .btf(None)
        .verifier_log_level(if verbose {
            VerifierLogLevel::default()
        } else {
            VerifierLogLevel::DISABLE
        })
        .override_global("CONFIG", bytemuck::bytes_of(&config), true)
        .override_global("LAYOUT", bytemuck::bytes_of(&layouts.processes), true)
        .override_global("SOCKETS", bytemuck::bytes_of(&sockets_or_zeros), true)
        .override_global(aya_log::LEVEL, &log_level, true)
        .map_max_entries("STATES", u32::try_from(automata.states.len())?)
        .load(OBJECT)?;

    let mut states: Array<_, State> =
        ebpf.map_mut("STATES").context("no STATES map")?.try_into()?;
    for (index, state) in (0..).zip(&automata.states) {
        states.set(index, state, 0)?;
    }
    let clock = locate(&mut ebpf)?;
    for name in ["watch", "unwatch"] {
        let program: &mut RawTracePoint = program(&mut ebpf, name)?.try_into()?;
        program.load().with_context(|| format!("the kernel refused the program {name}"))?;
    }

    let unobserved = watch_clients(&mut ebpf, &btf, sockets);

    // Whatever follows a process is attached before whatever can begin to follow one.
    let tracepoints = [
        ("sched_process_exit", true),
        ("sched_process_fork", config.whole_host == 0),
        ("sched_process_exec", config.names != REJECT),
        ("task_rename", config.names != REJECT),
        ("cgroup_attach_task", config.cgroups != REJECT),
        ("signal_deliver", true),
        ("signal_generate", true),
    ];
    let cgroups =
        ["cgroup_rmdir", "cgroup_mkdir"].into_iter().filter(|_| filter.hierarchies.is_some());
    for name in cgroups.chain(["mark_victim"]) {
        let tracepoint: &mut RawTracePoint = program(&mut ebpf, name)?.try_into()?;
        tracepoint.load().with_context(|| format!("the kernel refused the program for {name}"))?;
        tracepoint.attach(name).with_context(|| format!("cannot attach to {name}"))?;
    }
    for (name, _) in tracepoints.into_iter().filter(|(_, needed)| *needed) {
        attach(&mut ebpf, &btf, name, name)?;
    }
    if filter.hierarchies.is_some() {
        attach(&mut ebpf, &btf, "command_ends", "sched_process_exit")?;
        attach(&mut ebpf, &btf, "command_begins", "sched_process_exec")?;
    }
    Ok((ebpf, clock, unobserved))
}

fn attach(ebpf: &mut Ebpf, btf: &Btf, function: &str, name: &str) -> Result<()> {
    let tracepoint: &mut BtfTracePoint = program(ebpf, function)?.try_into()?;
    tracepoint
        .load(name, btf)
        .with_context(|| format!("the kernel refused the program for {name}"))?;
    tracepoint.attach().with_context(|| format!("cannot attach to {name}"))?;
    log::debug!("attached to {name}");
    Ok(())
}

/// Attaches as many of the programs for clients as this kernel can run.
fn watch_clients(ebpf: &mut Ebpf, btf: &Btf, sockets: Option<SocketLayout>) -> Option<Unobserved> {
    let mut fails = |name, need| {
        sockets.is_none_or(|it| need == Unobserved::Refusals && it.no_socket == ABSENT)
            || attach(ebpf, btf, name, name).inspect_err(|error| log::debug!("{error:#}")).is_err()
    };
    FOR_CLIENTS.into_iter().find(|(name, need)| fails(name, *need)).map(|(_, lost)| lost)
}

fn kernel_types() -> Result<(Layouts, Btf)> {
    let bytes = std::fs::read(BTF_PATH).with_context(|| format!("cannot read {BTF_PATH}"))?;
    let jiffy = clock_getres(ClockId::CLOCK_MONOTONIC_COARSE)?.tv_nsec().try_into()?;
    Ok((btf::layouts(&bytes, jiffy)?, Btf::parse(&bytes, Endianness::default())?))
}

fn program<'a>(ebpf: &'a mut Ebpf, name: &str) -> Result<&'a mut Program> {
    ebpf.program_mut(name).with_context(|| format!("no {name} program"))
}

/// Has the kernel note which pid namespace the tool is in. Nothing in procfs tells its depth.
fn locate(ebpf: &mut Ebpf) -> Result<KernelClock> {
    let locate: &mut RawTracePoint = program(ebpf, "locate")?.try_into()?;
    locate.load().context("the kernel refused the program that finds the pid namespace")?;
    let before = KernelClock::OWN.now();
    let run = locate.test_run(RawTracePointRunOptions::new())?;
    ensure!(run.return_value == 0, "cannot find the tool's own pid namespace");
    KernelClock::new(ebpf, before)
}
