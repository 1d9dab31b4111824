//! `cargo xtask dist`: the static binary, as a tarball and a Debian package.

mod bundle;
mod check;
mod deb;

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::cmd;

use self::bundle::Bundle;
use crate::{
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
    /// Then check that the packages and `cargo install` each give a tool that works
    #[arg(long)]
    check: bool,
    /// Package this static build of the tool
    #[arg(long, value_name = "FILE")]
    tool: Option<PathBuf>,
}

pub fn main(workspace: &Workspace, args: &Args) -> Result<()> {
    let tool = workspace.static_tool(args.tool.as_deref())?;
    let (tarball, deb) = package(workspace, &tool, &workspace.target.join("dist"))?;
    println!("{}\n{}", tarball.display(), deb.display());
    if args.check { check::all(workspace, &tarball, &deb) } else { Ok(()) }
}

/// Makes `out` a folder with the tarball and the Debian package of `tool`, and returns the two.
pub fn package(workspace: &Workspace, tool: &Path, out: &Path) -> Result<(PathBuf, PathBuf)> {
    let sh = &workspace.sh;
    apt::require(sh, NEEDS)?;
    // tar and dpkg-deb then give the same bytes for the same binary and commit.
    sh.set_var("SOURCE_DATE_EPOCH", cmd!(sh, "git log -1 --format=%ct").quiet().read()?);

    let bundle = Bundle::gather(workspace, tool)?;
    sh.remove_path(out)?;
    sh.create_dir(out)?;
    Ok((bundle.pack(sh, out)?, deb::build(workspace, &bundle, out)?))
}
