//! A check as JSON lines: those of `watch`, each with its round.

use std::io::{self, Write};

use jiff::Timestamp;
use serde::Serialize;

use super::Checked;
use crate::model::{
    Finding, Load, Name, Outcome, Round, RoundName, Subject, Summary, Update, Verdict,
    json::write_line, time::utc,
};

#[derive(Serialize)]
struct InRound<'a, T> {
    #[serde(flatten)]
    line: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    service: Option<&'a Name>,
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
        #[serde(skip_serializing_if = "Vec::is_empty")]
        unused: Vec<Unused<'a>>,
    },
}

#[derive(Serialize)]
struct Unused<'a> {
    service: &'a Name,
    finding: &'a str,
    reason: &'a Name,
}

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    service: Option<&'a Name>,
    name: RoundName,
    result: Outcome,
    message: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    load: Option<Load>,
    findings: Vec<&'a Finding>,
}

pub fn round(checked: &Checked, round: &Round, out: &mut impl Write) -> io::Result<()> {
    let service = checked.configured_name();
    let events: &[Update] = &round.events;
    events
        .iter()
        .try_for_each(|line| write_line(&InRound { line, service, round: round.name }, out))?;
    let findings = round.all_findings().map(|(verdict, finding)| Line::Finding {
        stop: verdict.map(|verdict| verdict.id),
        time: verdict.map_or_else(Timestamp::now, Verdict::ended),
        finding,
        process: verdict.map(|verdict| &verdict.process),
    });
    findings
        .chain(round.stops.iter().map(Line::Stop))
        .try_for_each(|line| write_line(&InRound { line, service, round: round.name }, out))
}

pub fn summary(all: &[Checked], out: &mut impl Write) -> io::Result<()> {
    let (mut summary, mut rounds, mut unused) = (Summary::default(), Vec::new(), Vec::new());
    for checked in all {
        summary.stops += checked.summary.stops;
        summary.errors += checked.summary.errors;
        summary.warnings += checked.summary.warnings;
        summary.lost = summary.lost.saturating_add(checked.summary.lost);
        rounds.extend(checked.rounds.iter().map(|round| Entry {
            service: checked.configured_name(),
            name: round.name,
            result: round.outcome,
            message: &round.headline,
            load: round.load,
            findings: round.all_findings().map(|(_, finding)| finding).collect(),
        }));
        unused.extend(checked.unused.iter().map(|it| Unused {
            service: &checked.service,
            finding: it.kind.name,
            reason: &it.reason,
        }));
    }
    let verdict = if all.iter().all(Checked::has_passed) { Outcome::Pass } else { Outcome::Fail };
    write_line(&Line::Summary { summary, verdict, rounds, unused }, out)
}
