//! `perf record` on the two signal tracepoints: the fastest of the peers.

use std::{
    io::{Read as _, Write as _},
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::tracer::{Running, Tracer};

const GENERATE: &str = "signal:signal_generate";
const DELIVER: &str = "signal:signal_deliver";

pub struct Perf;

impl Tracer for Perf {
    fn name(&self) -> &'static str {
        "perf record"
    }

    fn start(&self, pid: u32, output: &Path) -> Result<Running> {
        let mut running = Running::spawn(
            Command::new("perf")
                .args(["record", "--quiet", "--no-buildid", "--no-bpf-event"])
                // With filters, since `--pid` would miss the signals that others send.
                .arg("--all-cpus")
                .args(["-e", GENERATE, "--filter", &format!("pid == {pid}")])
                .args(["-e", DELIVER, "--filter", &format!("common_pid == {pid}")])
                // The default buffer is too small for a burst.
                .arg("--mmap-pages=2M")
                .args(["--control=fd:0,1", "--output"])
                .arg(output)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped()),
        )?;
        // It answers from its main loop, when the events are enabled.
        let perf = &mut running.0;
        writeln!(perf.stdin.as_ref().context("no input")?, "ping")?;
        let answers = perf.stdout.as_mut().context("no output")?;
        answers.read_exact(&mut [0]).context("it did not start")?;
        Ok(running)
    }

    fn count_signals(&self, output: &Path) -> Result<usize> {
        let sh = Shell::new()?;
        let events = cmd!(sh, "perf script --fields event --input {output}").read()?;
        let count = |event| events.matches(event).count();
        Ok(count(GENERATE).min(count(DELIVER)))
    }
}
