//! `cargo xtask lint`: every check that reads the source and runs none of it.

use anyhow::{Context as _, Result, ensure};
use xshell::{Shell, cmd};

use crate::{
    ebpf::Toolchain,
    host::apt::{self, Need},
    workspace::{HANGS, Workspace},
};

const NEEDS: &[Need] = &[
    apt::GO,
    Need::program("git", "git"),
    apt::JAVAC,
    apt::NPM,
    Need::program("pyflakes3", "pyflakes3"),
    Need::program("shellcheck", "shellcheck"),
    Need::program("yamllint", "yamllint"),
];

const GO_MODULES: [&str; 5] = [
    "tests/fixtures/clients/go",
    "tests/fixtures/faults/go",
    "tests/fixtures/go",
    "tests/fixtures/hangs/go",
    "tests/fixtures/services/go",
];
const CLIENTS: &str = "tests/fixtures/clients";
const FAULTS: &str = "tests/fixtures/faults";
const SERVICES: &str = "tests/fixtures/services";
const CI_GUIDE: &str = "docs/ci.md";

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
        ("pyflakes", pyflakes(sh)),
        ("eslint", eslint(workspace)),
        ("javac", javac(workspace)),
        ("shellcheck", shellcheck(sh)),
        ("yamllint", yamllint(sh)),
        ("actionlint", actionlint(workspace)),
    ];
    let failures: Vec<_> = results
        .into_iter()
        .filter_map(|(name, result)| Some(format!("\n  {name}: {:#}", result.err()?)))
        .collect();
    ensure!(failures.is_empty(), "lint failed{}", failures.concat());
    Ok(())
}

fn rustfmt(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo fmt --all --check").run()?;
    // A macro declares these modules, and `cargo fmt` does not look inside it.
    let rules = sh.read_dir("signal-trace/src/judge/rules")?;
    Ok(cmd!(sh, "rustfmt --edition 2024 --check {rules...}").quiet().run()?)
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
    let unformatted = cmd!(sh, "gofmt -l {GO_MODULES...}").read()?;
    ensure!(unformatted.is_empty(), "run `gofmt -w` on {unformatted}");
    Ok(())
}

fn go_vet(sh: &Shell) -> Result<()> {
    GO_MODULES.iter().try_for_each(|module| {
        let _in_module = sh.push_dir(module);
        Ok(cmd!(sh, "go vet ./...").run()?)
    })
}

fn pyflakes(sh: &Shell) -> Result<()> {
    Ok(cmd!(sh, "pyflakes3 {CLIENTS} {FAULTS} {SERVICES} {HANGS}").run()?)
}

/// With the recommended rules. The configuration lives beside the packages that it imports.
fn eslint(workspace: &Workspace) -> Result<()> {
    let (sh, prefix) = (&workspace.sh, workspace.cache()?.join("eslint-9"));
    let (eslint, config) = (prefix.join("node_modules/.bin/eslint"), prefix.join("config.cjs"));
    if !eslint.exists() {
        cmd!(sh, "npm install --ignore-scripts --prefix {prefix} eslint@9 @eslint/js@9").run()?;
    }
    sh.write_file(&config, "module.exports = [require('@eslint/js').configs.recommended];")?;
    Ok(cmd!(
        sh,
        "{eslint} --config {config} --max-warnings 0 {CLIENTS} {FAULTS} {SERVICES} {HANGS}"
    )
    .run()?)
}

fn javac(workspace: &Workspace) -> Result<()> {
    let scratch = workspace.scratch()?;
    let classes = scratch.path();
    // `sun.misc.Signal` has no public counterpart, and only this silences the warning about it.
    let javac =
        || cmd!(workspace.sh, "javac -XDignore.symbol.file -Xlint:all -Werror -d {classes}");
    javac().args(["Launcher", "Service"].map(|name| format!("{FAULTS}/{name}.java"))).run()?;
    javac().arg(format!("{HANGS}/Orders.java")).run()?;
    Ok(javac().arg(format!("{SERVICES}/Service.java")).run()?)
}

fn yamllint(sh: &Shell) -> Result<()> {
    let config = "{extends: default, rules: {document-start: disable, line-length: disable}}";
    Ok(cmd!(sh, "yamllint --strict --config-data {config} signal-trace/deploy tests").run()?)
}

/// Checks the workflow in the guide.
fn actionlint(workspace: &Workspace) -> Result<()> {
    let sh = &workspace.sh;
    let actionlint = match cmd!(sh, "actionlint -version").output() {
        Ok(_) => "actionlint".into(),
        Err(_) => workspace.conda_prefix(&["actionlint"])?.join("bin/actionlint"),
    };
    let guide = sh.read_file(CI_GUIDE)?;
    let workflow = guide
        .split("```")
        .filter_map(|block| block.strip_prefix("yaml\n"))
        .find(|yaml| yaml.contains("runs-on:"))
        .with_context(|| format!("{CI_GUIDE} has no workflow"))?;
    Ok(cmd!(sh, "{actionlint} -stdin-filename {CI_GUIDE} -").stdin(workflow).run()?)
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
