//! The project's chores, as `cargo xtask COMMAND`.

mod arch;
mod bench;
mod demo;
mod dist;
mod ebpf;
mod host;
mod lint;
mod passthrough;
mod run;
mod test;
mod vm;
mod workspace;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::workspace::Workspace;

/// Builds, runs and tests signal-trace
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build the tool and start it, under sudo if it needs that
    Run(run::Args),
    /// Stop some well and badly behaved services, under the tool
    Demo(demo::Args),
    /// Install what the tests need, and run them
    Test(test::Args),
    /// Check formatting, lints and docs
    Lint,
    /// Build the BPF object from its source
    Ebpf(ebpf::Args),
    /// Run the tests that need other kernels or real supervisors, in QEMU
    Vm(vm::Args),
    /// Measure what tracing costs a process, beside other tracers
    Bench(bench::Args),
    /// Package the static binary as a tarball and a .deb
    Dist(dist::Args),

    // What the tasks above start as processes of their own.
    #[command(hide = true)]
    TestRunner(test::RunnerArgs),
    #[command(hide = true)]
    BenchMeasure(bench::Args),
    #[command(hide = true)]
    BenchWorkload(bench::workload::Args),
    #[command(hide = true)]
    DemoSupervisor(demo::SupervisorArgs),
}

impl Task {
    fn perform(self) -> Result<()> {
        match self {
            Self::Run(args) => run::main(&Workspace::find()?, &args),
            Self::Demo(args) => demo::main(&Workspace::find()?, &args),
            Self::DemoSupervisor(args) => demo::supervise(&args),
            Self::Test(args) => test::main(&Workspace::find()?, &args),
            Self::Lint => lint::main(&Workspace::find()?),
            Self::Ebpf(args) => ebpf::main(&Workspace::find()?, &args),
            Self::Vm(args) => vm::main(&Workspace::find()?, &args),
            Self::Bench(args) => bench::main(&Workspace::find()?, &args),
            Self::Dist(args) => dist::main(&Workspace::find()?, &args),
            Self::TestRunner(args) => test::runner(&args),
            Self::BenchMeasure(args) => bench::measure(&args),
            Self::BenchWorkload(args) => bench::workload::serve(&args),
        }
    }
}

fn main() -> ExitCode {
    match Task::parse().perform() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
