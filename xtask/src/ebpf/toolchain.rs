//! The pinned BPF toolchain, set up so that the same source gives the same bytes anywhere.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use cargo_metadata::{CargoOpt, MetadataCommand};
use xshell::{Cmd, Shell, cmd};

use super::sysroot::Sysroot;
use crate::workspace::Workspace;

pub const RUST: &str = "1.95.0";
/// The last release that borrows rustc's LLVM. Later ones need the system's.
const BPF_LINKER: &str = "0.10.4";
const TARGET: &str = "bpfel-unknown-none";

pub struct Toolchain<'a> {
    sh: &'a Shell,
    sysroot: Sysroot,
    rustflags: String,
}

impl<'a> Toolchain<'a> {
    /// Fetches whatever is missing.
    pub fn install(workspace: &'a Workspace) -> Result<Self> {
        let sh = &workspace.sh;
        let version = cmd!(sh, "rustc --version").read()?;
        ensure!(
            version.split(' ').nth(1) == Some(RUST),
            "the BPF programs are built with Rust {RUST}, and this is {version}\n\
             Run `rustup toolchain install {RUST}`, then `cargo +{RUST} xtask …`.\n\
             Building, running and testing the tool do not need it."
        );
        let sysroot = Sysroot::assemble(workspace)?;
        let rustflags = [
            sysroot.flag(),
            format!("-Clinker={}", bpf_linker(workspace)?.display()),
            "-Clink-arg=--btf".to_owned(),
            // aya wants one named. The programs read no registers, so the object serves any.
            r#"--cfg=bpf_target_arch="x86_64""#.to_owned(),
            // The linker can still open "./…", so verifier logs quote the programs' source lines.
            format!("--remap-path-prefix={}=.", workspace.root.display()),
            format!("--remap-path-prefix={}=/crates", registry()?.display()),
        ];
        Ok(Self { sh, sysroot, rustflags: rustflags.join("\x1f") })
    }

    /// A cargo subcommand, such as `build` or `clippy`, aimed at the BPF programs.
    pub fn cargo(&self, subcommand: &str) -> Cmd<'a> {
        self.with_llvm(self.sysroot.build_from_source(cmd!(self.sh, "cargo {subcommand}"), "core"))
            .args(["--package=signal-trace-ebpf", "--features=programs"])
            .args(["--profile=bpf", "--target", TARGET])
            .env("CARGO_ENCODED_RUSTFLAGS", &self.rustflags)
            .env("CARGO_INCREMENTAL", "0")
    }

    pub fn objcopy(&self) -> Cmd<'a> {
        self.with_llvm(self.sh.cmd(&self.sysroot.objcopy))
    }

    /// Lets the linker and `objcopy` find rustc's LLVM, and no other.
    fn with_llvm(&self, command: Cmd<'a>) -> Cmd<'a> {
        command.env("LD_LIBRARY_PATH", &self.sysroot.llvm)
    }
}

fn bpf_linker(workspace: &Workspace) -> Result<PathBuf> {
    let root = workspace.cache()?.join(format!("bpf-linker-{BPF_LINKER}"));
    let linker = root.join("bin/bpf-linker");
    if !linker.exists() {
        // LLVM does its work, so optimising the linker itself only slows the installation.
        cmd!(workspace.sh, "cargo install bpf-linker@{BPF_LINKER}")
            .args(["--locked", "--debug", "--root"])
            .arg(root)
            .env_remove("CARGO_TARGET_DIR")
            .run()?;
    }
    Ok(linker)
}

/// The directory in which cargo unpacks the programs' dependencies.
fn registry() -> Result<PathBuf> {
    let metadata = MetadataCommand::new()
        .features(CargoOpt::AllFeatures)
        .other_options([format!("--filter-platform={TARGET}")])
        .exec()?;
    let aya = metadata.packages.iter().find(|it| it.name == "aya-ebpf");
    let registry = aya.and_then(|aya| aya.manifest_path.ancestors().nth(2));
    Ok(registry.context("cannot find aya-ebpf")?.into())
}
