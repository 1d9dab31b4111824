//! The report for pasting into a postmortem.

use std::{
    fmt::{Display, Write as _},
    io::{self, Write},
};

use super::{EPISODES, ROWS, Report, WORST, changes, services};
use crate::{
    model::{Episode, Finding, Verdict, time::Brief},
    show::{
        axis::{self, Cell},
        words,
    },
};

pub(super) fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "## Coverage\n")?;
    let rows = report.stretches().into_iter().map(|stretch| {
        [
            stretch.host.to_string(),
            report.time(stretch.from),
            report.time(stretch.to),
            stretch.length().to_string(),
            stretch.text,
        ]
    });
    table(["Host", "From", "To", "Length", "Recording"], rows, out)?;
    let scope = report.scope.as_ref().map(|scope| format!("Narrowed to {scope}."));
    for notice in report.notices.iter().chain(&scope) {
        writeln!(out, "> **Note:** {}\n", text(notice))?;
    }

    if let Some(comparison) = &report.comparison {
        let account = text(changes::account(report, comparison));
        writeln!(
            out,
            "## Since the baseline\n\n**{}** {account}\n",
            changes::headline(comparison)
        )?;
        let (rows, left_out) = changes::abridged(comparison);
        if !comparison.changes.is_empty() {
            table(changes::COLUMNS, rows, out)?;
        }
        if let Some(left_out) = left_out {
            writeln!(out, "{left_out}\n")?;
        }
    }

    let episodes = report.worst_episodes();
    if !episodes.is_empty() {
        writeln!(out, "## Stopped together\n")?;
        writeln!(out, "`█` is the chain that made the whole take as long as it did.\n")?;
    }
    for episode in episodes.iter().take(EPISODES) {
        together(report, episode, out)?;
    }
    if episodes.len() > EPISODES {
        writeln!(out, "{}\n", words::episodes_left_out(episodes.len() - EPISODES))?;
    }

    writeln!(out, "## Worst stops\n\n{}.\n", words::totals(report.summary))?;
    let bad = report.bad_stops();
    if bad.is_empty() {
        writeln!(out, "{}\n", report.all_clear())?;
    }
    for verdict in bad.iter().take(WORST) {
        writeln!(
            out,
            "### {} on {}, {}\n",
            text(words::process(verdict)),
            text(&verdict.host),
            report.time(verdict.time)
        )?;
        stop(verdict, out)?;
    }
    if bad.len() > WORST {
        writeln!(out, "{}\n", text(words::left_out(bad.len() - WORST)))?;
    }
    if !report.services.is_empty() {
        writeln!(out, "## Services\n")?;
        table(services::COLUMNS, report.services.iter().map(services::cells), out)?;
        writeln!(out, "{}", services::LEGEND)?;
    }
    Ok(())
}

fn together(report: &Report, episode: &Episode, out: &mut impl Write) -> io::Result<()> {
    const BAR: usize = 24;
    let (host, time) = (text(&episode.members[0].verdict.host), report.time(episode.time));
    writeln!(out, "### {}, on {host}, {time}\n", text(axis::heading(episode)))?;
    let chain = axis::chain(episode).map(|chain| format!(" {}", text(chain))).unwrap_or_default();
    writeln!(out, "**Why so long:** {}{chain}\n", text(axis::culprits(episode)))?;
    let length = Brief(episode.length);
    writeln!(out, "| Stop | 0 to {length} | Took | Asked by | Waits | Finding |")?;
    writeln!(out, "|---|---|--:|---|---|---|")?;
    let rows = axis::rows(episode, ROWS);
    for row in &rows {
        let bar = row.bar(BAR).into_iter().map(|cell| match cell {
            Cell::Empty => '·',
            Cell::Stopping => '░',
            Cell::Holding => '█',
        });
        let cells = [
            "↳ ".repeat(row.depth()) + &text(row.label()),
            format!("`{}`", bar.collect::<String>()),
            text(row.took()),
            text(row.asked_by()),
            text(row.waits().join(", ")),
            row.finding().map(|it| format!("{} `{}`", it.severity, it.kind)).unwrap_or_default(),
        ];
        writeln!(out, "| {} |", cells.join(" | "))?;
    }
    if let Some(left_out) = axis::left_out(episode, &rows) {
        writeln!(out, "\n{}", text(left_out))?;
    }
    writeln!(out)
}

/// A stop's timeline, findings and fixes.
pub fn stop(verdict: &Verdict, out: &mut impl Write) -> io::Result<()> {
    table(["Time", "Event"], words::timeline(verdict).into_iter().map(<[String; 2]>::from), out)?;
    for fault in verdict.faults() {
        let cause = words::cause(fault.cause, verdict.process.id.pid);
        finding(fault.cause, "- ", cause, out)?;
        for consequence in fault.consequences {
            finding(consequence, &format!("  - {}, ", words::CONSEQUENCE), None, out)?;
        }
    }
    for remark in words::remarks(verdict) {
        writeln!(out, "- {}", text(remark))?;
    }
    writeln!(out)
}

/// An item of a list, which `lead` begins, with a list of its own under it.
fn finding(
    finding: &Finding,
    lead: &str,
    cause: Option<String>,
    out: &mut impl Write,
) -> io::Result<()> {
    writeln!(out, "{lead}**{} `{}`:** {}", finding.severity, finding.kind, text(&finding.message))?;
    let indent = " ".repeat(2 + lead.len() - lead.trim_start().len());
    let fix = finding.fix.as_ref().filter(|_| finding.is_bad()).map(ToString::to_string);
    for line in [words::reasons(finding), cause, fix].into_iter().flatten() {
        writeln!(out, "{indent}- {}", text(line))?;
    }
    Ok(())
}

pub fn table<const N: usize>(
    head: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    out: &mut impl Write,
) -> io::Result<()> {
    writeln!(out, "| {} |\n|{}", head.join(" | "), "---|".repeat(N))?;
    for row in rows {
        writeln!(out, "| {} |", row.map(text).join(" | "))?;
    }
    writeln!(out)
}

/// Text that no renderer takes for markup, a link or a mention. It never begins a line.
pub fn text(raw: impl Display) -> String {
    let mut escaped = String::new();
    for c in raw.to_string().chars() {
        let in_word = escaped.ends_with(char::is_alphanumeric);
        let is_link = (c == '/' && escaped.ends_with(':'))
            || (c == '.' && escaped.to_ascii_lowercase().ends_with("www"));
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            // Mentions and addresses are found after entities are decoded, so a joiner goes between.
            '@' => escaped.push_str("@&#8288;"),
            '_' if in_word => escaped.push(c),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' => escaped.extend(['\\', c]),
            _ if is_link => _ = write!(escaped, "&#{};", u32::from(c)),
            _ => escaped.push(c),
        }
    }
    escaped
}
