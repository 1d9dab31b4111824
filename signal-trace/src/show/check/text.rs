//! A check as text: a line for each round, and the whole story where one goes wrong.

use std::collections::BTreeSet;

use textwrap::indent;

use super::{Checked, label, quoted};
use crate::{
    model::{Fault, Finding, Outcome, Round, Verdict},
    show::words,
};

const WIDTH: usize = 100;

/// The round's line and, unless `earlier` rounds have said it all, its story.
pub fn round(round: &Round, earlier: &[Round]) -> String {
    let kinds = |round: &Round| -> BTreeSet<_> {
        let is_told = |verdict: Option<_>, finding: &Finding| {
            verdict.is_none() || (finding.is_bad() && finding.follows.is_none())
        };
        round
            .all_findings()
            .filter(|(verdict, it)| is_told(*verdict, it))
            .map(|(_, it)| it.kind)
            .collect()
    };
    let line = format!("{}  {:<10} {}", label(round.outcome), round.name, round.headline);
    let (own, told): (_, BTreeSet<_>) = (kinds(round), earlier.iter().flat_map(kinds).collect());
    if own.is_empty() {
        format!("{line}\n")
    } else if own.is_subset(&told) {
        format!(
            "{line} ({}, as above)\n",
            own.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
        )
    } else if round.stops.is_empty() && round.service_output.is_empty() {
        format!("{line}\n{}\n", indent(&story(round), "      "))
    } else {
        format!("{line}\n\n{}\n\n", indent(&story(round), "      "))
    }
}

const STYLE: words::Style = words::Style { with_notes: true, with_code: true, width: WIDTH - 6 };

/// Each cause with its timeline, its fix and its consequences; and then the last output.
pub(super) fn story(round: &Round) -> String {
    let has_a_cause =
        |verdict: &&Verdict| verdict.findings.iter().any(|it| it.is_bad() && it.follows.is_none());
    let culprits: Vec<_> = round.stops.iter().filter(has_a_cause).collect();
    let mut parts: Vec<_> = culprits.iter().map(|verdict| stop(round, verdict)).collect();

    let bad = round.all_findings().filter(|(_, finding)| finding.is_bad());
    let victims: BTreeSet<_> = bad.filter_map(|(_, finding)| finding.victim).collect();
    let is_untold =
        |verdict: &&Verdict| victims.contains(&verdict.process.id) && !has_a_cause(verdict);
    parts.extend(round.stops.iter().filter(is_untold).map(timeline));

    for finding in &round.findings {
        // The fix of a note is otherwise left out, and here it is the point.
        let fix = finding.fix.as_ref().filter(|_| !finding.is_bad());
        let fix = fix.map(|fix| format!("\n{}", words::indented(&fix.to_string(), 2, STYLE.width)));
        parts.push(
            STYLE.fault(&Fault { cause: finding, consequences: Vec::new() }, &[])
                + &fix.unwrap_or_default(),
        );
    }
    for (title, lines) in [
        ("The service's last output", &round.service_output),
        ("The work's last output", &round.work_output),
    ] {
        parts.extend(
            (round.outcome == Outcome::Fail && !lines.is_empty())
                .then(|| format!("{title}:\n{}", quoted(lines))),
        );
    }
    parts.join("\n\n")
}

fn timeline(verdict: &Verdict) -> String {
    format!("{}\n{}", verdict.process, words::timeline_text(verdict, STYLE.width))
}

fn stop(round: &Round, verdict: &Verdict) -> String {
    let pid = verdict.process.id.pid;
    let faults = verdict.faults().into_iter().filter(|fault| fault.cause.follows.is_none());
    let told = faults.map(|mut fault| {
        fault.consequences.retain(|it| it.is_bad());
        let elsewhere = round
            .consequences(pid, fault.cause)
            .filter(|(other, it)| other.id != verdict.id && it.is_bad());
        STYLE.fault(&fault, &elsewhere.map(|(other, it)| (&other.process, it)).collect::<Vec<_>>())
    });
    let lines = [timeline(verdict)].into_iter().chain(told).chain(STYLE.remarks(verdict));
    lines.collect::<Vec<_>>().join("\n").trim_end().into()
}

/// What follows a service's rounds.
pub fn conclusion(checked: &Checked) -> String {
    let remarks = checked.remarks().map(|remark| format!("NOTE  {:<10} {remark}\n", "allow"));
    remarks.chain([verdict(checked) + "\n"]).collect()
}

/// "check failed: 1 service passed; failed: billing; could not be checked: search".
pub fn overall(all: &[Checked]) -> String {
    let (passed, others): (Vec<_>, Vec<_>) = all.iter().partition(|it| it.has_passed());
    let (failed, unchecked): (Vec<_>, Vec<_>) = others.iter().partition(|it| it.trouble.is_none());
    let list = |(what, services): (&str, Vec<&&Checked>)| {
        let names: Vec<_> = services.iter().map(|it| it.service.to_string()).collect();
        if names.is_empty() { String::new() } else { format!("; {what}: {}", names.join(", ")) }
    };
    format!(
        "check {}: {} passed{}\n",
        if others.is_empty() { "passed" } else { "failed" },
        words::count(passed.len(), "service"),
        [("failed", failed), ("could not be checked", unchecked)].map(list).concat(),
    )
}

/// "check failed: 2 rounds passed, 1 failed; 1 error, 0 warnings".
pub(super) fn verdict(checked: &Checked) -> String {
    let Checked { rounds, summary, .. } = checked;
    let count = |outcome| rounds.iter().filter(|round| round.outcome == outcome).count();
    let others = [(Outcome::Fail, "failed"), (Outcome::Skipped, "skipped")].map(
        |(outcome, word)| match count(outcome) {
            0 => String::new(),
            count => format!(", {count} {word}"),
        },
    );
    format!(
        "{} {}: {} passed{}; {}, {}",
        checked.configured_name().map_or("check".into(), ToString::to_string),
        if checked.has_passed() { "passed" } else { "failed" },
        words::count(count(Outcome::Pass), "round"),
        others.concat(),
        words::count(summary.errors, "error"),
        words::count(summary.warnings, "warning"),
    )
}
