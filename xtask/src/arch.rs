//! The processors that the tool can be built for, and what it takes to build for another's.

use std::{env::consts::ARCH, path::Path};

use anyhow::Result;
use xshell::{Cmd, Shell, cmd};

use crate::{
    ebpf::Sysroot,
    host::apt::{self, Need},
    workspace::Workspace,
};

/// What makes rustc link statically.
const STATIC: &str = "-Ctarget-feature=+crt-static";

const FOR_ARM64: &[Need] = &[
    Need::program("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu"),
    Need::script("aarch64-linux-gnu-gcc -print-file-name=libc.a | grep /", "libc6-dev-arm64-cross"),
    Need::program("qemu-aarch64", "qemu-user"),
];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Arch {
    /// This machine's
    Host,
    /// 64-bit Arm, with a cross compiler
    #[value(alias = "aarch64")]
    Arm64,
}

impl Arch {
    /// As `uname -m` has it.
    pub fn machine(self) -> &'static str {
        match self {
            Self::Host => ARCH,
            Self::Arm64 => "aarch64",
        }
    }

    pub fn in_debian(self, sh: &Shell) -> Result<String> {
        Ok(match self {
            Self::Host => cmd!(sh, "dpkg --print-architecture").read()?,
            Self::Arm64 => "arm64".into(),
        })
    }

    /// As Cargo's `--target` takes it.
    pub fn target(self) -> &'static str {
        match self {
            Self::Host => "host-tuple",
            Self::Arm64 => "aarch64-unknown-linux-gnu",
        }
    }

    /// Installs what [`Self::gnu`] and [`Self::run`] need.
    pub fn prepare(self, sh: &Shell) -> Result<()> {
        apt::require(sh, if self == Self::Arm64 { FOR_ARM64 } else { &[] })
    }

    /// The name of a program of the GNU toolchain, such as `strip`.
    pub fn gnu(self, program: &str) -> String {
        match self {
            Self::Host => program.into(),
            Self::Arm64 => format!("aarch64-linux-gnu-{program}"),
        }
    }

    /// Runs a static program on this machine.
    pub fn run<'a>(self, sh: &'a Shell, program: &Path) -> Cmd<'a> {
        match self {
            Self::Host => sh.cmd(program),
            Self::Arm64 => cmd!(sh, "qemu-aarch64 {program}"),
        }
    }

    /// A `cargo build` of static programs, with further flags for rustc.
    pub fn build<'a>(self, workspace: &'a Workspace, flags: &[&str]) -> Result<Cmd<'a>> {
        let (sh, target) = (&workspace.sh, self.target());
        let mut cargo = cmd!(sh, "cargo build --target {target}");
        let mut flags: Vec<_> = [STATIC].iter().chain(flags).map(ToString::to_string).collect();
        if self != Self::Host {
            self.prepare(sh)?;
            cargo = cargo.arg(format!("--config=target.{target}.linker='{}'", self.gnu("gcc")));
            if !has_standard_library(sh, target)? {
                eprintln!(
                    "rustup has no standard library for {target}, so it is built from source"
                );
                let sysroot = Sysroot::assemble(workspace)?;
                flags.push(sysroot.flag());
                cargo = sysroot.build_from_source(cargo, "std,panic_unwind");
            }
        }
        Ok(cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f")))
    }
}

/// Asks rustup for it, if it is missing.
fn has_standard_library(sh: &Shell, target: &str) -> Result<bool> {
    let folder = cmd!(sh, "rustc --print target-libdir --target {target}").read()?;
    // Behind a firewall that drops packets, rustup waits for minutes.
    let fetch = cmd!(sh, "timeout --foreground 120 rustup target add {target}");
    Ok(sh.path_exists(&folder) || fetch.run().is_ok() && sh.path_exists(&folder))
}
