//! The guest with real supervisors: systemd, Docker with Compose, Podman and a kubelet.

use std::{
    fs,
    hash::{DefaultHasher, Hash as _, Hasher as _},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use super::{Job, initramfs, programs::Programs, qemu::Machine, run_tests};
use crate::{dist, host, workspace::Workspace};

pub const NAME: &str = "supervisors";

const MAKE_DISK: &str = include_str!("supervisors/disk.sh");
const INIT: &str = include_str!("supervisors/init.sh");
const RUN: &str = include_str!("supervisors/run.sh");

/// What `disk.sh` takes from the caller's environment.
const KEPT: &[&str] = &["PATH", "http_proxy", "https_proxy"];

/// The folder with the guest's disk and kernel, which are made unless they are in `cache`.
pub fn fetch(cache: &Path) -> Result<PathBuf> {
    let mut recipe = DefaultHasher::new();
    MAKE_DISK.hash(&mut recipe);
    let folder = cache.join(format!("{NAME}-{:016x}", recipe.finish()));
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

/// The boots that do `job`, one after the other on a copy of the disk in `folder`.
pub fn boots(
    workspace: &Workspace,
    folder: &Path,
    programs: &Programs,
    job: &Job,
    scratch: &Path,
) -> Result<Vec<Machine>> {
    let disk = scratch.join("disk");
    host::run(Command::new("cp").arg(folder.join("disk")).arg(&disk), "copying the disk")?;
    let run = scratch.join("run.sh");
    fs::write(&run, RUN)?;
    let (tarball, deb) = dist::package(workspace, &programs.tool, &scratch.join("dist"))?;
    let files = [
        ("run.sh", run.as_path()),
        ("busybox", &programs.busybox),
        ("fixture", &programs.fixture),
        ("signal-trace.deb", &deb),
        ("signal-trace.tar.gz", &tarball),
        ("supervisor-tests", &programs.supervisor_tests),
    ];
    let boot = |command: &String| {
        Ok(Machine {
            name: NAME.into(),
            kernel: folder.join("vmlinuz"),
            initramfs: initramfs::write(scratch, INIT, &files, command)?,
            disk: Some(disk.clone()),
            memory: "3G",
        })
    };
    commands(job).iter().map(boot).collect()
}

/// A command for each boot. `run.sh` defines what they call, and ends them at the first failure.
fn commands(job: &Job) -> Vec<String> {
    let tests = |threads, filters: &[&str]| run_tests("supervisor-tests", threads, filters);
    let together = |filter| tests(6, &[filter, "--skip", "alone::", "--skip", "reboot::"]);
    let with_reboots = |first: String| {
        vec![
            format!("{first}; {}; reboot_afterwards", tests(1, &["reboot::first"])),
            format!("booted; {}; reboot_afterwards", tests(2, &["reboot::second"])),
            tests(1, &["reboot::third"]),
        ]
    };
    match job {
        Job::Exec(command) => vec![format!("prepare; set +eu; {command}")],
        Job::Tests(None | Some("")) => {
            with_reboots(format!("prepare; {}; {}", together(""), tests(1, &["alone::"])))
        }
        Job::Tests(Some("reboot")) => with_reboots("prepare".into()),
        Job::Tests(Some(filter)) if filter.starts_with("alone") => {
            vec![format!("prepare; {}", tests(1, &[filter]))]
        }
        Job::Tests(Some(filter)) => vec![format!("prepare; {}", together(filter))],
    }
}
