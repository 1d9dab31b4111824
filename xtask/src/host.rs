//! What the tasks ask of the machine: root, and Debian's packages.

pub mod apt;

use std::{
    env,
    ffi::{OsStr, OsString},
    os::unix::process::CommandExt as _,
    process::Command,
};

use anyhow::{Context, Result, ensure};
use nix::unistd::geteuid;

/// Runs `program` as root: directly if the caller is root, and otherwise through sudo, which is
/// then made to hand on the variables in `keep`.
pub fn as_root(program: impl AsRef<OsStr>, keep: &[&str]) -> Command {
    if geteuid().is_root() {
        return Command::new(program);
    }
    // sudo's own options cannot keep PATH where `secure_path` is set.
    let assignments = keep
        .iter()
        .filter_map(|&name| Some([OsString::from(name), env::var_os(name)?].join("=".as_ref())));
    let mut sudo = Command::new("sudo");
    sudo.arg("env").args(assignments).arg(program);
    sudo
}

/// Runs `command` to a successful end.
pub fn run(command: &mut Command, purpose: &str) -> Result<()> {
    let status = command.status().with_context(|| cannot_start(command))?;
    ensure!(status.success(), "{purpose} failed ({status})");
    Ok(())
}

/// Replaces this process with `command`, so that signals and the exit status are its own.
pub fn exec(command: &mut Command) -> Result<()> {
    Err(command.exec()).with_context(|| cannot_start(command))
}

fn cannot_start(command: &Command) -> String {
    format!("cannot start {}", command.get_program().display())
}
