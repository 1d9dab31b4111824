//! The report for programs. Its stops are those of `--json`.

use std::{
    io::{self, Write},
    time::Duration,
};

use jiff::Timestamp;
use serde::Serialize;

use super::Report;
use crate::{
    judge::SCHEMA,
    model::{
        Comparison, Episode, Gap, Member, Name, Occasion, Period, ServiceStops, Summary, Update,
        json,
        time::{seconds, utc},
    },
};

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    coverage: &'a [Period],
    gaps: &'a [Gap],
    notices: &'a [String],
    summary: Summary,
    services: &'a [ServiceStops],
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline: Option<&'a Comparison>,
    episodes: Vec<Together<'a>>,
    stops: Vec<Update>,
}

/// An episode, with its stops named by their ids.
#[derive(Serialize)]
struct Together<'a> {
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a Name>,
    host: &'a Name,
    boot: &'a Name,
    #[serde(serialize_with = "utc")]
    time: Timestamp,
    #[serde(serialize_with = "seconds")]
    length_s: Duration,
    culprits: Vec<u64>,
    chain: Vec<Link>,
    members: Vec<Part<'a>>,
}

#[derive(Serialize)]
struct Link {
    stop: u64,
    #[serde(serialize_with = "seconds")]
    held_s: Duration,
}

#[derive(Serialize)]
struct Part<'a> {
    stop: u64,
    #[serde(serialize_with = "seconds")]
    from_s: Duration,
    #[serde(serialize_with = "seconds")]
    to_s: Duration,
    #[serde(skip_serializing_if = "Option::is_none")]
    under: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    asked_by: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waited_for: Option<u64>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    workers: &'a [u64],
}

impl<'a> Together<'a> {
    fn of(episode: &'a Episode) -> Self {
        let Episode { occasion, members, .. } = episode;
        let id = |place: usize| members[place].verdict.id;
        let link = |place: &usize| Link { stop: id(*place), held_s: members[*place].time_held() };
        let part = |member: &'a Member| Part {
            stop: member.verdict.id,
            from_s: member.span.start,
            to_s: member.span.end,
            under: member.under.map(id),
            asked_by: member.under.filter(|_| member.is_asked_from_above).map(id),
            after: member.after.map(id),
            waited_for: member.waited_for.map(id),
            workers: &member.workers,
        };
        Self {
            kind: occasion.into(),
            name: match occasion {
                Occasion::Compose(name) | Occasion::Pod(name) => Some(name),
                Occasion::Shutdown | Occasion::Family | Occasion::Sender => None,
            },
            host: &members[0].verdict.host,
            boot: &members[0].verdict.boot,
            time: episode.time,
            length_s: episode.length,
            culprits: episode.culprits.iter().copied().map(id).collect(),
            chain: episode.chain.iter().map(link).collect(),
            members: members.iter().map(part).collect(),
        }
    }
}

pub(super) fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let document = Document {
        schema: SCHEMA,
        coverage: &report.periods,
        gaps: &report.gaps,
        notices: &report.notices,
        summary: report.summary,
        services: &report.services,
        baseline: report.comparison.as_ref(),
        episodes: report.episodes.iter().map(Together::of).collect(),
        stops: report.stops.iter().cloned().map(Update::Stop).collect(),
    };
    json::write_line(&document, out)
}
