//! The guests' programs. They are static, for the kernels' guests and the containers have no libraries.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::cmd;

use crate::{
    arch::Arch,
    dist,
    workspace::{Executables, TESTS, Workspace},
};

pub struct Programs {
    pub tool: PathBuf,
    pub tarball: PathBuf,
    pub deb: PathBuf,
    pub busybox: PathBuf,
    pub fixture: PathBuf,
    /// A Go service whose drain hangs.
    pub orders: PathBuf,
    pub kernel_tests: PathBuf,
    pub supervisor_tests: PathBuf,
}

impl Programs {
    /// Builds them, apart from the tool if one is given, and packages the tool in `scratch`.
    pub fn build(workspace: &Workspace, tool: Option<&Path>, scratch: &Path) -> Result<Self> {
        let sh = &workspace.sh;
        let tests = Executables::build(
            Arch::Host.build(workspace, &["-Cstrip=symbols"])?.args(["--package", TESTS]).args([
                "--bin=fixture",
                "--test=kernel",
                "--test=supervisors",
            ]),
        )?;
        let tool = workspace.static_tool(Arch::Host, tool)?;
        let (tarball, deb) = dist::package(workspace, Arch::Host, &tool, &scratch.join("dist"))?;
        Ok(Self {
            tool,
            tarball,
            deb,
            busybox: cmd!(sh, "sh -c 'command -v busybox'").read()?.into(),
            fixture: tests.get("fixture")?,
            orders: workspace.build_go_fixture(scratch)?,
            kernel_tests: tests.get("kernel")?,
            supervisor_tests: tests.get("supervisors")?,
        })
    }
}
