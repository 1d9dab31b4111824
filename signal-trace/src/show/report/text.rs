//! The report for a terminal.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr as _;

use super::{Report, ServiceStops, WORST};
use crate::show::words;

const WIDTH: usize = 100;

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
        let rows: Vec<_> = [ServiceStops::COLUMNS.map(String::from)]
            .into_iter()
            .chain(report.services.iter().map(ServiceStops::cells))
            .collect();
        table(&rows, out)?;
    }
    writeln!(out, "{}", words::totals(report.summary))
}

/// The first and the last column are text; those between them are figures, and are set right.
fn table<const N: usize>(rows: &[[String; N]], out: &mut impl Write) -> io::Result<()> {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    for row in rows {
        for (column, cell) in row.iter().enumerate() {
            let padding = " ".repeat(widths[column] - cell.width());
            match column {
                0 => write!(out, "  {cell}{padding}")?,
                _ if column == N - 1 => writeln!(out, "  {cell}")?,
                _ => write!(out, "  {padding}{cell}")?,
            }
        }
    }
    writeln!(out)
}
