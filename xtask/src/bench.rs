//! `cargo xtask bench`: what a tracer adds to each signal of a process.
//!
//! A machine has fast and slow phases. So the contenders take turns, each makes many short runs,
//! and the minima are compared.

mod perf;
mod report;
mod signal_trace;
mod tracer;
pub mod workload;

use std::{env, num::NonZeroU32, path::PathBuf, time::Instant};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use self::{
    perf::Perf,
    report::{Figures, Row},
    signal_trace::SignalTrace,
    tracer::Tracer,
    workload::Workload,
};
use crate::{
    host::{
        self,
        apt::{self, Need},
    },
    workspace::Workspace,
};

const NEEDS: &[Need] =
    &[Need::script("perf version", "linux-perf"), Need::program("unshare", "util-linux")];

#[derive(clap::Args)]
pub struct Args {
    /// How many turns each contender gets
    #[arg(long, value_name = "N", default_value = "10")]
    rounds: NonZeroU32,
    /// Measure this build of the tool, and build nothing
    #[arg(long, value_name = "FILE")]
    tool: Option<PathBuf>,
}

/// Builds as the caller, then measures as root, with mounts that the host does not see.
pub fn main(workspace: &Workspace, args: &Args) -> Result<()> {
    apt::require(&workspace.sh, NEEDS)?;
    let tool = args.tool.clone();
    let tool = tool.map_or_else(|| workspace.build_tool(), Ok)?;
    host::exec(
        host::as_root("unshare", &["PATH"])
            .arg("--mount")
            .arg(env::current_exe()?)
            .args(["bench-measure", &args.rounds.to_string()])
            .arg(tool),
    )
}

#[derive(clap::Args)]
pub struct MeasureArgs {
    rounds: u32,
    tool: PathBuf,
}

pub fn measure(args: &MeasureArgs) -> Result<()> {
    let sh = Shell::new()?;
    if !sh.path_exists("/sys/kernel/tracing/events") {
        let mount = cmd!(sh, "mount -t tracefs tracefs /sys/kernel/tracing");
        mount.quiet().run()?;
    }

    // The first is the one that the others are compared with.
    let tracers: [&dyn Tracer; _] = [&Perf, &SignalTrace(&args.tool)];
    let mut rows = tracers.map(|tracer| Row::new(tracer.name()));
    let mut untraced = f64::INFINITY;
    for round in 1..=args.rounds {
        eprintln!("round {round} of {}", args.rounds);
        untraced = untraced.min(Workload::start()?.fastest_signal()?);
        for (&tracer, row) in tracers.iter().zip(&mut rows) {
            let turn = |watched| turn(tracer, watched).context(tracer.name());
            row.watched.push(turn(true)?);
            row.not_watched.push(turn(false)?);
        }
    }
    report::print(untraced, &rows);
    Ok(())
}

/// Runs the workload while `tracer` follows either it or an idle twin.
fn turn(tracer: &dyn Tracer, watched: bool) -> Result<Figures> {
    let scratch = tempfile::tempdir()?;
    let output = scratch.path().join("output");
    let (mut workload, twin) = (Workload::start()?, Workload::start()?);
    let followed = if watched { &workload } else { &twin };

    let started = Instant::now();
    let running = tracer.start(followed.pid(), &output)?;
    let figures = Figures {
        start: started.elapsed(),
        signal_ns: workload.fastest_signal()?,
        resident_kib: running.resident_kib()?,
    };
    running.stop()?;

    // A tracer that drops signals would look cheap.
    let expected = if watched { workload::SIGNALS } else { 0 };
    let recorded = tracer.count_signals(&output)?;
    ensure!(recorded == expected, "recorded {recorded} signals in place of {expected}");
    Ok(figures)
}
