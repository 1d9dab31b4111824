//! `cargo xtask dist`: the static binary, as a tarball and a Debian package.

mod bundle;
mod check;
mod deb;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::cmd;

use self::bundle::Bundle;
use crate::{
    arch::Arch,
    host::apt::{self, Need},
    workspace::Workspace,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

const NEEDS: &[Need] = &[
    Need::program("dpkg-deb", "dpkg"),
    Need::program("git", "git"),
    Need::program("strip", "binutils"),
];

#[derive(clap::Args)]
pub struct Args {
    /// The processor that the packages are for
    #[arg(long, value_name = "NAME", default_value = "host")]
    arch: Arch,
    /// Then check that the packages and `cargo install` each give a tool that works
    #[arg(long)]
    check: bool,
    /// Package this static build of the tool
    #[arg(long, value_name = "FILE")]
    tool: Option<PathBuf>,
}

pub fn main(workspace: &Workspace, args: &Args) -> Result<()> {
    ensure!(
        !args.check || args.arch == Arch::Host,
        "--check traces on this kernel; `cargo xtask vm --guest arm64` tests the package for arm64"
    );
    let tool = workspace.static_tool(args.arch, args.tool.as_deref())?;
    let out = workspace.target.join(if args.arch == Arch::Host { "dist" } else { "dist-arm64" });
    let (tarball, deb) = package(workspace, args.arch, &tool, &out)?;
    println!("{}\n{}", tarball.display(), deb.display());
    if args.check { check::all(workspace, &tarball, &deb) } else { Ok(()) }
}

/// Makes `out` a folder with the tarball and the Debian package of `tool`, and returns the two.
pub fn package(
    workspace: &Workspace,
    arch: Arch,
    tool: &Path,
    out: &Path,
) -> Result<(PathBuf, PathBuf)> {
    let sh = &workspace.sh;
    apt::require(sh, NEEDS)?;
    arch.prepare(sh)?;
    // tar and dpkg-deb then give the same bytes for the same binary and commit.
    sh.set_var("SOURCE_DATE_EPOCH", cmd!(sh, "git log -1 --format=%ct").quiet().read()?);

    let bundle = Bundle::gather(workspace, arch, tool)?;
    sh.remove_path(out)?;
    sh.create_dir(out)?;
    Ok((bundle.pack(sh, out)?, deb::build(workspace, &bundle, out)?))
}
