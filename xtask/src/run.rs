//! `cargo xtask run`: builds the tool as the caller, and becomes it.

use std::{ffi::OsStr, process::Command};

use anyhow::Result;

use crate::{host, passthrough::Passthrough, workspace::Workspace};

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    #[command(flatten)]
    tool: Passthrough,
}

pub fn main(workspace: &Workspace, args: &Args) -> Result<()> {
    let tool = workspace.build_tool()?;
    let mut args = args.tool.as_typed();
    // `cargo run` has taught people to put `--` before options, and no command begins with a dash.
    if matches!(&args[..], [first, second, ..] if first == "--" && second.as_encoded_bytes().starts_with(b"-"))
    {
        args.remove(0);
    }
    let mut command = if traces(&args) {
        host::as_root(tool, &["PATH", "NO_COLOR", "RUST_BACKTRACE"])
    } else {
        Command::new(tool)
    };
    host::exec(command.args(args))
}

/// Whether the tool needs privileges for these arguments.
fn traces(args: &[impl AsRef<OsStr>]) -> bool {
    let own: Vec<_> = args
        .iter()
        .map(|arg| arg.as_ref().to_str().unwrap_or_default())
        .take_while(|&arg| arg != "--")
        .collect();
    let is_query = |&arg| matches!(arg, "-h" | "--help" | "-V" | "--version");
    !matches!(own[..], ["explain" | "help" | "replay" | "report", ..]) && !own.iter().any(is_query)
}

#[cfg(test)]
mod tests {
    use super::traces;

    #[test]
    fn watching_takes_privileges() {
        assert!(traces(&[] as &[&str]));
        assert!(traces(&["--name", "explain"]));
        assert!(traces(&["--", "server", "--help"]));
    }

    #[test]
    fn reading_does_not() {
        assert!(!traces(&["explain", "grace-overrun"]));
        assert!(!traces(&["watch", "--help"]));
        assert!(!traces(&["--version"]));
    }
}
