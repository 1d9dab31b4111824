//! The guests with real supervisors: systemd, Docker with Compose, Podman and a kubelet.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{
    Job, disk, initramfs,
    programs::Programs,
    qemu::{Machine, Processor},
    run_tests,
};

/// The guest that runs most of the suite, in one boot.
pub const SUPERVISORS: &str = "supervisors";
/// The guest that runs the flight recorder over three boots.
pub const REBOOTS: &str = "reboots";
/// The guest that is a Kubernetes cluster.
pub const CLUSTER: &str = "cluster";
/// The guest that runs the shipped unit and pod without each of their privileges.
pub const PRIVILEGES: &str = "privileges";

const MAKE_DISK: &str = include_str!("supervisors/disk.sh");
const INIT: &str = include_str!("supervisors/init.sh");
const RUN: &str = include_str!("supervisors/run.sh");
const FORM_CLUSTER: &str = include_str!("supervisors/cluster.sh");

/// The release that these guests run.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Debian {
    #[value(name = "12")]
    Bookworm,
    #[value(name = "13")]
    Trixie,
}

/// Whether the guest `name` is one of these.
pub fn has_disk(name: &str) -> bool {
    matches!(name, SUPERVISORS | REBOOTS) || is_full(name)
}

/// Whether the guest `name` has `apparmor_parser` and all of Kubernetes, which the default guests are spared.
fn is_full(name: &str) -> bool {
    matches!(name, CLUSTER | PRIVILEGES)
}

/// The folder with the disk and kernel of the guest `name`, which are made unless they are in `cache`.
pub fn fetch(cache: &Path, name: &str, debian: Debian) -> Result<PathBuf> {
    let size = if is_full(name) { "full" } else { "lean" };
    let release = match debian {
        Debian::Bookworm => "bookworm",
        Debian::Trixie => "trixie",
    };
    disk::fetch(cache, MAKE_DISK, &[release, size])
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
    disk::copy(folder, &disk)?;
    let (run, cluster) = (scratch.join("run.sh"), scratch.join("cluster.sh"));
    fs::write(&run, RUN)?;
    fs::write(&cluster, FORM_CLUSTER)?;
    let files = [
        ("run.sh", run.as_path()),
        ("cluster.sh", &cluster),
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
            has_apparmor: is_full(name),
        })
    };
    steps(name, job).iter().map(boot).collect()
}

/// The commands of each boot. `run.sh` defines what they call, and ends them at the first failure.
fn steps(name: &str, job: &Job) -> Vec<Vec<String>> {
    let tests = |threads, filters: &[&str]| run_tests("supervisor-tests", threads, filters);
    let apart = ["alone::", "reboot::", "cluster::", "privileges::"].map(|it| ["--skip", it]);
    let together = |filter| tests(6, &[&[filter], apart.as_flattened()].concat());
    // Those in the module that has the guest's name, whose own names begin with the filter.
    let its_own = |filter: Option<&str>| tests(1, &[&format!("{name}::{}", filter.unwrap_or(""))]);
    let (prepare, reboot) = (String::from("prepare"), String::from("reboot_afterwards"));
    match (name, job) {
        (CLUSTER, Job::Exec(command)) => {
            vec![vec![prepare, "form_cluster".into(), format!("set +eu; {command}")]]
        }
        (CLUSTER, Job::Tests(filter)) => {
            vec![vec![prepare, "form_cluster".into(), its_own(*filter)]]
        }
        (PRIVILEGES, Job::Tests(filter)) => vec![vec![prepare, its_own(*filter)]],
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
