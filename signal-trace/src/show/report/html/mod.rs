//! The report as one page, with no script and nothing to fetch.
//!
//! The modules work out what goes where; the markup is in `templates/`, which escapes all text.

mod coverage;
mod drains;
mod drawing;
mod parties;
mod scale;
#[cfg(test)]
mod tests;
mod together;

use std::{fmt, io, sync::Arc, time::Duration};

use askama::Template;

use self::{coverage::Strips, drains::Drains, drawing::Drawing, parties::Participants};
use super::{Report, Stretch, changes, services};
use crate::{
    model::{Change, Episode, Severity, Trend, Verdict, time::Brief},
    show::{axis, words},
};

/// The bad stops that are drawn. The list of every stop tells the rest in words.
const DRAWN: usize = 100;
/// Those of them that start unfolded.
const UNFOLDED: usize = 10;
/// The episodes that are drawn, the rows of each, and its rows once it is unfolded.
const EPISODES: usize = 10;
const LANES: usize = 25;
const MORE_LANES: usize = 600;
/// The browser lays out the list of stops and the table of services this many rows at a time.
const BATCH: usize = 200;
/// So wide that the browser does the wrapping.
const UNWRAPPED: usize = 10_000;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    report: &'a Report,
    stretches: &'a [Stretch<'a>],
    strips: Option<Strips<'a>>,
    episodes: Vec<&'a Episode>,
    bad: Vec<&'a Verdict>,
    drains: Vec<Drains<'a>>,
}

pub(super) fn write(report: &Report, out: &mut impl io::Write) -> io::Result<()> {
    let stretches = &report.stretches();
    let page = Page {
        report,
        stretches,
        strips: Strips::of(report, stretches),
        episodes: report.worst_episodes(),
        bad: report.bad_stops(),
        drains: Drains::of(&report.services),
    };
    page.write_into(out)
}

impl Page<'_> {
    /// Text in a drawing cannot wrap, so each kind of screen gets its own.
    fn drawings(&self, verdict: &Verdict) -> [Drawing; 2] {
        let parties = Participants::of(verdict, &self.report.stops);
        [drawing::WIDE, drawing::NARROW].map(|frame| Drawing::of(&parties, frame))
    }
}

/// How a stop is marked and filtered: by its worst finding, if it has one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Tone {
    Clean,
    Note,
    Warning,
    Error,
}

impl Tone {
    fn of(verdict: &Verdict) -> Self {
        match verdict.severity() {
            Some(Severity::Error) => Self::Error,
            Some(Severity::Warning) => Self::Warning,
            Some(Severity::Note) => Self::Note,
            None => Self::Clean,
        }
    }

    fn of_change(change: &Change) -> Self {
        match (change.difference.worse, change.difference.trend) {
            (Some(Severity::Error), _) => Self::Error,
            (Some(_), _) => Self::Warning,
            (None, Trend::Mended | Trend::Lowered | Trend::Faster) => Self::Clean,
            (None, _) => Self::Note,
        }
    }

    /// How many stops there are of each, the worst first.
    fn tally(stops: &[Arc<Verdict>]) -> [(Self, usize); 4] {
        [Self::Error, Self::Warning, Self::Note, Self::Clean]
            .map(|tone| (tone, stops.iter().filter(|stop| Self::of(stop) == tone).count()))
    }
}

/// A place along a width, or a part of one. It displays as a percentage.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Share(u128);

impl Share {
    const WHOLE: u128 = 10_000;

    fn of(part: Duration, whole: Duration) -> Self {
        Self((part.as_micros() * Self::WHOLE / whole.as_micros().max(1)).min(Self::WHOLE))
    }

    /// The class of a label here. One that was centred near an end would overhang it.
    fn anchor(self) -> &'static str {
        match self.0 * 100 / Self::WHOLE {
            ..6 => "first",
            94.. => "last",
            _ => "centred",
        }
    }

    /// Marks in the same slot would hide one another.
    fn slot(self) -> u128 {
        self.0 / 80
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:02}%", self.0 / 100, self.0 % 100)
    }
}

/// A stop on a strip or a chart, which links to its row in the list.
struct Mark<'a> {
    at: Share,
    verdict: &'a Verdict,
}

impl Mark<'_> {
    /// The worst of each slot, and the worst last, so that they are painted on top.
    fn thin(marks: impl Iterator<Item = Self>) -> Vec<Self> {
        let mut marks: Vec<_> = marks.collect();
        marks.sort_by_key(|mark| (mark.at.slot(), std::cmp::Reverse(mark.tone())));
        marks.dedup_by_key(|mark| mark.at.slot());
        marks.sort_by_key(Mark::tone);
        marks
    }

    fn tone(&self) -> Tone {
        Tone::of(self.verdict)
    }
}

/// "6.7s of 8s", or "unasked".
fn drain_of_grace(verdict: &Verdict) -> String {
    if verdict.was_asked() {
        format!("{} of {}", Brief(verdict.grace.used), words::limit(verdict.grace))
    } else {
        "unasked".into()
    }
}
