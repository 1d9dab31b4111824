//! The tool itself, writing JSON lines to a file.

use std::{
    fs::{self, File},
    path::Path,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::tracer::{Running, Tracer};

pub struct SignalTrace<'a>(pub &'a Path);

impl Tracer for SignalTrace<'_> {
    fn name(&self) -> &'static str {
        "signal-trace"
    }

    fn start(&self, pid: u32, output: &Path) -> Result<Running> {
        let mut running = Running::spawn(
            Command::new(self.0)
                .args(["--json", "--pid", &pid.to_string()])
                .stdin(Stdio::null())
                .stdout(File::create(output)?),
        )?;
        // Its first line is `ready`.
        while fs::metadata(output)?.len() == 0 {
            ensure!(running.0.try_wait()?.is_none(), "it did not start");
            thread::sleep(Duration::from_micros(500));
        }
        Ok(running)
    }

    fn count_signals(&self, output: &Path) -> Result<usize> {
        let mut signals = 0;
        let mut lost = None;
        for line in fs::read_to_string(output)?.lines() {
            let line: Value = serde_json::from_str(line)?;
            if line["type"] == "summary" {
                lost = line["lost"].as_u64();
            } else if line["signal"] == "SIGUSR1" && line["disposition"] == "handled" {
                signals += 1;
            }
        }
        let lost = lost.context("it wrote no summary")?;
        ensure!(lost == 0, "it lost {lost} events");
        Ok(signals)
    }
}
