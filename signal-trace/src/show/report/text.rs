//! The report for a terminal.

use std::{
    io::{self, Write},
    ops::Range,
};

use unicode_width::UnicodeWidthStr as _;

use super::{EPISODES, ROWS, Report, WORST, changes, services};
use crate::{
    model::Episode,
    show::{
        axis::{self, Cell},
        words,
    },
};

const WIDTH: usize = 100;
/// A wrapped drawing is ruined, so an episode keeps to the width of any terminal.
const AXIS_WIDTH: usize = 80;

pub(super) fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "COVERAGE")?;
    let stretches = report.stretches();
    for host in stretches.chunk_by(|one, other| one.host == other.host) {
        writeln!(out, "  {}", host[0].host)?;
        for stretch in host {
            writeln!(
                out,
                "    {} to {} ({})",
                report.time(stretch.from),
                report.time(stretch.to),
                stretch.length()
            )?;
            writeln!(out, "{}", words::indented(&stretch.text, 6, WIDTH))?;
        }
    }
    let scope = report.scope.as_ref().map(|scope| format!("Narrowed to {scope}."));
    for notice in report.notices.iter().chain(&scope) {
        writeln!(out, "{}", words::indented(notice, 2, WIDTH))?;
    }

    let episodes = report.worst_episodes();
    if !episodes.is_empty() {
        writeln!(out, "\nSTOPPED TOGETHER")?;
        for episode in episodes.iter().take(EPISODES) {
            together(report, episode, out)?;
        }
        writeln!(out, "  # is the chain that made the whole take as long as it did.")?;
    }
    if episodes.len() > EPISODES {
        writeln!(out, "  {}", words::episodes_left_out(episodes.len() - EPISODES))?;
    }

    writeln!(out, "\nWORST STOPS")?;
    let bad = report.bad_stops();
    if bad.is_empty() {
        writeln!(out, "  {}\n", report.all_clear())?;
    }
    for verdict in bad.iter().take(WORST) {
        writeln!(
            out,
            "  {} on {} at {}",
            words::process(verdict),
            verdict.host,
            report.time(verdict.time)
        )?;
        writeln!(out, "{}\n", textwrap::indent(&words::story(verdict, WIDTH - 4), "    "))?;
    }
    if bad.len() > WORST {
        writeln!(out, "  {}\n", words::left_out(bad.len() - WORST))?;
    }

    if !report.services.is_empty() {
        writeln!(out, "SERVICES")?;
        let figures = 1..services::COLUMNS.len() - 1;
        table(services::COLUMNS, report.services.iter().map(services::cells), figures, out)?;
        writeln!(out, "{}\n", words::indented(services::LEGEND, 2, WIDTH))?;
    }

    // It comes last, where a terminal leaves it in sight.
    if let Some(comparison) = &report.comparison {
        writeln!(out, "SINCE THE BASELINE")?;
        let (rows, left_out) = changes::abridged(comparison);
        if !comparison.changes.is_empty() {
            table(changes::COLUMNS, rows, 0..0, out)?;
        }
        if let Some(left_out) = left_out {
            writeln!(out, "  {left_out}")?;
        }
        let (headline, account) =
            (changes::headline(comparison), changes::account(report, comparison));
        writeln!(out, "{}\n", words::indented(&format!("{headline} {account}"), 2, WIDTH))?;
    }
    writeln!(out, "{}", words::totals(report.summary))
}

fn together(report: &Report, episode: &Episode, out: &mut impl Write) -> io::Result<()> {
    const NOTES: usize = 24;
    let (host, time) = (&episode.members[0].verdict.host, report.time(episode.time));
    let heading = format!("{}, on {host} at {time}", axis::heading(episode));
    writeln!(out, "{}", words::indented(&heading, 2, AXIS_WIDTH))?;
    for sentence in [axis::culprits(episode)].into_iter().chain(axis::chain(episode)) {
        writeln!(out, "{}", words::indented(&sentence, 4, AXIS_WIDTH))?;
    }

    let rows = axis::rows(episode, ROWS);
    let names = rows.iter().map(|row| row.indented_label().width()).max().unwrap_or(0).min(22);
    let bars = AXIS_WIDTH - names - NOTES - "      99m99s  ".len();
    writeln!(out, "\n    {:names$} {}   took", "", axis::scale(episode, bars))?;
    for row in &rows {
        let name = words::clip(row.indented_label(), names);
        let padding = " ".repeat(names.saturating_sub(name.width()));
        let bar = row.bar(bars).into_iter().map(|cell| match cell {
            Cell::Empty => ' ',
            Cell::Stopping => '-',
            Cell::Holding => '#',
        });
        let mut lead = format!("    {name}{padding} {} {:>6}", bar.collect::<String>(), row.took());
        let finding = row.finding().map(|finding| finding.kind.to_string());
        let notes: Vec<_> = finding.into_iter().chain(row.notes()).collect();
        if notes.is_empty() {
            writeln!(out, "{lead}")?;
        }
        for note in notes.iter().flat_map(|it| textwrap::wrap(it, words::wrapping(NOTES))) {
            writeln!(out, "{lead}  {note}")?;
            lead = " ".repeat(lead.width());
        }
    }
    if let Some(left_out) = axis::left_out(episode, &rows) {
        writeln!(out, "{}", words::indented(&left_out, 4, AXIS_WIDTH))?;
    }
    writeln!(out)
}

/// The columns of `figures` are set right.
fn table<const N: usize>(
    head: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    figures: Range<usize>,
    out: &mut impl Write,
) -> io::Result<()> {
    let rows: Vec<_> = [head.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    for row in &rows {
        for (column, cell) in row.iter().enumerate() {
            let padding = " ".repeat(widths[column] - cell.width());
            if column == N - 1 {
                writeln!(out, "  {cell}")?;
            } else if figures.contains(&column) {
                write!(out, "  {padding}{cell}")?;
            } else {
                write!(out, "  {cell}{padding}")?;
            }
        }
    }
    writeln!(out)
}
