//! The postmortem: what a replay found, arranged for reading.

mod accepted;
mod changes;
mod html;
mod json;
mod junit;
pub mod markdown;
mod namesakes;
mod services;
#[cfg(test)]
mod tests;
mod text;

use std::{
    cmp::Reverse,
    io::{self, Write},
    sync::Arc,
    time::Duration,
};

use foldhash::HashMap;
use jiff::{Timestamp, tz::TimeZone};

use self::namesakes::ScriptNames;
use crate::{
    judge::{
        episodes::episodes,
        statistics::{self, EarlierStops},
    },
    model::{
        Comparison, Coverage, Episode, Gap, Narrowing, Occasion, Period, ServiceStops, Severity,
        Summary, Verdict, time::Brief,
    },
    show::words,
};

/// The stops that a text or Markdown report tells in full.
const WORST: usize = 20;
/// The episodes that a text or Markdown report draws, and the rows of each.
const EPISODES: usize = 5;
const ROWS: usize = 20;
/// Two recorders on one host stamp the same signal no further apart than this.
const SAME_STOP: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    #[value(alias = "md")]
    Markdown,
    Html,
    Junit,
}

pub struct Report {
    /// By host, then by time, like `gaps`.
    pub periods: Vec<Period>,
    pub gaps: Vec<Gap>,
    pub notices: Vec<String>,
    /// What it was narrowed to, in words.
    pub scope: Option<String>,
    /// By time.
    pub stops: Vec<Arc<Verdict>>,
    /// The worst first.
    pub services: Vec<ServiceStops>,
    /// By time.
    pub episodes: Vec<Episode>,
    pub summary: Summary,
    /// With a baseline.
    pub comparison: Option<Comparison>,
    /// The zone that times are shown in.
    pub zone: TimeZone,
    /// What counts as a failed test.
    pub failing: Severity,
}

pub struct Baseline {
    stops: EarlierStops,
    scripts: ScriptNames,
    notices: Vec<String>,
}

/// A row of a report's coverage.
pub struct Stretch<'a> {
    pub host: &'a crate::model::Name,
    pub from: Timestamp,
    pub to: Timestamp,
    /// `None` for a gap.
    pub period: Option<&'a Period>,
    /// "recorded whole host; ended by a signal", or "NOT RECORDED".
    pub text: String,
}

impl Stretch<'_> {
    pub fn length(&self) -> Brief {
        Brief(self.to.duration_since(self.from).unsigned_abs())
    }
}

impl Report {
    /// Of `summary`, only the losses are taken: a stop that two recorders saw counts once.
    pub fn new(
        stops: Vec<Arc<Verdict>>,
        summary: Summary,
        mut coverage: Coverage,
        scope: &Narrowing,
        zone: TimeZone,
    ) -> Self {
        let mut stops = distinct(stops);
        namesakes::tell_apart(&mut stops);
        coverage.notices.extend(accepted::notices(&stops));
        let mut summary = Summary {
            lost: summary.lost,
            lost_critical: summary.lost_critical,
            ..Summary::default()
        };
        for verdict in &stops {
            summary.count(verdict);
        }
        let (services, episodes) = rayon::join(
            || statistics::services(&stops),
            || episodes(stops.iter().map(|it| (it, None))),
        );
        let mut report = Self {
            gaps: coverage.settle(scope),
            periods: coverage.periods,
            notices: coverage.notices,
            scope: None,
            services,
            episodes,
            stops,
            summary,
            comparison: None,
            zone,
            failing: Severity::Error,
        };
        let narrowed = [
            scope.since.map(|since| format!("since {}", report.time(since))),
            scope.until.map(|until| format!("until {}", report.time(until))),
        ];
        let selections = scope.selections.iter().map(ToString::to_string);
        report.scope = selections
            .chain(narrowed.into_iter().flatten())
            .reduce(|all, next| format!("{all}, {next}"));
        report
    }

    /// Lets its verdicts go, and keeps what another report needs to be compared with it.
    pub fn into_baseline(self) -> Baseline {
        let stops = EarlierStops::of(&self.services, &self.periods, self.summary);
        Baseline { stops, scripts: ScriptNames::of(&self.services), notices: self.notices }
    }

    pub fn compare(&mut self, Baseline { stops, scripts, notices }: Baseline) {
        // The two may be read from one folder.
        let news = notices.iter().filter(|notice| !self.notices.contains(notice));
        let news: Vec<_> = news.map(|notice| format!("Baseline: {notice}")).collect();
        self.notices.extend(news);
        let stops = stops.renamed(&scripts.translated(&ScriptNames::of(&self.services)));
        self.comparison = Some(stops.compare(&self.services, &self.periods));
    }

    pub fn write(&self, format: Format, out: &mut impl Write) -> io::Result<()> {
        match format {
            Format::Text => text::write(self, out),
            Format::Json => json::write(self, out),
            Format::Markdown => markdown::write(self, out),
            Format::Html => html::write(self, out),
            Format::Junit => junit::write(self, out),
        }
    }

    /// "2027-01-02 14:02:11 +01:00".
    pub fn time(&self, time: Timestamp) -> String {
        let local = time.to_zoned_datetime(self.zone.clone());
        local.strftime(if local.offset().is_zero() { "%F %T UTC" } else { "%F %T %:z" }).to_string()
    }

    /// The periods and the gaps together, by host and then by time.
    pub fn stretches(&self) -> Vec<Stretch<'_>> {
        let periods = self.periods.iter().map(|period| Stretch {
            host: &period.host,
            from: period.from,
            to: period.to,
            period: Some(period),
            text: words::period(period),
        });
        let gaps = self.gaps.iter().map(|gap| {
            let text = if gap.reboot { "NOT RECORDED; the host rebooted" } else { "NOT RECORDED" };
            Stretch { host: &gap.host, from: gap.from, to: gap.to, period: None, text: text.into() }
        });
        let mut stretches: Vec<_> = periods.chain(gaps).collect();
        stretches.sort_by_key(|stretch| (stretch.host, stretch.from, stretch.to));
        stretches
    }

    /// The stops with an error or a warning. Errors come first, and among equals each service's
    /// first stop comes before any service's second, so that one noisy service hides no other.
    pub fn bad_stops(&self) -> Vec<&Verdict> {
        let mut seen: HashMap<_, u64> = HashMap::default();
        let bad = self.stops.iter().filter(|verdict| verdict.is_bad()).map(|verdict| {
            let earlier = seen
                .entry((
                    verdict.process.workload(),
                    verdict.severity().map(|severity| severity as u8),
                ))
                .or_default();
            *earlier += 1;
            (Reverse(verdict.severity()), *earlier, &**verdict)
        });
        let mut bad: Vec<_> = bad.collect();
        bad.sort_by_key(|(severity, earlier, _)| (*severity, *earlier));
        bad.into_iter().map(|(_, _, verdict)| verdict).collect()
    }

    /// A shutdown comes first, then those with the worst findings, and among equals the longest.
    pub fn worst_episodes(&self) -> Vec<&Episode> {
        let mut episodes: Vec<_> = self.episodes.iter().collect();
        episodes.sort_by_cached_key(|episode| {
            let bad = episode.members.iter().filter(|member| member.verdict.is_bad());
            let worst = bad.filter_map(|member| member.verdict.severity()).max();
            Reverse((episode.occasion == Occasion::Shutdown, worst, episode.length))
        });
        episodes
    }

    /// What to say in place of the bad stops, where there is none.
    pub fn all_clear(&self) -> &'static str {
        match (self.periods.is_empty(), self.stops.is_empty()) {
            (true, _) => "Nothing was recorded, so nothing is known.",
            (false, true) if self.scope.is_some() => {
                "No stop matches what the report was narrowed to."
            }
            (false, true) => "No stop was seen while the recorder ran.",
            (false, false) => "No stop had an error or a warning.",
        }
    }
}

/// Sorts stops by time, and keeps the fuller of two records of the same one.
fn distinct(mut stops: Vec<Arc<Verdict>>) -> Vec<Arc<Verdict>> {
    let process =
        |verdict: &Verdict| (verdict.process.id, verdict.boot.clone(), verdict.host.clone());
    stops.sort_by_cached_key(|verdict| (process(verdict), verdict.began));
    stops.dedup_by(|later, earlier| {
        let is_same =
            later.began - earlier.began <= SAME_STOP && process(later) == process(earlier);
        if is_same && (later.exit.is_some(), later.drain) > (earlier.exit.is_some(), earlier.drain)
        {
            std::mem::swap(later, earlier);
        }
        is_same
    });
    stops.sort_by_key(|verdict| (verdict.time, verdict.id));
    stops
}
