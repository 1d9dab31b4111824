//! Boots a guest with no network, and reads its console.

use std::{
    io::{BufRead as _, BufReader},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

pub const PROGRAM: &str = "qemu-system-x86_64";
pub const PROGRAM_FOR_ARM64: &str = "qemu-system-aarch64";

const KERNEL_OPTIONS: &[&str] = &[
    "quiet",
    // An oops becomes a panic, and a panic a reboot, which ends QEMU.
    "oops=panic panic=-1",
    // The guests have no policy for it.
    "selinux=0",
    // Defences that are slow to emulate. At a random address, a program is translated anew each run.
    "mitigations=off norandmaps init_on_alloc=0 audit=0",
];

/// What `timeout` exits with when the time is up.
const TIMED_OUT: i32 = 124;

/// The newer a processor, the slower it is to emulate.
#[derive(Clone, Copy)]
pub enum Processor {
    X86_64,
    Arm64,
    /// One that signs return addresses, with a hash that is quick to emulate.
    SigningArm64,
}

impl Processor {
    /// The program and the arguments that emulate it, and the name of the serial port beside it.
    fn hardware(self) -> (Vec<&'static str>, &'static str) {
        let model = match self {
            Self::X86_64 => return (vec![PROGRAM, "-cpu", "qemu64"], "ttyS0"),
            Self::Arm64 => "neoverse-n1",
            Self::SigningArm64 => "max,pauth-impdef=on,sve=off",
        };
        // Its clock counts instructions, so the tests' deadlines hold however busy the host is.
        (
            vec![PROGRAM_FOR_ARM64, "-machine", "virt", "-icount", "shift=1", "-cpu", model],
            "ttyAMA0",
        )
    }
}

/// One boot of a guest.
pub struct Machine {
    pub name: String,
    pub processor: Processor,
    pub kernel: PathBuf,
    pub initramfs: PathBuf,
    pub disk: Option<PathBuf>,
    pub memory: &'static str,
    /// Where it is on, Debian 12's Docker starts no container unless the disk has its parser.
    pub has_apparmor: bool,
}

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
        let mut boot = Self::Kvm.command(Processor::X86_64, kernel, Duration::from_secs(5), false);
        let works = boot.args(["-m", "1G"]).output().is_ok_and(|output| {
            output.status.success()
                && String::from_utf8_lossy(&output.stdout).contains("Unable to mount root")
        });
        if works { Self::Kvm } else { Self::Tcg }
    }

    fn accelerator(self) -> &'static str {
        match self {
            Self::Kvm => "kvm",
            Self::Tcg => "tcg",
        }
    }

    /// Emulated processors spend much of their time waiting for one another.
    fn cpus(self) -> &'static str {
        match self {
            Self::Kvm => "2",
            Self::Tcg => "1",
        }
    }

    /// Shows the console until the guest ends, and returns its lines.
    pub fn boot(self, machine: &Machine, limit: Duration) -> Result<Vec<String>> {
        let Machine { name, memory, .. } = machine;
        let mut qemu =
            self.command(machine.processor, &machine.kernel, limit, machine.has_apparmor);
        qemu.args(["-smp", self.cpus(), "-m", memory, "-initrd"]).arg(&machine.initramfs);
        if let Some(disk) = &machine.disk {
            // The one kind of disk that the kernel drives with no module.
            let file = disk.display().to_string().replace(',', ",,");
            qemu.args(["-device", "nvme,drive=disk,serial=disk", "-drive"]);
            qemu.arg(format!("id=disk,if=none,format=raw,cache=unsafe,file={file}"));
        }

        eprintln!("booting {name} with {}", self.accelerator());
        let began = Instant::now();
        let mut qemu = qemu.stdout(Stdio::piped()).spawn().context("cannot start QEMU")?;
        let console = BufReader::new(qemu.stdout.take().context("QEMU has no output")?);
        let lines = console
            .split(b'\n')
            .map_while(Result::ok)
            .map(|line| String::from_utf8_lossy(&line).trim_end().to_owned())
            .inspect(|line| println!("{name} {:3}s| {line}", began.elapsed().as_secs()))
            .collect();

        let status = qemu.wait()?;
        ensure!(status.code() != Some(TIMED_OUT), "no end within {limit:?}");
        ensure!(status.success(), "QEMU failed ({status})");
        Ok(lines)
    }

    fn command(
        self,
        processor: Processor,
        kernel: &Path,
        limit: Duration,
        has_apparmor: bool,
    ) -> Command {
        let (hardware, port) = processor.hardware();
        let options = format!(
            "console={port} apparmor={} {}",
            u8::from(has_apparmor),
            KERNEL_OPTIONS.join(" ")
        );
        let mut command = Command::new("timeout");
        command
            .args(["--foreground", "--kill-after=5"])
            .arg(limit.as_secs().to_string())
            .args(hardware)
            .args(["-accel", self.accelerator(), "-nic", "none"])
            .args(["-nodefaults", "-no-reboot", "-display", "none"])
            .args(["-serial", "stdio", "-append", &options, "-kernel"])
            .arg(kernel)
            .stdin(Stdio::null());
        command
    }
}
