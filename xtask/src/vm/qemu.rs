//! Boots a guest with no network and no disk, and reads its console.

use std::{
    io::{BufRead as _, BufReader},
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};

pub const PROGRAM: &str = "qemu-system-x86_64";

/// An oops becomes a panic, and a panic a reboot, which ends QEMU.
const KERNEL_OPTIONS: &str = "console=ttyS0 quiet oops=panic panic=-1";

/// What `timeout` exits with when the time is up.
const TIMED_OUT: i32 = 124;

#[derive(Clone, Copy)]
pub enum Qemu {
    Kvm,
    Tcg,
}

impl Qemu {
    /// Chooses KVM if it can take `kernel` as far as the panic over a missing root.
    ///
    /// Under some hypervisors `/dev/kvm` opens well and the guest then hangs.
    pub fn probe(kernel: &Path) -> Self {
        let mut boot = Self::Kvm.command(kernel, Duration::from_secs(5));
        let works = boot.output().is_ok_and(|output| {
            output.status.success()
                && String::from_utf8_lossy(&output.stdout).contains("Unable to mount root")
        });
        if works { Self::Kvm } else { Self::Tcg }
    }

    pub fn accelerator(self) -> &'static str {
        match self {
            Self::Kvm => "kvm",
            Self::Tcg => "tcg",
        }
    }

    /// Shows the console until the guest ends, and returns its lines.
    pub fn boot(self, kernel: &Path, initramfs: &Path, limit: Duration) -> Result<Vec<String>> {
        let mut qemu = self
            .command(kernel, limit)
            .arg("-initrd")
            .arg(initramfs)
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start QEMU")?;
        let console = BufReader::new(qemu.stdout.take().context("QEMU has no output")?);
        let lines = console
            .split(b'\n')
            .map_while(Result::ok)
            .map(|line| String::from_utf8_lossy(&line).trim_end().to_owned())
            .inspect(|line| println!("{line}"))
            .collect();

        let status = qemu.wait()?;
        ensure!(status.code() != Some(TIMED_OUT), "no end within {limit:?}");
        ensure!(status.success(), "QEMU failed ({status})");
        Ok(lines)
    }

    fn command(self, kernel: &Path, limit: Duration) -> Command {
        let mut command = Command::new("timeout");
        command
            .args(["--foreground", "--kill-after=5"])
            .arg(limit.as_secs().to_string())
            .args([PROGRAM, "-accel", self.accelerator(), "-cpu", "max"])
            .args(["-smp", "2", "-m", "1024", "-nic", "none"])
            .args(["-nodefaults", "-no-reboot", "-display", "none"])
            .args(["-serial", "stdio", "-append", KERNEL_OPTIONS, "-kernel"])
            .arg(kernel)
            .stdin(Stdio::null());
        command
    }
}
