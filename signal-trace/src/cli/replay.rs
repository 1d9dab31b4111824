//! `signal-trace replay`, and the options of every command that reads captures.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use jiff::{Timestamp, ZonedDateTime};

use super::options::{DisplayOptions, Gate, JudgingOptions, TargetOptions};
use crate::{
    model::{Summary, Update, time::parse_time},
    run::replay::{self, Boot, Scope},
    show::{self, tui, words},
};

#[derive(Args)]
pub(super) struct CaptureOptions {
    /// Captures, or flight recorders' folders; - is stdin
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Leave out what ended before this, such as '2027-01-02 14:00', 14:00 or '2h ago'
    #[arg(long, value_name = "TIME", value_parser = time, allow_hyphen_values = true)]
    since: Option<Timestamp>,
    /// Leave out what began after this
    #[arg(long, value_name = "TIME", value_parser = time, allow_hyphen_values = true)]
    until: Option<Timestamp>,
    /// One boot: 0 is the last in the capture, -1 the one before; or a boot id
    #[arg(long, allow_negative_numbers = true)]
    boot: Option<Boot>,
    #[command(flatten)]
    targets: TargetOptions,
    #[command(flatten)]
    judging: JudgingOptions,
}

impl CaptureOptions {
    pub fn open(self, verdicts_only: bool) -> Result<(replay::Replay, Scope, Option<Gate>)> {
        ensure!(
            self.since.zip(self.until).is_none_or(|(since, until)| since <= until),
            "--since is later than --until"
        );
        let targets = self.targets.in_a_capture();
        let scope =
            Scope { since: self.since, until: self.until, boot: self.boot, targets, verdicts_only };
        let gate = self.judging.fail_on;
        Ok((
            replay::Replay::open(&self.files, self.judging.over_a_capture()?, scope.clone())?,
            scope,
            gate,
        ))
    }
}

pub(super) fn time(text: &str) -> Result<Timestamp, String> {
    parse_time(text, &ZonedDateTime::now())
}

#[derive(Args)]
pub(super) struct Replay {
    #[command(flatten)]
    display: DisplayOptions,
    #[command(flatten)]
    captures: CaptureOptions,
}

impl Replay {
    pub fn run(self) -> Result<u8> {
        let (mut replay, scope, gate) = self.captures.open(false)?;
        let mut summary = Summary::default();
        let mut coverage = if self.display.wants_tui() {
            super::block_on(async {
                let mut playback = crate::run::tui::Playback::start(replay)?;
                summary = tui::run(&mut playback, None, self.display.ascii).await?;
                ensure!(
                    gate.is_none() || playback.coverage.is_some(),
                    "--fail-on cannot judge: the capture was not read to its end"
                );
                Ok(playback.coverage.unwrap_or_default())
            })?
        } else {
            let mut lines = self.display.lines();
            while let Some(updates) = replay.next()? {
                if let Some(Update::Summary(last)) = updates.last() {
                    summary = *last;
                }
                lines.write(&updates).map_err(|error| super::unjudged(error, gate))?;
            }
            replay.coverage
        };
        let gaps = coverage.settle(&scope.narrowing());
        let gaps = gaps.iter().map(|gap| {
            format!("{} was not recorded from {:.0} to {:.0}", gap.host, gap.from, gap.to)
        });
        let cut =
            coverage.periods.iter().filter(|period| period.ending == crate::model::EndReason::Cut);
        let cut = cut.map(|period| {
            format!("{} at {:.0}: {}", period.host, period.to, words::end(period.ending))
        });
        for notice in coverage.notices.iter().cloned().chain(cut).chain(gaps) {
            show::notice(format_args!("{notice}"));
        }
        Gate::status(gate, summary)
    }
}
