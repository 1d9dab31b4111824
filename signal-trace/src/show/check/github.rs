//! What a check adds on GitHub Actions: annotations, and a summary for the job's page.

use std::{
    fs::File,
    hash::{BuildHasher as _, RandomState},
    io::{self, Write as _},
};

use super::{label, text};
use crate::{
    model::{Round, Severity, Summary},
    show::{report::markdown, words},
};

pub fn is_runner() -> bool {
    std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// Wraps text that holds a service's own words, so that the runner takes none of it for a command.
pub fn inert(text: &str) -> String {
    let token = format!("signal-trace-{:016x}", RandomState::new().hash_one(text));
    format!("::stop-commands::{token}\n{text}::{token}::\n")
}

pub fn annotation(level: &str, title: &str, message: &str) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    format!(
        "::{level} title={}::{}\n",
        data(title).replace(':', "%3A").replace(',', "%2C"),
        data(message)
    )
}

pub fn annotations(rounds: &[Round]) -> String {
    let findings = rounds.iter().flat_map(|round| {
        round.all_findings().map(move |(verdict, finding)| (round, verdict, finding))
    });
    let shown = findings.filter(|(_, verdict, finding)| {
        verdict.is_none() || (finding.is_bad() && finding.follows.is_none())
    });
    let lines = shown.map(|(round, verdict, finding)| {
        let who = verdict.map_or(String::new(), |verdict| format!("{}: ", verdict.process));
        let pid = verdict.map_or(0, |verdict| verdict.process.id.pid);
        let consequences: Vec<_> = round.consequences(pid, finding).map(|(_, it)| it).collect();
        // An annotation stands for its consequences too.
        let level = match consequences.iter().fold(finding.severity, |all, it| all.max(it.severity))
        {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Note => "notice",
        };
        let fix = finding.fix.iter().map(ToString::to_string);
        let consequences = consequences
            .iter()
            .filter(|it| it.is_bad())
            .map(|it| format!("{}, {}", words::CONSEQUENCE, words::finding(it)));
        let lines = [format!("{who}{}", words::whole_message(finding, pid))]
            .into_iter()
            .chain(fix)
            .chain(consequences);
        annotation(
            level,
            &format!("signal-trace: {} in round {}", finding.kind, round.name),
            &lines.collect::<Vec<_>>().join("\n"),
        )
    });
    lines.collect()
}

pub fn write_summary(service: &str, rounds: &[Round], summary: Summary) -> io::Result<()> {
    let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY") else {
        return Ok(());
    };
    let mut out = Vec::new();
    writeln!(
        out,
        "## signal-trace: {}\n\n{}.\n",
        markdown::text(service),
        text::verdict(rounds, summary)
    )?;
    let rows = rounds
        .iter()
        .map(|round| [round.name.to_string(), label(round.outcome).into(), round.headline.clone()]);
    markdown::table(["Round", "Result", "What happened"], rows, &mut out)?;
    for round in rounds {
        for verdict in round.stops.iter().filter(|verdict| verdict.is_bad()) {
            writeln!(out, "### Round {}: {}\n", round.name, markdown::text(&verdict.process))?;
            markdown::stop(verdict, &mut out)?;
        }
        for finding in &round.findings {
            writeln!(
                out,
                "**{} `{}`** in round {}: {}\n",
                finding.severity,
                finding.kind,
                round.name,
                markdown::text(words::whole_message(finding, 0))
            )?;
        }
    }
    File::options().create(true).append(true).open(path)?.write_all(&out)
}
