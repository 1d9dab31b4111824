//! The project's chores, as `cargo xtask COMMAND`.

mod ebpf;
mod workspace;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::workspace::Workspace;

/// Builds, runs and tests signal-trace
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build the BPF object from its source
    Ebpf(ebpf::Args),
}

impl Task {
    fn perform(self) -> Result<()> {
        match self {
            Self::Ebpf(args) => ebpf::main(&Workspace::find()?, &args),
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
