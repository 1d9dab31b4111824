//! The guests with real supervisors: systemd, Docker with Compose, Podman and a kubelet.

use std::{
    fs,
    hash::{DefaultHasher, Hash as _, Hasher as _},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use super::{
    Job, initramfs,
    programs::Programs,
    qemu::{Machine, Processor},
    run_tests,
};
use crate::host;

/// The guest that runs most of the suite, in one boot.
pub const SUPERVISORS: &str = "supervisors";
/// The guest that runs the flight recorder over three boots.
pub const REBOOTS: &str = "reboots";

const MAKE_DISK: &str = include_str!("supervisors/disk.sh");
const INIT: &str = include_str!("supervisors/init.sh");
const RUN: &str = include_str!("supervisors/run.sh");

/// What `disk.sh` takes from the caller's environment.
const KEPT: &[&str] = &["PATH", "http_proxy", "https_proxy"];

/// Whether the guest `name` is one of these.
pub fn has_disk(name: &str) -> bool {
    matches!(name, SUPERVISORS | REBOOTS)
}

/// The folder with the guest's disk and kernel, which are made unless they are in `cache`.
pub fn fetch(cache: &Path) -> Result<PathBuf> {
    let mut recipe = DefaultHasher::new();
    MAKE_DISK.hash(&mut recipe);
    let folder = cache.join(format!("{SUPERVISORS}-{:016x}", recipe.finish()));
    if !folder.exists() {
        eprintln!("making {}", folder.display());
        // Beside the folder, so that a rename makes it appear whole.
        let scratch = tempfile::tempdir_in(cache)?;
        let mut script = host::as_root("sh", KEPT);
        host::run(script.args(["-c", MAKE_DISK]).current_dir(&scratch), "making the guest")?;
        fs::rename(&scratch, &folder)?;
    }
    Ok(folder)
}

/// The boots in which the guest `name` does `job`, on a copy of the disk in `folder`.
pub fn boots(
    name: &str,
    folder: &Path,
    programs: &Programs,
    job: &Job,
    scratch: &Path,
) -> Result<Vec<Machine>> {
    let disk = scratch.join(name);
    host::run(Command::new("cp").arg(folder.join("disk")).arg(&disk), "copying the disk")?;
    let run = scratch.join("run.sh");
    fs::write(&run, RUN)?;
    let files = [
        ("run.sh", run.as_path()),
        ("busybox", &programs.busybox),
        ("fixture", &programs.fixture),
        ("orders", &programs.orders),
        ("signal-trace.deb", &programs.deb),
        ("signal-trace.tar.gz", &programs.tarball),
        ("supervisor-tests", &programs.supervisor_tests),
    ];
    let boot = |steps: &Vec<String>| {
        Ok(Machine {
            name: name.into(),
            processor: Processor::X86_64,
            kernel: folder.join("vmlinuz"),
            initramfs: initramfs::write(scratch, INIT, &files, &steps.join("\n"))?,
            disk: Some(disk.clone()),
            memory: "3G",
        })
    };
    steps(name, job).iter().map(boot).collect()
}

/// The commands of each boot. `run.sh` defines what they call, and ends them at the first failure.
fn steps(name: &str, job: &Job) -> Vec<Vec<String>> {
    let tests = |threads, filters: &[&str]| run_tests("supervisor-tests", threads, filters);
    let together = |filter| tests(6, &[filter, "--skip", "alone::", "--skip", "reboot::"]);
    let (prepare, reboot) = (String::from("prepare"), String::from("reboot_afterwards"));
    match (name, job) {
        (_, Job::Exec(command)) => vec![vec![prepare, format!("set +eu; {command}")]],
        (REBOOTS, Job::Tests(None | Some(""))) => vec![
            vec![prepare, tests(1, &["reboot::first"]), reboot.clone()],
            vec!["booted".into(), tests(2, &["reboot::second"]), reboot],
            vec!["without_containers".into(), tests(1, &["reboot::third"])],
        ],
        // Each of its tests needs those before it.
        (REBOOTS, _) => Vec::new(),
        (_, Job::Tests(None | Some(""))) => {
            vec![vec![prepare, together(""), tests(1, &["alone::"])]]
        }
        (_, Job::Tests(Some(filter))) if filter.starts_with("alone") => {
            vec![vec![prepare, tests(1, &[filter])]]
        }
        (_, Job::Tests(Some(filter))) => vec![vec![prepare, together(filter)]],
    }
}
