//! What the benchmark needs of a contender.

use std::{
    fs,
    path::Path,
    process::{Child, Command},
};

use anyhow::{Context, Result};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

pub trait Tracer {
    fn name(&self) -> &'static str;

    /// Starts to record the signals that `pid` gets in `output`. Returns once none can be missed.
    fn start(&self, pid: u32, output: &Path) -> Result<Running>;

    /// How many SIGUSR1 a finished `output` shows as both sent and delivered.
    fn count_signals(&self, output: &Path) -> Result<usize>;
}

/// A tracer's process, which does not outlive this value.
pub struct Running(pub Child);

impl Running {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        Ok(Self(command.spawn().context("cannot start it")?))
    }

    pub fn resident_kib(&self) -> Result<u32> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let field = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
        let field = field.context("it ended early")?;
        Ok(field.trim_end_matches("kB").trim().parse()?)
    }

    /// Has it finish its output, as Ctrl-C would.
    pub fn stop(mut self) -> Result<()> {
        // Waiting would close its input, and perf then gives up on its output.
        let _input = self.0.stdin.take();
        kill(Pid::from_raw(self.0.id().try_into()?), Signal::SIGINT)?;
        self.0.wait()?;
        Ok(())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}
