//! The guests' programs. They are static, for the kernels' guests and the containers have no libraries.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::cmd;

use crate::workspace::{Executables, STATIC, TESTS, Workspace};

pub struct Programs {
    pub tool: PathBuf,
    pub busybox: PathBuf,
    pub fixture: PathBuf,
    pub kernel_tests: PathBuf,
    pub supervisor_tests: PathBuf,
}

impl Programs {
    /// Builds them, apart from the tool if one is given.
    pub fn build(workspace: &Workspace, tool: Option<&Path>) -> Result<Self> {
        let sh = &workspace.sh;
        let tests = Executables::build(
            cmd!(sh, "cargo build --target host-tuple --package {TESTS}")
                .args(["--bin=fixture", "--test=kernel", "--test=supervisors"])
                .env("CARGO_ENCODED_RUSTFLAGS", [STATIC, "-Cstrip=symbols"].join("\x1f")),
        )?;
        Ok(Self {
            tool: workspace.static_tool(tool)?,
            busybox: cmd!(sh, "sh -c 'command -v busybox'").read()?.into(),
            fixture: tests.get("fixture")?,
            kernel_tests: tests.get("kernel")?,
            supervisor_tests: tests.get("supervisors")?,
        })
    }
}
