//! What a check adds on GitHub Actions: annotations, and a summary for the job's page.

use std::{
    fs::File,
    hash::{BuildHasher as _, RandomState},
    io::{self, Write as _},
};

use super::{Checked, label, text};
use crate::{
    model::Severity,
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

fn annotation(level: &str, title: &str, message: &str) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    format!(
        "::{level} title={}::{}\n",
        data(title).replace(':', "%3A").replace(',', "%2C"),
        data(message)
    )
}

pub fn annotations(checked: &Checked) -> String {
    let whose = checked.configured_name().map_or(String::new(), |name| format!(" {name}"));
    let title = format!("signal-trace could not check{whose}");
    let trouble = checked.trouble.iter().map(|trouble| annotation("error", &title, trouble));
    let of = if whose.is_empty() { whose } else { format!(" of{whose}") };
    let unused = format!("signal-trace: an unused allow{of}");
    let remarks = checked.remarks().map(|remark| annotation("notice", &unused, &remark));
    let findings = checked.rounds.iter().flat_map(|round| {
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
            &format!("signal-trace: {} in round {}{of}", finding.kind, round.name),
            &lines.collect::<Vec<_>>().join("\n"),
        )
    });
    trouble.chain(lines).chain(remarks).collect()
}

pub fn write_summary(checked: &Checked) -> io::Result<()> {
    let Checked { service, rounds, .. } = checked;
    let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY") else {
        return Ok(());
    };
    let mut out = Vec::new();
    writeln!(
        out,
        "## signal-trace: {}\n\n{}.\n",
        markdown::text(service),
        markdown::text(text::verdict(checked))
    )?;
    let rows = rounds
        .iter()
        .map(|round| [round.name.to_string(), label(round.outcome).into(), round.headline.clone()]);
    markdown::table(["Round", "Result", "What happened"], rows, &mut out)?;
    for remark in checked.remarks() {
        writeln!(out, "{}.\n", markdown::text(remark))?;
    }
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
