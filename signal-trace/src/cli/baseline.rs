//! The options of `report` that give it a baseline, and the gate on what got worse.

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use clap::Args;
use jiff::Timestamp;

use super::{options::Gate, replay::time};
use crate::{
    model::{Comparison, Summary},
    run::replay::{Boot, Replay, Scope},
    show::words,
};

#[derive(Args)]
#[command(next_help_heading = "Comparing")]
pub(super) struct BaselineOptions {
    /// Say what has changed since this capture or folder; with --fail-on, only what got worse fails
    #[arg(long, value_name = "CAPTURE")]
    pub baseline: Vec<PathBuf>,
    /// As --since, for the baseline
    #[arg(long, value_name = "TIME", value_parser = time, allow_hyphen_values = true)]
    #[arg(requires = "baseline")]
    baseline_since: Option<Timestamp>,
    /// As --until, for the baseline
    #[arg(long, value_name = "TIME", value_parser = time, allow_hyphen_values = true)]
    #[arg(requires = "baseline")]
    baseline_until: Option<Timestamp>,
    /// As --boot, for the baseline
    #[arg(long, value_name = "BOOT", allow_negative_numbers = true, requires = "baseline")]
    baseline_boot: Option<Boot>,
}

impl BaselineOptions {
    /// The baseline has the targets and the judging of the `report`, and a time of its own.
    pub fn open(self, report: &Replay, scope: &Scope) -> Result<Option<(Replay, Scope)>> {
        if self.baseline.is_empty() {
            return Ok(None);
        }
        let (since, until) = (self.baseline_since, self.baseline_until);
        ensure!(
            since.zip(until).is_none_or(|(since, until)| since <= until),
            "--baseline-since is later than --baseline-until"
        );
        let scope = Scope { since, until, boot: self.baseline_boot, ..scope.clone() };
        Ok(Some((report.beside(&self.baseline, scope.clone()).context("--baseline")?, scope)))
    }
}

/// The exit status of a report with a baseline.
pub(super) fn status(gate: Option<Gate>, comparison: &Comparison, totals: Summary) -> Result<u8> {
    let status = Gate::status(gate, comparison.regressions(totals))?;
    let why = match (comparison.stops, comparison.shared_stops) {
        (0, 0) => "the baseline has no stop of these targets and times",
        (0, _) => "the baseline has only the report's own stops; narrow the report with --since",
        _ => "no service stopped in both the baseline and the report",
    };
    ensure!(
        gate.is_none() || !comparison.in_both.is_empty(),
        "--fail-on has nothing to compare: {why}"
    );
    ensure!(
        status == 0 || comparison.lost == 0,
        "--fail-on cannot judge: the baseline lost {}, so what looks worse may not be",
        words::count(comparison.lost, "stop event")
    );
    Ok(status)
}
