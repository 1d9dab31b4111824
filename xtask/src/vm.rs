//! `cargo xtask vm`: runs the kernel tests on older kernels, whose verifiers differ.

mod initramfs;
mod kernel;
mod qemu;

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, bail, ensure};
use xshell::cmd;

use self::qemu::Qemu;
use crate::{
    host::apt::{self, Need},
    workspace::{Executables, TESTS, TOOL, Workspace},
};

const TARGET: &str = "x86_64-unknown-linux-gnu";

const NEEDS: &[Need] = &[apt::STATIC_BUSYBOX, Need::program(qemu::PROGRAM, "qemu-system-x86")];

/// The tests that exercise the BPF programs. Under emulation the tool takes seconds to start, and
/// the rest of the suite is the same on any kernel.
const KERNEL_DEPENDENT: &str = "scenarios:: dispositions:: causes:: names::a_script names::a_process_that_renames \
    cgroups::members cgroups::a_process_born namespaces::the_whole_host namespaces::a_process_in";

#[derive(clap::Args)]
pub struct Args {
    /// The series of a kernel to boot
    #[arg(long, value_name = "SERIES", default_values = ["6.1", "6.12"])]
    kernel: Vec<String>,
    /// Run this shell command in the guest, in place of the tests
    #[arg(long, value_name = "COMMAND", conflicts_with = "filter")]
    exec: Option<String>,
    /// With --exec, use this static build of the tool and build nothing
    #[arg(long, value_name = "FILE", requires = "exec")]
    tool: Option<PathBuf>,
    /// Give up on a guest after this many seconds
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    timeout: u64,
    /// Run the tests whose names contain this; '' for all [default: those of the BPF programs]
    filter: Option<String>,
}

pub fn main(workspace: &Workspace, args: &Args) -> Result<()> {
    let sh = &workspace.sh;
    ensure!(cfg!(target_arch = "x86_64"), "this takes an x86_64 host");
    apt::require(sh, NEEDS)?;
    let kernels = args.kernel.iter().map(|it| kernel::fetch(workspace, it));
    let kernels = kernels.collect::<Result<Vec<_>>>()?;

    let mut programs = match &args.tool {
        Some(tool) => vec![(TOOL, tool.clone())],
        None => build(workspace)?,
    };
    let busybox = cmd!(sh, "sh -c 'command -v busybox'").read()?;
    programs.push(("busybox", busybox.into()));
    let scratch = workspace.scratch()?;
    let initramfs = scratch.path().join("initramfs");
    initramfs::write(&initramfs, &programs, &args.command())?;

    let qemu = Qemu::probe(&kernels[0]);
    let mut failures = Vec::new();
    for (series, kernel) in args.kernel.iter().zip(&kernels) {
        eprintln!("booting Linux {series} with {}", qemu.accelerator());
        let result = qemu
            .boot(kernel, &initramfs, Duration::from_secs(args.timeout))
            .and_then(|console| judge(&console, args.exec.is_none()));
        if let Err(error) = result {
            failures.push(format!("Linux {series}: {error:#}"));
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    Ok(())
}

impl Args {
    /// What the guest's shell is to run.
    fn command(&self) -> String {
        self.exec.clone().unwrap_or_else(|| {
            let quoted = |filter: &String| format!("'{}'", filter.replace('\'', r"'\''"));
            let filter = self.filter.as_ref().map_or(KERNEL_DEPENDENT.into(), quoted);
            // Captured output is shown at the end, which a guest that hangs never reaches.
            format!("kernel-tests --nocapture --color never --test-threads 3 {filter}")
        })
    }
}

/// Builds the guest's programs, which have no libraries to load there.
fn build(workspace: &Workspace) -> Result<Vec<(&'static str, PathBuf)>> {
    let built = Executables::build(
        cmd!(workspace.sh, "cargo build --release --target {TARGET}")
            .args(["--package", TOOL, "--bin", TOOL])
            .args(["--package", TESTS, "--bin", "fixture", "--test", "kernel"])
            .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static"),
    )?;
    Ok(vec![
        (TOOL, built.get(TOOL)?),
        ("fixture", built.get("fixture")?),
        ("kernel-tests", built.get("kernel")?),
    ])
}

/// Decides from what a guest printed whether it passed.
fn judge(console: &[String], expect_tests: bool) -> Result<()> {
    let word_after = |prefix| {
        let (_, rest) = console.iter().rev().find_map(|it| it.split_once(prefix))?;
        rest.split(' ').next()
    };
    let Some(status) = word_after("guest: exit status ") else {
        bail!("the guest crashed");
    };
    ensure!(status == "0", "exit status {status}");
    let passed = word_after("test result: ok. ").unwrap_or("0");
    ensure!(!expect_tests || passed != "0", "no test ran");
    Ok(())
}

#[cfg(test)]
mod tests {
    fn judge(console: &[&str]) -> Result<(), String> {
        let console: Vec<_> = console.iter().map(ToString::to_string).collect();
        super::judge(&console, true).map_err(|error| error.to_string())
    }

    const PASSED: &str = "test result: ok. 10 passed; 0 failed";
    const EMPTY: &str = "test result: ok. 0 passed; 0 failed";

    #[test]
    fn a_guest_passes_with_tests_and_a_clean_exit() {
        assert_eq!(judge(&[PASSED, "guest: exit status 0"]), Ok(()));
    }

    #[test]
    fn anything_less_fails() {
        for (console, why) in [
            (&[PASSED, "Kernel panic"], "the guest crashed"),
            (&[PASSED, "guest: exit status 139"], "exit status 139"),
            (&[EMPTY, "guest: exit status 0"], "no test ran"),
            (&["", "guest: exit status 0"], "no test ran"),
        ] {
            assert_eq!(judge(console), Err(why.to_owned()));
        }
    }
}
