//! Writing a capture and reading it, beside `perf record` and `perf script`.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Result, ensure};

use super::{Figure, Target, least, milliseconds};
use crate::bench::{
    process,
    storm::Storm,
    tracer::{self, DELIVER, GENERATE},
};

const CAPTURE: &str = "c.jsonl.zst";
const PERF_DATA: &str = "perf.data";

pub fn measure(tool: &Path, scale: usize) -> Result<Vec<Figure>> {
    record(tool, scale)?;
    // Either may have dropped some, so each is credited with what it has.
    let ours = lines_with(r#""type":"signal""#, tool, &["replay", "--json", CAPTURE])?;
    let events = lines_with(r#""type":"#, "zstdcat".as_ref(), &[CAPTURE])?;
    let script = ["script", "--input", PERF_DATA];
    let theirs = lines_with(GENERATE, "perf".as_ref(), &script)?;
    let size = |file| anyhow::Ok(f64::from(u32::try_from(fs::metadata(file)?.len())?));
    let perf_ms_a_signal = run("perf".as_ref(), &script)?.0 / theirs;

    let mut figures = vec![
        Target::None.on("record: thousand signals", ours / 1e3),
        Target::AtMost(32.0).on("record to .zst: bytes a signal", size(CAPTURE)? / ours),
        Target::None.on("perf record: bytes a signal", size(PERF_DATA)? / theirs),
    ];
    let formats = ["text", "markdown", "html", "json", "junit"];
    let reports = formats.map(|format| format!("report --format {format}"));
    let (mut slowest, mut largest) = (0.0, 0.0);
    for line in reports.iter().map(String::as_str).chain(["replay --json", "replay --plain"]) {
        let (ms, megabytes) = run(tool, &line.split(' ').chain([CAPTURE]).collect::<Vec<_>>())?;
        let mut target = Target::None;
        if line.starts_with("report") {
            (slowest, largest) = (ms.max(slowest), megabytes.max(largest));
            target = Target::AtLeast(1.0);
        }
        figures.push(target.on(format!("{line}: million events a second"), events / ms / 1e3));
    }
    let ratio = perf_ms_a_signal / (slowest / ours);
    figures.push(Target::AtLeast(3.0).on("slowest report: times perf script, by signals", ratio));
    figures.push(Target::None.on("largest report: peak MB", largest));
    Ok(figures)
}

/// Signals go to processes at random. Then all are stopped, and a tenth of them fail.
fn record(tool: &Path, scale: usize) -> Result<()> {
    let mut storm = Storm::start()?;
    let (recorder, said) = storm.spawn(tool, &["record", "--output", CAPTURE])?;
    process::wait_for("ready", said)?;
    // It follows the children too, and every sender and receiver is one.
    let events = ["-e", GENERATE, "-e", DELIVER, "--pid", &storm.pid().to_string()];
    let perf = tracer::perf_record(events, PERF_DATA.as_ref())?;
    storm.order(&format!("crowd drains {}", 450 * scale))?;
    storm.order(&format!("crowd fails {}", 50 * scale))?;
    storm.order(&format!("flood SIGUSR1 --rate 100000 --count {}", 100_000 * scale))?;
    storm.order("calm")?;
    storm.stop_newest(500 * scale)?;
    recorder.stop()?;
    perf.stop()
}

fn lines_with(text: &str, program: &Path, arguments: &[&str]) -> Result<f64> {
    let sh = xshell::Shell::new()?;
    let pipeline = r#""$@" | grep -cF "$0""#;
    let count = xshell::cmd!(sh, "sh -c {pipeline} {text} {program} {arguments...}");
    Ok(count.ignore_stderr().read()?.parse()?)
}

/// The milliseconds and peak megabytes of a command whose output is discarded.
fn run(program: &Path, arguments: &[&str]) -> Result<(f64, f64)> {
    let mut time = Command::new("/usr/bin/time");
    time.args(["--format=%M", "--output=peak"]).arg(program).args(arguments);
    time.stdout(Stdio::null());
    let ms = least(|| {
        milliseconds(|| {
            let output = time.output()?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            Ok(())
        })
    })?;
    Ok((ms, fs::read_to_string("peak")?.trim().parse::<f64>()? * 1024e-6))
}
