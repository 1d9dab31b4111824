//! `cargo xtask vm`: the tests that need another kernel, or real supervisors.

mod bare;
mod console;
mod initramfs;
mod kernel;
mod programs;
mod qemu;
mod supervisors;

use std::{panic, path::PathBuf, thread, time::Duration};

use anyhow::{Context as _, Result, ensure};

use self::{
    programs::Programs,
    qemu::{Machine, Qemu},
};
use crate::{
    host::apt::{self, Need},
    workspace::Workspace,
};

const NEEDS: &[Need] = &[
    apt::STATIC_BUSYBOX,
    Need::program("mke2fs", "e2fsprogs"),
    Need::program("mmdebstrap", "mmdebstrap"),
    Need::program(qemu::PROGRAM, "qemu-system-x86"),
];

#[derive(clap::Args)]
pub struct Args {
    /// A guest to boot: the series of a kernel, or "supervisors"
    #[arg(long, alias = "kernel", value_name = "NAME")]
    #[arg(default_values = ["6.1", "6.12", supervisors::NAME])]
    guest: Vec<String>,
    /// Run this shell command in the guest, in place of the tests
    #[arg(long, value_name = "COMMAND", conflicts_with = "filter")]
    exec: Option<String>,
    /// Use this static build of the tool
    #[arg(long, value_name = "FILE")]
    tool: Option<PathBuf>,
    /// Give up on a boot after this many seconds
    #[arg(long, value_name = "SECONDS", default_value_t = 900)]
    timeout: u64,
    /// Run the tests whose names contain this; '' for all
    filter: Option<String>,
}

/// What a guest is to do.
enum Job<'a> {
    Exec(&'a str),
    Tests(Option<&'a str>),
}

pub fn main(workspace: &Workspace, args: &Args) -> Result<()> {
    ensure!(cfg!(target_arch = "x86_64"), "this takes an x86_64 host");
    apt::require(&workspace.sh, NEEDS)?;
    let (supervised, series): (Vec<_>, Vec<_>) =
        args.guest.iter().partition(|name| *name == supervisors::NAME);
    let kernels = series.iter().map(|it| kernel::fetch(workspace, it));
    let kernels = kernels.collect::<Result<Vec<_>>>()?;
    let cache = workspace.cache()?;
    let (programs, disk) = thread::scope(|scope| {
        let disk = scope.spawn(|| supervised.first().map(|_| supervisors::fetch(&cache)));
        (Programs::build(workspace, args.tool.as_deref()), join(disk).transpose())
    });
    let (programs, scratch) = (programs?, workspace.scratch()?);

    let job = args.exec.as_deref().map_or(Job::Tests(args.filter.as_deref()), Job::Exec);
    let bare = series.iter().zip(&kernels);
    let bare = bare.map(|(name, kernel)| bare::boot(name, kernel, &programs, &job, scratch.path()));
    let bare = bare.collect::<Result<Vec<_>>>()?;
    let boots =
        disk?.map(|disk| supervisors::boots(workspace, &disk, &programs, &job, scratch.path()));
    let boots = boots.transpose()?.unwrap_or_default();

    let qemu = Qemu::probe(&bare.iter().chain(&boots).next().context("no guest")?.kernel);
    let run = |machine: &Machine| {
        let console = qemu.boot(machine, Duration::from_secs(args.timeout));
        let passed = console.and_then(|lines| console::judge(&lines)).and_then(|passed| {
            ensure!(passed > 0 || !matches!(job, Job::Tests(None)), "no test ran");
            Ok(passed)
        });
        passed.with_context(|| format!("guest {}", machine.name))
    };
    let results: Vec<_> = thread::scope(|scope| {
        let supervised = scope.spawn(|| boots.iter().map(run).sum());
        let mut results: Vec<_> = bare.iter().map(run).collect();
        results.push(join(supervised));
        results
    });

    let failures = results.iter().filter_map(|result| result.as_ref().err());
    let failures: Vec<_> = failures.map(|error| format!("{error:#}")).collect();
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    ensure!(args.exec.is_some() || results.iter().flatten().sum::<usize>() > 0, "no test ran");
    Ok(())
}

/// The shell command that runs the test executable `suite` with these arguments.
fn run_tests(suite: &str, threads: u8, arguments: &[&str]) -> String {
    let quoted = arguments.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''")));
    let arguments = quoted.collect::<Vec<_>>().join(" ");
    // Captured output is shown at the end, which a guest that hangs never reaches.
    format!("{suite} --nocapture --color never --test-threads {threads} {arguments}")
}

fn join<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
}
