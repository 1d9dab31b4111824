//! `signal-trace report`.

use std::{
    fs::File,
    io::{self, BufWriter, Write as _},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use super::{
    baseline::{self, BaselineOptions},
    options::Gate,
    replay::CaptureOptions,
};
use crate::{
    capture::{OutputFile, Owner, Text},
    model::{Summary, Update},
    run::replay::{Replay, Scope},
    show::report::{self, Format},
};

/// A read that takes longer than this gets a progress bar.
const LONG_READ: Duration = Duration::from_millis(300);

#[derive(Args)]
pub(super) struct Report {
    /// [default: by the ending of --output, or else text]
    #[arg(long, short, ignore_case = true)]
    format: Option<Format>,
    /// Write to this file and not to stdout
    #[arg(long, short, value_name = "FILE", default_value = "-", hide_default_value = true)]
    output: PathBuf,
    /// Overwrite the file of --output
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    captures: CaptureOptions,
    #[command(flatten)]
    baseline: BaselineOptions,
}

impl Report {
    pub fn run(self) -> Result<u8> {
        let output = OutputFile { path: self.output, force: self.force, owner: Owner::caller() };
        let inputs = [&self.captures.files, &self.baseline.baseline];
        ensure!(
            !inputs.iter().all(|paths| paths.iter().any(|path| path.as_os_str() == "-")),
            "the capture and its baseline cannot both be stdin"
        );
        output.refuse_inputs(inputs.into_iter().flatten().map(|it| input_at(it, &output.path)))?;
        output.check()?;
        let format = self.format.unwrap_or_else(|| format_of(&output));

        let (replay, scope, gate) = self.captures.open(true)?;
        // It is read first, so that the verdicts of the two are never held at once.
        let baseline = match self.baseline.open(&replay, &scope)? {
            Some((replay, scope)) => {
                Some(read(replay, &scope).context("--baseline")?.into_baseline())
            }
            None => None,
        };
        let mut report = read(replay, &scope)?;
        report.failing = gate.unwrap_or(Gate::Error).severity();
        if let Some(baseline) = baseline {
            report.compare(baseline);
        }
        // The process is about to exit, and freeing each stop would only delay that.
        let report = std::mem::ManuallyDrop::new(report);
        let status = match &report.comparison {
            Some(comparison) => baseline::status(gate, comparison, report.summary),
            None => Gate::status(gate, report.summary),
        };
        let mut out = BufWriter::new(output.create()?);
        match report.write(format, &mut out).and_then(|()| out.flush()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(error).with_context(|| format!("cannot write to {}", output.path.display()))
            }
            _ => status,
        }
    }
}

fn read(mut replay: Replay, scope: &Scope) -> Result<report::Report> {
    let (began, mut bar) = (Instant::now(), None);
    let (mut stops, mut summary) = (Vec::new(), Summary::default());
    while let Some(updates) = replay.next()? {
        for update in updates {
            match update {
                Update::Stop(verdict) => stops.push(verdict),
                Update::Summary(last) => summary = last,
                _ => {}
            }
        }
        let (read, total) = replay.progress.get();
        if total > 0 && began.elapsed() > LONG_READ {
            bar.get_or_insert_with(|| progress_bar(total)).set_position(read);
        }
    }
    drop(bar);
    let zone = jiff::tz::TimeZone::system();
    Ok(report::Report::new(stops, summary, replay.coverage, &scope.narrowing(), zone))
}

/// The file that reading `path` would share with the `output`, if it shares any.
fn input_at<'a>(path: &'a Path, output: &'a Path) -> &'a Path {
    let is_within = || Some(output.canonicalize().ok()?.starts_with(path.canonicalize().ok()?));
    let is_a_capture =
        || output.is_file() && File::open(output).is_ok_and(|file| Text::open(file).is_ok());
    if path.as_os_str() == "-" {
        "/dev/stdin".as_ref()
    } else if is_within() == Some(true) && is_a_capture() {
        output
    } else {
        path
    }
}

fn format_of(output: &OutputFile) -> Format {
    match output.path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        "json" => Format::Json,
        "md" | "markdown" => Format::Markdown,
        "html" | "htm" => Format::Html,
        "xml" => Format::Junit,
        _ => Format::Text,
    }
}

/// It draws only on a terminal, and clears itself when dropped.
fn progress_bar(total: u64) -> ProgressBar {
    let style =
        ProgressStyle::with_template("reading {wide_bar} {bytes}/{total_bytes}, {eta} left");
    ProgressBar::new(total).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}
