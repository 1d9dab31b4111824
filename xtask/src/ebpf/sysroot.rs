//! A sysroot that has the source of `core`, and looks the same to cargo on every machine.
//!
//! Cargo hashes the path of `core` into every symbol. That path is relative, and so the same
//! everywhere, only when it is inside the sysroot. rustup cannot always put the source into the
//! real one, so the build uses a sysroot made of links.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde_json::json;
use xshell::{Cmd, cmd};

use super::toolchain::RUST;
use crate::workspace::Workspace;

/// Under the workspace's root even when the target directory is elsewhere, because the object
/// names source files relative to that root.
const PLACE: &str = "target/bpf-sysroot";

const LIBRARY: &str = "lib/rustlib/src/rust/library";

pub struct Sysroot {
    path: PathBuf,
    /// The directory of rustc's LLVM.
    pub llvm: PathBuf,
    /// The `llvm-objcopy` that comes with rustc, and so is pinned with it.
    pub objcopy: PathBuf,
}

impl Sysroot {
    pub fn assemble(workspace: &Workspace) -> Result<Self> {
        let sh = &workspace.sh;
        let real = PathBuf::from(cmd!(sh, "rustc --print sysroot").read()?);
        let host = cmd!(sh, "rustc --print host-tuple").read()?;
        let host = format!("lib/rustlib/{host}");

        let path = workspace.root.join(PLACE);
        for (tree, part) in [(&real, &*host), (&rust_src(workspace, &real)?, LIBRARY)] {
            relink(&tree.join(part), &path.join(part))
                .with_context(|| format!("cannot link {PLACE}/{part}"))?;
        }
        Ok(Self { path, llvm: real.join("lib"), objcopy: real.join(host).join("bin/rust-objcopy") })
    }

    /// What makes rustc use it.
    pub fn flag(&self) -> String {
        format!("--sysroot={}", self.path.display())
    }

    /// Has `cargo` build these crates of the standard library. Its rustflags must have [`Self::flag`].
    pub fn build_from_source<'a>(&self, cargo: Cmd<'a>, crates: &str) -> Cmd<'a> {
        // For build scripts, whose hashes go into those of their crates.
        let host = format!("host.rustflags = {}", json!([self.flag()]));
        cargo
            .arg(format!("-Zbuild-std={crates}"))
            .args(["-Zhost-config", "-Ztarget-applies-to-host", "--config", &host])
            .env("RUSTC_BOOTSTRAP", "1")
    }
}

fn relink(original: &Path, link: &Path) -> Result<()> {
    if !fs::read_link(link).is_ok_and(|old| old == original) {
        fs::create_dir_all(link.parent().context("no parent")?)?;
        fs::remove_file(link).ok();
        symlink(original, link)?;
    }
    Ok(())
}

/// A tree that has [`LIBRARY`]: rustup's, or conda-forge's where rustup cannot download.
fn rust_src(workspace: &Workspace, sysroot: &Path) -> Result<PathBuf> {
    let sh = &workspace.sh;
    let prefix = workspace.cache()?.join(format!("rust-src-{RUST}"));
    let installed = || {
        let has_source = |tree: &&Path| tree.join(LIBRARY).join("Cargo.lock").exists();
        [sysroot, &prefix].into_iter().find(has_source)
    };
    let installers = [
        // Behind a firewall that drops packets, rustup waits for minutes.
        cmd!(sh, "timeout --foreground 60 rustup component add rust-src"),
        cmd!(sh, "micromamba create --yes --quiet --prefix {prefix}")
            .args(["--override-channels", "--channel=conda-forge"])
            .arg(format!("rust-src={RUST}")),
    ];
    for installer in installers {
        if installed().is_none()
            && let Err(error) = installer.run()
        {
            eprintln!("warning: {error}");
        }
    }
    let tree = installed().context("cannot fetch rust-src with rustup or micromamba")?;
    Ok(tree.to_owned())
}
