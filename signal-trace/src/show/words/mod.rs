//! The phrases that more than one output shows.

mod clients;
mod findings;
mod looks;
mod story;

use std::fmt::Display;

use unicode_width::{UnicodeWidthChar as _, UnicodeWidthStr as _};

pub use self::{clients::*, findings::*, looks::*, story::*};
use crate::model::{
    EndReason, Grace, GraceSource, Name, Period, Summary, Supervisor, Verdict, time::Brief,
};

/// Wraps between words only, so that a finding's name can be copied.
pub fn wrapping(width: usize) -> textwrap::Options<'static> {
    textwrap::Options::new(width).word_splitter(textwrap::WordSplitter::NoHyphenation)
}

/// Cuts text to at most `width` cells, and shows that it was cut.
pub fn clip(text: impl Display, width: usize) -> String {
    let text = text.to_string();
    if text.width() <= width {
        return text;
    }
    let mut used = 0;
    let kept = text.chars().take_while(|c| {
        used += c.width().unwrap_or(0);
        used < width
    });
    kept.chain((width > 0).then_some('…')).collect()
}

/// "1 error", "2 errors".
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

pub fn totals(summary: Summary) -> String {
    let [stops, errors, warnings] =
        [(summary.stops, "stop"), (summary.errors, "error"), (summary.warnings, "warning")]
            .map(|(number, noun)| count(number, noun));
    format!("{stops}, {errors}, {warnings}, {} lost", count(summary.lost, "event"))
}

pub fn no_match_yet(target: &Name) -> String {
    format!("no process matches {target} yet; waiting for one")
}

pub fn unreached(supervisor: Supervisor, reason: Option<&Name>) -> String {
    let reason = reason.map_or(String::new(), |reason| format!(": {reason}"));
    let names = if supervisor.runs_containers() {
        ", and targets cannot tell its containers apart"
    } else {
        ""
    };
    format!(
        "{supervisor} was not reached{reason}. Its stops may lack their grace and stop signal{names}."
    )
}

/// "30s", or "inf" for no limit.
pub fn limit(grace: Grace) -> String {
    grace.period.map_or("inf".into(), |period| Brief(period).to_string())
}

/// "30s", "30s, assumed", or "10s, Docker".
pub fn period_of(grace: Grace) -> String {
    match grace.source {
        GraceSource::Flag => limit(grace),
        source => format!("{}, {source}", limit(grace)),
    }
}

pub fn grace(grace: Grace) -> String {
    let early = grace.killed_after.map(|after| format!(", killed at {}", Brief(after)));
    format!("grace {}{}", period_of(grace), early.unwrap_or_default())
}

pub fn indented(text: &str, by: usize, width: usize) -> String {
    let indent = " ".repeat(by);
    textwrap::fill(text, wrapping(width).initial_indent(&indent).subsequent_indent(&indent))
}

/// "api (10)", with no host before it.
pub fn process(verdict: &Verdict) -> String {
    format!("{} ({})", verdict.process.heading(), verdict.process.id.pid)
}

pub fn end(reason: EndReason) -> &'static str {
    match reason {
        EndReason::Asked => "the recorder was asked to stop",
        EndReason::Duration => "the recorder reached its --duration",
        EndReason::Command => "the recorder's command ended",
        EndReason::Saved => "saved from the TUI",
        EndReason::Cut => {
            "the capture is cut short here: the recorder was killed or is still running, the host went down, or the rest is missing"
        }
    }
}

/// "recorded whole host, boot 5f0c1d2e; the recorder was asked to stop".
pub fn period(period: &Period) -> String {
    let boot: String = period.boot.to_string().chars().take(8).collect();
    let lost = if period.lost > 0 {
        format!("; {} lost", count(period.lost, "event"))
    } else {
        String::new()
    };
    let thinned = period.thinned.map_or_else(String::new, |it| {
        format!(
            "; {} before {:.0} left out to make room",
            count(it.stops, "healthy stop"),
            it.until
        )
    });
    format!("recorded {}, boot {boot}{lost}{thinned}; {}", period.watching, end(period.ending))
}

pub fn left_out(stops: usize) -> String {
    format!(
        "Not shown: {} with findings. --format html or json has them all.",
        count(stops, "more stop")
    )
}

pub fn episodes_left_out(episodes: usize) -> String {
    format!("Not drawn: {}. --format json has them all.", count(episodes, "more such event"))
}
