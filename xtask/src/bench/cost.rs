//! What each tracer adds to the work of a traced process.

use std::{
    collections::{HashMap, hash_map::Entry},
    iter,
    sync::Once,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use aya::programs::{loaded_links, loaded_programs};
use nix::sys::signal::Signal::{self, SIGTERM, SIGUSR1};

use super::{
    Row,
    estimate::{Estimate, Turn},
    process::Place,
    table::{Table, judged},
    tracer::{Peer, ROUTINE, Scope, Subject, Tracer},
    workload::{Work, Workload},
};

/// A turn goes through its rows this often.
const PASSES: u32 = 4;
/// Lets a tracer empty its buffer between passes.
const PAUSE: Duration = Duration::from_millis(12);

/// The workloads.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    Watched,
    /// Gives way to its receiver at each signal, so that none is merged with the next.
    Other,
    Threaded,
    /// Alone in a pid namespace.
    Apart,
}

/// What a tracer is started on. Rows that agree on this share its turns.
#[derive(Clone, Copy, PartialEq)]
struct Setting {
    sender: Role,
    receiver: Role,
    scope: Scope,
}

#[derive(Clone, Copy)]
enum Target {
    /// At most this share of what perf adds.
    OfPerf(f64),
    /// Under this share of the untraced time.
    OfUntraced(f64),
}

struct Case {
    row: Row,
    setting: Setting,
    worker: Role,
    work: Work,
    target: Target,
    /// Untraced first, and then for each tracer.
    turns: Vec<Vec<Turn>>,
}

impl Case {
    fn new(row: Row, tracers: usize) -> Option<Self> {
        use Role::{Apart, Other, Threaded, Watched};
        let on = |sender, receiver, scope| Setting { sender, receiver, scope };
        let (alone, apart) = (on(Watched, Watched, Scope::Pid), on(Apart, Apart, Scope::Namespace));
        let send = |signal: Signal| Work::Signal(signal as i32, None);
        let (third, half) = (Target::OfPerf(1.0 / 3.0), Target::OfPerf(0.5));
        let percent = Target::OfUntraced(0.01);
        let (setting, worker, work, target) = match row {
            Row::Watched => (alone, Watched, send(SIGUSR1), third),
            Row::Term => (alone, Watched, send(SIGTERM), third),
            Row::Unwatched => (alone, Other, send(SIGUSR1), half),
            Row::UnwatchedTerm => (alone, Other, send(SIGTERM), half),
            Row::Routine => (alone, Watched, send(ROUTINE), half),
            Row::Syscall => (alone, Watched, Work::SystemCall, percent),
            Row::Connection => (alone, Other, Work::Connection, Target::OfUntraced(0.03)),
            Row::Between => (on(Other, Watched, Scope::Pid), Other, send(SIGUSR1), third),
            Row::Threads => (on(Other, Threaded, Scope::Pid), Other, send(SIGUSR1), third),
            Row::Namespace => (apart, Apart, send(SIGUSR1), third),
            Row::Fork => (apart, Apart, Work::Spawn, percent),
            Row::ForkName => (on(Apart, Apart, Scope::Name), Apart, Work::Spawn, percent),
            Row::Ready | Row::Idle => return None,
        };
        Some(Self { row, setting, worker, work, target, turns: vec![Vec::new(); 1 + tracers] })
    }

    /// The peers do not follow processes through forks, or look at connections.
    fn is_for(&self, tracer: &Tracer) -> bool {
        tracer.is_tool() || !matches!(self.work, Work::Spawn | Work::Connection)
    }

    fn is_recorded(&self) -> bool {
        matches!(self.work, Work::Signal(signal, _) if signal != ROUTINE as i32)
            && self.worker == self.setting.sender
    }

    fn cells(&self, tracers: &[Tracer]) -> Vec<String> {
        let estimate = |index: usize| Estimate::of(&self.turns[index]);
        let added = |index| Some(estimate(1 + index)?.minus(estimate(0)?));
        let perf = tracers.iter().position(|tracer| *tracer == Tracer::Peer(Peer::Perf));
        let untraced = estimate(0).map_or(f64::NAN, |untraced| untraced.ns);
        let cell = |(index, tracer): (usize, &Tracer)| {
            let Some(Estimate { ns, error }) = added(index) else {
                return String::new();
            };
            let figure = format!("{ns:+.0} ±{error:.0}");
            match (self.target, perf.and_then(added)) {
                (Target::OfPerf(most), Some(perf)) if tracer.is_tool() => {
                    judged(&format!("{figure} ({:.2}×)", ns / perf.ns), ns <= most * perf.ns)
                }
                (Target::OfUntraced(most), _) if tracer.is_tool() => {
                    let share = ns / untraced;
                    judged(&format!("{figure} ({:+.1}%)", share * 100.0), share < most)
                }
                _ => figure,
            }
        };
        let target = match self.target {
            Target::OfPerf(most) => format!("{most:.2}× perf"),
            Target::OfUntraced(most) => format!("{:.0}%", most * 100.0),
        };
        let first = [self.row.name(), format!("{untraced:.0}"), target];
        first.into_iter().chain(tracers.iter().enumerate().map(cell)).collect()
    }
}

pub fn measure(rows: &[Row], tracers: &[Tracer], rounds: u32) -> Result<()> {
    let mut cases: Vec<_> = rows.iter().filter_map(|&row| Case::new(row, tracers.len())).collect();
    let mut workloads = HashMap::new();
    let mut settings = Vec::new();
    for case in &mut cases {
        let Setting { sender, receiver, .. } = case.setting;
        for role in [sender, receiver, case.worker] {
            if let Entry::Vacant(slot) = workloads.entry(role) {
                slot.insert(role.start()?);
            }
        }
        if let Work::Signal(_, to) = &mut case.work {
            *to = (sender != receiver).then(|| workloads[&receiver].pid().as_raw());
        }
        if !settings.contains(&case.setting) {
            settings.push(case.setting);
        }
    }

    for round in 1..=rounds {
        eprint!("round {round} of {rounds}\r");
        for &setting in &settings {
            for (index, tracer) in tracers.iter().enumerate() {
                let is_due = |case: &&mut Case| case.setting == setting && case.is_for(tracer);
                let mut due: Vec<_> = cases.iter_mut().filter(is_due).collect();
                for (index, tracer) in [(0, None), (1 + index, Some(tracer))] {
                    let turns = undisturbed(|| turn(tracer, &due, &mut workloads));
                    let turns =
                        turns.with_context(|| tracer.map_or("untraced".into(), Tracer::name))?;
                    for (case, turn) in due.iter_mut().zip(turns) {
                        case.turns[index].push(turn);
                    }
                }
            }
        }
    }

    let headings = ["", "untraced", "target"].map(String::from).into_iter();
    let mut table = Table::new(headings.chain(tracers.iter().map(Tracer::name)));
    for case in &cases {
        table.add(case.cells(tracers));
    }
    table.print("Nanoseconds added to each operation:");
    Ok(())
}

impl Role {
    fn start(self) -> Result<Workload> {
        match self {
            Self::Watched => Workload::start(Place::Here, 3, 0),
            Self::Other => Workload::start(Place::Here, 2, 0),
            Self::Threaded => Workload::start(Place::Here, 3, 1_000),
            Self::Apart => Workload::start(Place::Apart, 3, 0),
        }
    }
}

/// Times `cases`, which share a setting, under one start of `tracer`.
fn turn(
    tracer: Option<&Tracer>,
    cases: &[&mut Case],
    workloads: &mut HashMap<Role, Workload>,
) -> Result<Vec<Turn>> {
    let Some(Setting { sender, receiver, scope }) = cases.first().map(|case| case.setting) else {
        return Ok(Vec::new());
    };
    let (sender, receiver) = (workloads[&sender].pid(), workloads[&receiver].pid());
    let scratch = tempfile::tempdir()?;
    let output = scratch.path().join("output");
    let start = |tracer: &Tracer| tracer.start(Subject { sender, receiver, scope }, &output);
    let running = tracer.map(start).transpose()?;

    let mut turns = vec![Turn::new(); cases.len()];
    for _ in 0..PASSES {
        thread::sleep(PAUSE);
        for (case, turn) in iter::zip(cases, &mut turns) {
            turn.extend(workloads.get_mut(&case.worker).context("no workload")?.time(case.work)?);
        }
    }

    if let Some((tracer, running)) = tracer.zip(running) {
        running.stop()?;
        // A tracer that drops signals would look cheap.
        let recorded = cases.iter().filter(|case| case.is_recorded());
        let sent: u32 = recorded.map(|case| PASSES * case.work.operations()).sum();
        if let Some(found) = tracer.count_signals(&output)? {
            ensure!(found == sent, "recorded {found} signals in place of {sent}");
        }
    }
    Ok(turns)
}

/// Repeats `measure` until no other copy of the tool is attached before it or after. Any copy adds
/// to the cost of every signal on the host.
fn undisturbed<T>(mut measure: impl FnMut() -> Result<T>) -> Result<T> {
    static TOLD: Once = Once::new();
    let is_alone = || {
        let linked: Vec<_> = loaded_links().flatten().map(|link| link.program_id()).collect();
        let mut programs = loaded_programs().flatten();
        !programs.any(|it| it.name() == b"signal_generate" && linked.contains(&it.id()))
    };
    let started = Instant::now();
    loop {
        if is_alone() {
            let figures = measure()?;
            if is_alone() {
                return Ok(figures);
            }
        }
        ensure!(started.elapsed() < Duration::from_mins(5), "another signal-trace is running");
        TOLD.call_once(|| eprintln!("measuring only while no other signal-trace is running"));
        thread::sleep(Duration::from_millis(100));
    }
}
