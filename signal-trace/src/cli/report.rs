//! `signal-trace report`.

use std::{
    fs::File,
    io::{self, BufWriter, Write as _},
    path::{Path, PathBuf},
    sync::Arc,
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
    judge::statistics::{self, EarlierStops},
    model::{Summary, Update, Verdict},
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

        let (mut replay, scope, gate) = self.captures.open(true)?;
        // The baseline's verdicts are let go before the report's are read.
        let earlier = self.baseline.open(&replay, &scope)?.map(read_baseline);
        let earlier = earlier.transpose().context("--baseline")?;
        let (stops, summary) = read(&mut replay)?;

        let mut report = report::Report::new(
            stops,
            summary,
            replay.coverage,
            &scope.narrowing(),
            jiff::tz::TimeZone::system(),
        );
        report.failing = gate.unwrap_or(Gate::Error).severity();
        if let Some((earlier, notices)) = earlier {
            report.compare(earlier, &notices);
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

/// The stops of a replay, and its totals.
fn read(replay: &mut Replay) -> Result<(Vec<Arc<Verdict>>, Summary)> {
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
    Ok((stops, summary))
}

/// What is kept of a baseline, and its notices.
fn read_baseline((mut replay, scope): (Replay, Scope)) -> Result<(EarlierStops, Vec<String>)> {
    let (stops, summary) = read(&mut replay)?;
    replay.coverage.settle(&scope.narrowing());
    let services = statistics::services(&statistics::distinct(stops));
    Ok((EarlierStops::of(&services, &replay.coverage.periods, summary), replay.coverage.notices))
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
