//! `cargo xtask lint`: every check that reads the source and runs none of it.

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{
    ebpf::Toolchain,
    host::apt::{self, Need},
    workspace::Workspace,
};

const NEEDS: &[Need] =
    &[apt::GO, Need::program("git", "git"), Need::program("shellcheck", "shellcheck")];

const GO_FIXTURES: &str = "tests/fixtures/go";

/// Runs every check, so that one run shows all there is to fix.
pub fn main(workspace: &Workspace) -> Result<()> {
    let sh = &workspace.sh;
    apt::require(sh, NEEDS)?;
    let results = [
        ("rustfmt", rustfmt(sh)),
        ("clippy", clippy(sh)),
        ("clippy for BPF", clippy_bpf(workspace)),
        ("rustdoc", rustdoc(sh)),
        ("gofmt", gofmt(sh)),
        ("go vet", go_vet(sh)),
        ("shellcheck", shellcheck(sh)),
    ];
    let failures: Vec<_> = results
        .into_iter()
        .filter_map(|(name, result)| Some(format!("\n  {name}: {:#}", result.err()?)))
        .collect();
    ensure!(failures.is_empty(), "lint failed{}", failures.concat());
    Ok(())
}

fn rustfmt(sh: &Shell) -> Result<()> {
    Ok(cmd!(sh, "cargo fmt --all --check").run()?)
}

fn clippy(sh: &Shell) -> Result<()> {
    Ok(cmd!(sh, "cargo clippy --workspace --all-targets -- -D warnings").run()?)
}

fn clippy_bpf(workspace: &Workspace) -> Result<()> {
    let clippy = Toolchain::install(workspace)?.cargo("clippy");
    Ok(clippy.args(["--", "-D", "warnings"]).run()?)
}

fn rustdoc(sh: &Shell) -> Result<()> {
    let doc = cmd!(sh, "cargo doc --workspace --no-deps");
    let doc = doc.arg("--document-private-items");
    Ok(doc.env("RUSTDOCFLAGS", "-D warnings").run()?)
}

fn gofmt(sh: &Shell) -> Result<()> {
    let unformatted = cmd!(sh, "gofmt -l {GO_FIXTURES}").read()?;
    ensure!(unformatted.is_empty(), "run `gofmt -w` on {unformatted}");
    Ok(())
}

fn go_vet(sh: &Shell) -> Result<()> {
    let _in_fixtures = sh.push_dir(GO_FIXTURES);
    Ok(cmd!(sh, "go vet ./...").run()?)
}

fn shellcheck(sh: &Shell) -> Result<()> {
    let files = cmd!(sh, "git ls-files -z --cached --others --exclude-standard").read()?;
    let scripts = files
        .split('\0')
        .filter(|file| sh.read_file(file).is_ok_and(|text| is_shell_script(file, &text)));
    Ok(cmd!(sh, "shellcheck {scripts...}").run()?)
}

fn is_shell_script(file: &str, text: &str) -> bool {
    let shebang = text.lines().next().and_then(|line| line.strip_prefix("#!"));
    let is_shell = |word| matches!(word, "sh" | "bash" | "dash");
    file.rsplit('.').next().is_some_and(is_shell)
        || shebang.is_some_and(|line| line.split(['/', ' ']).any(is_shell))
}
