//! `cargo xtask vm`: the tests that need another kernel, or real supervisors.

mod arm64;
mod bare;
mod console;
mod disk;
mod initramfs;
mod kernel;
mod programs;
mod qemu;
mod supervisors;

use std::{
    iter,
    num::NonZeroUsize,
    panic,
    path::{Path, PathBuf},
    sync::Mutex,
    thread,
    time::Duration,
};

use anyhow::{Context as _, Result, ensure};

use self::{
    programs::Programs,
    qemu::{Machine, Qemu},
    supervisors::{CLUSTER, Debian, PRIVILEGES, REBOOTS, SUPERVISORS, has_disk},
};
use crate::{
    host::apt::{self, Need},
    workspace::Workspace,
};

const NEEDS: &[Need] = &[
    apt::GO,
    apt::STATIC_BUSYBOX,
    Need::program("mke2fs", "e2fsprogs"),
    Need::program("mmdebstrap", "mmdebstrap"),
    Need::program(qemu::PROGRAM, "qemu-system-x86"),
];

#[derive(clap::Args)]
pub struct Args {
    /// A guest to boot: "supervisors", "reboots", "cluster", "privileges", "arm64", or the series of a kernel
    #[arg(long, alias = "kernel", value_name = "NAME")]
    #[arg(default_values = [SUPERVISORS, REBOOTS, "6.12", "6.1"])]
    guest: Vec<String>,
    /// The release of Debian in the guests that have supervisors
    #[arg(long, value_name = "RELEASE", default_value = "13")]
    debian: Debian,
    /// Run this shell command in the guest, in place of the tests
    #[arg(long, value_name = "COMMAND", conflicts_with = "filter")]
    exec: Option<String>,
    /// Use this static build of the tool
    #[arg(long, value_name = "FILE")]
    tool: Option<PathBuf>,
    /// Give up on a boot after this many seconds
    #[arg(long, value_name = "SECONDS", default_value_t = 900)]
    #[arg(default_value_ifs = [CLUSTER, PRIVILEGES, arm64::NAME].map(|slow| ("guest", slow, "3600")))]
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
    let job = args.exec.as_deref().map_or(Job::Tests(args.filter.as_deref()), Job::Exec);
    let scratch = workspace.scratch()?;
    let (guests, qemu) = if args.guest.iter().any(|name| name == arm64::NAME) {
        ensure!(args.guest.len() == 1, "the guest arm64 runs alone: it has a tool of its own");
        (vec![arm64::boots(workspace, args.tool.as_deref(), &job, scratch.path())?], Qemu::Tcg)
    } else {
        let guests = prepare(workspace, args, &job, scratch.path())?;
        let qemu = Qemu::probe(&guests.iter().flatten().next().context("nothing to boot")?.kernel);
        (guests, qemu)
    };
    let run = |machine: &Machine| {
        let console = qemu.boot(machine, Duration::from_secs(args.timeout));
        let passed = console.and_then(|lines| console::judge(&lines)).and_then(|passed| {
            ensure!(passed > 0 || !matches!(job, Job::Tests(None)), "no test ran");
            Ok(passed)
        });
        passed.with_context(|| format!("guest {}", machine.name))
    };
    let results: Vec<Result<usize>> = on_each_core(&guests, |boots| boots.iter().map(run).sum());

    let failures = results.iter().filter_map(|result| result.as_ref().err());
    let failures: Vec<_> = failures.map(|error| format!("{error:#}")).collect();
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    ensure!(args.exec.is_some() || results.iter().flatten().sum::<usize>() > 0, "no test ran");
    Ok(())
}

/// The boots of each guest.
fn prepare(
    workspace: &Workspace,
    args: &Args,
    job: &Job,
    scratch: &Path,
) -> Result<Vec<Vec<Machine>>> {
    let cache = workspace.cache()?;
    let disk = |name: &String| {
        has_disk(name).then(|| supervisors::fetch(&cache, name, args.debian)).transpose()
    };
    let (programs, disks) = thread::scope(|scope| {
        let disks = scope.spawn(|| args.guest.iter().map(disk).collect::<Result<Vec<_>>>());
        (Programs::build(workspace, args.tool.as_deref(), scratch), join(disks))
    });
    let (programs, disks) = (programs?, disks?);
    let boots = |(name, disk): (&String, Option<PathBuf>)| match disk {
        Some(disk) => supervisors::boots(name, &disk, &programs, job, scratch),
        _ => Ok(vec![bare::boot(name, &kernel::fetch(workspace, name)?, &programs, job, scratch)?]),
    };
    args.guest.iter().zip(disks).map(boots).collect()
}

/// Does `work` on the items in their order, as many at once as there are cores.
fn on_each_core<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let queue = Mutex::new(items.iter());
    let worker = || iter::from_fn(|| queue.lock().ok()?.next()).map(&work).collect::<Vec<_>>();
    let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    thread::scope(|scope| {
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(worker)).collect();
        workers.into_iter().flat_map(join).collect()
    })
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
