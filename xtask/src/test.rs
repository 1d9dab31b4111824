//! `cargo xtask test`: builds every test as the caller, and runs the end-to-end ones as root.

use std::{env, hint, num::NonZeroU32, path::PathBuf, process::Command, thread};

use anyhow::{Context, Result};
use xshell::cmd;

use crate::{
    arch::Arch,
    host::{
        self,
        apt::{self, Need},
    },
    passthrough::Passthrough,
    workspace::{TESTS, Workspace},
};

const NEEDS: &[Need] = &[
    apt::GO,
    apt::STATIC_BUSYBOX,
    Need::program("objcopy", "binutils"),
    Need::program("bpftool", "bpftool"),
    Need::program("cc", "gcc"),
    Need::program("celery", "celery"),
    Need::program("chromium", "chromium"),
    Need::program("curl", "curl"),
    Need::program("dash", "dash"),
    Need::program("fish", "fish"),
    Need::program("flock", "util-linux"),
    Need::program("g++", "g++"),
    Need::program("gdb", "gdb"),
    Need::program("gunicorn", "gunicorn"),
    Need::program("haproxy", "haproxy"),
    apt::JAVAC,
    Need::program("jq", "jq"),
    Need::program("make", "make"),
    Need::program("musl-gcc", "musl-tools"),
    Need::program("nginx", "nginx-light"),
    Need::program("node", "nodejs"),
    apt::NPM,
    Need::program("openssl", "openssl"),
    Need::program("prometheus", "prometheus"),
    Need::program("python3", "python3"),
    Need::program("redis-server", "redis-server"),
    Need::program("setcap", "libcap2-bin"),
    Need::program("setpriv", "util-linux"),
    Need::program("unshare", "util-linux"),
    Need::program("sudo", "sudo"),
    Need::program("supervisord", "supervisor"),
    Need::program("runsv", "runit"),
    Need::program("tini", "tini"),
    Need::program("tmux", "tmux"),
    Need::program("uvicorn", "uvicorn"),
    Need::program("zsh", "zsh"),
    Need::program("zstd", "zstd"),
    // Celery's client for its broker, in the interpreter that Debian's Celery runs on.
    Need::script("/usr/bin/python3 -c 'import redis'", "python3-redis"),
    Need::script("/usr/bin/python3 -c 'import grpc'", "python3-grpcio"),
    Need::script("/usr/bin/python3 -c 'import websockets'", "python3-websockets"),
    Need::script("test -x /usr/bin/time", "time"),
    Need::script("command -v initdb || ls /usr/lib/postgresql/*/bin/initdb", "postgresql"),
];

/// The current runtimes, whose stacks must be read as well as those of Debian's.
const FROM_CONDA_FORGE: [&str; 3] = ["go-nocgo=1.26", "openjdk=25", "python=3.15"];

/// Tells the tests where those are.
const RUNTIMES: &str = "SIGNAL_TRACE_RUNTIMES";

/// More than a small machine has cores: the tests mostly wait.
const THREADS: &str = "6";

/// The variables that follow the end-to-end tests through sudo.
const KEPT: &[&str] = &[
    "CARGO_MANIFEST_DIR",
    "CI",
    "PATH",
    "RUST_BACKTRACE",
    "RUST_TEST_THREADS",
    "SIGNAL_TRACE_BIN",
    RUNTIMES,
    "SIGNAL_TRACE_SOAK",
];

#[derive(clap::Args)]
pub struct Args {
    /// Run the tests this many times, or until they fail
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroU32,
    /// Keep one core busy meanwhile
    #[arg(long)]
    busy: bool,
    /// Also read the stacks of conda-forge's Go, Python and JDK; needs micromamba
    #[arg(long)]
    conda_forge: bool,
    #[command(flatten)]
    cargo_test: Passthrough,
}

pub fn main(workspace: &Workspace, args: &Args) -> Result<()> {
    let sh = &workspace.sh;
    apt::require(sh, NEEDS)?;
    sh.set_var("SIGNAL_TRACE_BIN", workspace.static_tool(Arch::Host, None)?);
    if args.conda_forge {
        sh.set_var(RUNTIMES, workspace.conda_prefix(&FROM_CONDA_FORGE)?);
    }
    if sh.var_os("RUST_TEST_THREADS").is_none() {
        sh.set_var("RUST_TEST_THREADS", THREADS);
    }

    // A JSON array of strings is a TOML one too.
    let runner = serde_json::to_string(&(env::current_exe()?, "test-runner"))?;
    let config = format!("target.'cfg(unix)'.runner = {runner}");
    let cargo_test = cmd!(sh, "cargo test --workspace --config {config}")
        .args(args.cargo_test.as_typed())
        .quiet();

    if args.busy {
        thread::spawn(|| {
            loop {
                hint::black_box(());
            }
        });
    }
    for round in 1..=args.repeat.get() {
        let name = format!("test run {round} of {}", args.repeat);
        eprintln!("{name}");
        cargo_test.run().ok().context(format!("{name} failed"))?;
    }
    Ok(())
}

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct RunnerArgs {
    executable: PathBuf,
    #[command(flatten)]
    harness: Passthrough,
}

/// Cargo starts each test executable through this.
pub fn runner(args: &RunnerArgs) -> Result<()> {
    let mut command = if env::var_os("CARGO_PKG_NAME").is_some_and(|name| name == TESTS) {
        // The tool acts on these, and the tests must see one behaviour with sudo and without.
        let mut env = host::as_root("env", KEPT);
        env.args(["-uSUDO_UID", "-uSUDO_GID", "-uSUDO_USER"]);
        // A test is ignored only if it needs those runtimes.
        env.arg(&args.executable).args(env::var_os(RUNTIMES).map(|_| "--include-ignored"));
        env
    } else {
        Command::new(&args.executable)
    };
    host::exec(command.args(args.harness.as_typed()))
}
