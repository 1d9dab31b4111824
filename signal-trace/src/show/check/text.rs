//! A check as text: a line for each round, and the whole story where one goes wrong.

use std::collections::BTreeSet;

use textwrap::indent;

use super::{has_passed, label, quoted};
use crate::{
    model::{FindingKind, Summary},
    run::check::{Outcome, Round},
    show::words,
};

const WIDTH: usize = 100;

/// The round's line and, unless `earlier` rounds have said it all, its story.
pub fn round(round: &Round, earlier: &[Round]) -> String {
    let kinds = |round: &Round| -> BTreeSet<FindingKind> {
        round
            .all_findings()
            .filter(|(verdict, finding)| finding.is_bad() || verdict.is_none())
            .map(|(_, finding)| finding.kind)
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

/// The timelines, the findings, the code of their fixes, and the last output.
pub(super) fn story(round: &Round) -> String {
    let mut parts = Vec::new();
    for verdict in round.stops.iter().filter(|verdict| verdict.is_bad()) {
        parts.push(format!("{}\n{}", verdict.process, words::story(verdict, WIDTH - 6)));
        let worst =
            verdict.findings.iter().filter(|finding| Some(finding.severity) == verdict.severity());
        let remedy = worst
            .filter_map(|finding| words::remedy(verdict, finding.kind))
            .find(|remedy| !remedy.code.is_empty());
        parts.extend(remedy.map(|remedy| indent(remedy.code, "    ")));
    }
    for finding in &round.findings {
        let text = format!("{} {}: {}", finding.severity, finding.kind, finding.message);
        parts.push(textwrap::fill(&text, words::wrapping(WIDTH - 6).subsequent_indent("  ")));
        let advice = crate::judge::catalog::entry(finding.kind).advice;
        parts.extend(
            (finding.kind != FindingKind::NotExercised)
                .then(|| words::indented(&format!("Fix: {advice}"), 2, WIDTH - 6)),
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

/// "check failed: 2 rounds passed, 1 failed; 1 error, 0 warnings".
pub fn verdict(rounds: &[Round], summary: Summary) -> String {
    let count = |outcome| rounds.iter().filter(|round| round.outcome == outcome).count();
    let others = [(Outcome::Fail, "failed"), (Outcome::Skipped, "skipped")].map(
        |(outcome, word)| match count(outcome) {
            0 => String::new(),
            count => format!(", {count} {word}"),
        },
    );
    format!(
        "check {}: {} passed{}; {}, {}",
        if has_passed(rounds) { "passed" } else { "failed" },
        words::count(count(Outcome::Pass), "round"),
        others.concat(),
        words::count(summary.errors, "error"),
        words::count(summary.warnings, "warning"),
    )
}
