//! Loads the BPF object and attaches the programs that a run needs.

use anyhow::{Context as _, Result, anyhow, ensure};
use aya::{
    Btf, Ebpf, EbpfLoader, Endianness, VerifierLogLevel,
    maps::Array,
    programs::{BtfTracePoint, Program, RawTracePoint, RawTracePointRunOptions, TestRun as _},
};
use signal_trace_ebpf::{
    config::{Config, REJECT, State},
    layout::Layout,
};

use super::{Automata, BTF_PATH, Filter, KernelClock, btf};
use crate::{
    model::{Signal, SignalSet},
    observe::host::{self, Hierarchies},
};

/// Built from `signal-trace-ebpf` by `cargo xtask ebpf`.
const OBJECT: &[u8] = aya::include_bytes_aligned!("../../../bpf/signal-trace.bpf.o");

pub(super) fn load(filter: &Filter<'_>) -> Result<(Ebpf, KernelClock)> {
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
    let (layout, btf) = types.join().map_err(|_| anyhow!("cannot parse {BTF_PATH}"))??;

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
        .override_global("LAYOUT", bytemuck::bytes_of(&layout), true)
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
        let tracepoint: &mut BtfTracePoint = program(&mut ebpf, name)?.try_into()?;
        tracepoint
            .load(name, &btf)
            .with_context(|| format!("the kernel refused the program for {name}"))?;
        tracepoint.attach().with_context(|| format!("cannot attach to {name}"))?;
        log::debug!("attached to {name}");
    }
    Ok((ebpf, clock))
}

fn kernel_types() -> Result<(Layout, Btf)> {
    let bytes = std::fs::read(BTF_PATH).with_context(|| format!("cannot read {BTF_PATH}"))?;
    Ok((btf::layout(&bytes)?, Btf::parse(&bytes, Endianness::default())?))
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
