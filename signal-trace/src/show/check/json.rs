//! A check as JSON lines: those of `watch`, each with its round.

use std::io::{self, Write};

use jiff::Timestamp;
use serde::Serialize;

use super::has_passed;
use crate::model::{
    Finding, Load, Outcome, Round, RoundName, Subject, Summary, Update, Verdict, json::write_line,
    time::utc,
};

#[derive(Serialize)]
struct InRound<T> {
    #[serde(flatten)]
    line: T,
    round: RoundName,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Line<'a> {
    Finding {
        stop: Option<u64>,
        #[serde(serialize_with = "utc")]
        time: Timestamp,
        #[serde(flatten)]
        finding: &'a Finding,
        process: Option<&'a Subject>,
    },
    Stop(&'a Verdict),
    Summary {
        #[serde(flatten)]
        summary: Summary,
        verdict: Outcome,
        rounds: Vec<Entry<'a>>,
    },
}

#[derive(Serialize)]
struct Entry<'a> {
    name: RoundName,
    result: Outcome,
    message: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    load: Option<Load>,
    findings: Vec<&'a Finding>,
}

pub fn round(round: &Round, out: &mut impl Write) -> io::Result<()> {
    let events: &[Update] = &round.events;
    events.iter().try_for_each(|line| write_line(&InRound { line, round: round.name }, out))?;
    let findings = round.all_findings().map(|(verdict, finding)| Line::Finding {
        stop: verdict.map(|verdict| verdict.id),
        time: verdict.map_or_else(Timestamp::now, Verdict::ended),
        finding,
        process: verdict.map(|verdict| &verdict.process),
    });
    findings
        .chain(round.stops.iter().map(Line::Stop))
        .try_for_each(|line| write_line(&InRound { line, round: round.name }, out))
}

pub fn summary(rounds: &[Round], summary: Summary, out: &mut impl Write) -> io::Result<()> {
    let entries = rounds.iter().map(|round| Entry {
        name: round.name,
        result: round.outcome,
        message: &round.headline,
        load: round.load,
        findings: round.all_findings().map(|(_, finding)| finding).collect(),
    });
    let verdict = if has_passed(rounds) { Outcome::Pass } else { Outcome::Fail };
    write_line(&Line::Summary { summary, verdict, rounds: entries.collect() }, out)
}
