//! Installs the tool in each way that a user can, outside the checkout, and has it trace a stop.

use std::{
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context as _, Result, ensure};
use serde_json::Value;
use xshell::{Cmd, Shell, cmd};

use super::{VERSION, bundle};
use crate::{
    arch::Arch,
    host,
    workspace::{TOOL, Workspace},
};

const EBPF: &str = "signal-trace-ebpf";

pub fn all(workspace: &Workspace, tarball: &Path, deb: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (sh, here) = (&workspace.sh.clone(), scratch.path());
    sh.change_dir(here);

    cmd!(sh, "tar -xf {tarball}").run()?;
    traces_a_stop(&here.join(bundle::name(Arch::Host)).join(TOOL)).context("from the tarball")?;
    cmd!(sh, "dpkg-deb --extract {deb} deb").run()?;
    traces_a_stop(&here.join("deb/usr/bin").join(TOOL)).context("from the Debian package")?;

    // Cargo would take what it built from another commit for up to date.
    cmd!(workspace.sh, "cargo clean --package {EBPF} --package {TOOL}").run()?;
    // A BPF linker is put out of reach. Only if there is one: a new PATH rebuilds the C dependencies.
    if cmd!(sh, "bpf-linker --version").output().is_ok() {
        symlink("/bin/false", here.join("bpf-linker"))?;
        sh.set_var("PATH", format!("{}:{}", here.display(), sh.var("PATH")?));
    }
    traces_a_stop(&from_git(sh, &workspace.root)?).context("from git")?;
    traces_a_stop(&from_crates(sh, workspace)?).context("from the packaged crates")
}

/// This installs the last commit.
fn from_git(sh: &Shell, checkout: &Path) -> Result<PathBuf> {
    let commit = cmd!(sh, "git -C {checkout} rev-parse HEAD").read()?;
    install(sh, "git", cmd!(sh, "cargo install --git file://{checkout} --rev {commit} {TOOL}"))
}

fn from_crates(sh: &Shell, workspace: &Workspace) -> Result<PathBuf> {
    cmd!(workspace.sh, "cargo package --no-verify --allow-dirty -p {EBPF} -p {TOOL}").run()?;
    for name in [EBPF, TOOL] {
        let (target, folder) = (&workspace.target, format!("{name}-{VERSION}"));
        cmd!(sh, "tar -xf {target}/package/{folder}.crate").run()?;
        for file in ["LICENSE-APACHE", "LICENSE-MIT", "README.md"] {
            ensure!(sh.path_exists(Path::new(&folder).join(file)), "{name} has no {file}");
        }
    }
    // The one crate stands in for its published self. Every other version stays as it is locked.
    let patch = format!("[patch.crates-io]\n{EBPF}.path = '{EBPF}-{VERSION}'\n");
    sh.write_file(".cargo/config.toml", patch)?;
    cmd!(sh, "cargo fetch --manifest-path {TOOL}-{VERSION}/Cargo.toml").run()?;
    install(sh, "crates", cmd!(sh, "cargo install --path {TOOL}-{VERSION}"))
}

/// With the workspace's own debug profile and target directory, so that little is compiled again.
fn install(sh: &Shell, root: &str, cargo: Cmd<'_>) -> Result<PathBuf> {
    let cargo = cargo.args(["--locked", "--debug", "--root", root]);
    let cargo = cargo.env("CARGO_PROFILE_DEV_DEBUG", "line-tables-only");
    cargo.arg(format!("--config=profile.dev.package.{TOOL}.debug=false")).run()?;
    Ok(sh.current_dir().join(root).join("bin").join(TOOL))
}

/// As a user with a name and as one without, since a static build can fail at looking either up.
fn traces_a_stop(tool: &Path) -> Result<()> {
    for (user, uid) in [("nobody", 65534), ("54321", 54321)] {
        let mut trace = host::as_root(tool, &[]);
        trace.args(["--json", "--user", user, "--", "/bin/sh", "-c", "sleep 60 & kill $!; wait"]);
        let output = trace.stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "the tool failed ({})", output.status);
        let lines = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
        let lines: Vec<Value> = lines.collect::<Result<_, _>>()?;
        let is_the_stop = |it: &Value| it["ending"] == "terminated" && it["process"]["uid"] == uid;
        ensure!(lines.iter().any(is_the_stop), "the stop is missing from {lines:#?}");
    }
    eprintln!("{} traced a stop", tool.display());
    Ok(())
}
