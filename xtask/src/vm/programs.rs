//! The guests' programs. They are static, for the kernels' guests and the containers have no libraries.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::cmd;

use crate::workspace::{Executables, TESTS, TOOL, Workspace};

const TARGET: &str = "x86_64-unknown-linux-gnu";

pub struct Programs {
    pub tool: PathBuf,
    pub deploy: PathBuf,
    pub busybox: PathBuf,
    pub fixture: PathBuf,
    pub kernel_tests: PathBuf,
    pub supervisor_tests: PathBuf,
}

impl Programs {
    /// Builds them, apart from the tool if one is given.
    pub fn build(workspace: &Workspace, tool: Option<&Path>) -> Result<Self> {
        let sh = &workspace.sh;
        let cargo = || cmd!(sh, "cargo build --target {TARGET}");
        let tool = match tool {
            Some(tool) => tool.into(),
            None => Executables::build(
                cargo()
                    .args(["--release", "--package", TOOL])
                    .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static"),
            )?
            .get(TOOL)?,
        };
        let tests = Executables::build(
            cargo()
                .args(["--package", TESTS, "--bin=fixture", "--test=kernel", "--test=supervisors"])
                .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static\x1f-Cstrip=symbols"),
        )?;
        Ok(Self {
            tool,
            deploy: workspace.root.join(TOOL).join("deploy"),
            busybox: cmd!(sh, "sh -c 'command -v busybox'").read()?.into(),
            fixture: tests.get("fixture")?,
            kernel_tests: tests.get("kernel")?,
            supervisor_tests: tests.get("supervisors")?,
        })
    }
}
