//! The list of stops.

use std::time::Duration;

use ratatui::{
    Frame,
    layout::Rect,
    style::{Modifier, Style},
    text::{Line, Span},
};
use unicode_width::UnicodeWidthStr as _;

use super::{
    put,
    text::{cell, clip, cursor},
};
use crate::{
    model::{Ending, Fault, Severity, time::Brief},
    show::{
        tui::{
            app::App,
            history::Stop,
            list::{Place, Row},
            theme::{self, ACCENT, FINE, MUTED, SELECTED},
        },
        words::{self, count},
    },
};

const FIGURES: usize = 12;
const ENDING: usize = 11;

/// The widths of the columns that stretch. The pid goes first when the terminal is narrow.
struct Columns {
    process: usize,
    pid: usize,
    bar: usize,
    findings: usize,
}

impl Columns {
    fn fit(width: usize) -> Self {
        let pid = if width >= 100 { 9 } else { 0 };
        let rest = width.saturating_sub(" ✖ 00:00:00 ".width() + pid + FIGURES + ENDING + 3);
        let (process, bar) = ((rest * 2 / 5).min(36), (rest * 2 / 7).saturating_sub(5).min(24));
        Self { process, pid, bar, findings: rest - process - bar }
    }
}

pub(super) fn draw(frame: &mut Frame<'_>, area: Rect, app: &mut App) {
    let columns = Columns::fit(area.width.into());
    let window = app.list_mut().window(usize::from(area.height).saturating_sub(1));
    let head = Line::from(vec![
        cell("   TIME", 12, MUTED),
        cell("PROCESS", columns.process + 1, MUTED),
        cell(if columns.pid > 0 { "    PID" } else { "" }, columns.pid, MUTED),
        cell("DRAIN / GRACE", columns.bar + FIGURES + 2, MUTED),
        cell("ENDING", ENDING, MUTED),
        Span::styled("FINDINGS", MUTED),
    ]);
    let (list, selected) = (app.list(), app.list().selected());
    let rows = window.filter_map(|index| {
        let row = list.rows[index];
        Some(line(app, &columns, row, app.history().stops.get(&row.key)?, selected == Some(index)))
    });
    put(frame, area, [head].into_iter().chain(rows));
}

fn line(app: &App, columns: &Columns, row: Row, stop: &Stop, selected: bool) -> Line<'static> {
    let verdict = &stop.verdict;
    let (glyph, style) = glyph(row.severity, stop);
    let time = app.zone.to_datetime(verdict.time).time();
    let mut spans = vec![
        cursor(selected),
        Span::styled(glyph, style),
        Span::styled(format!(" {time:.0} "), MUTED),
        cell(
            process(row, stop, columns.process),
            columns.process,
            if selected { SELECTED } else { Style::new() },
        ),
        " ".into(),
    ];
    if columns.pid > 0 {
        spans.push(Span::styled(format!("{:>7}  ", verdict.process.id.pid), MUTED));
    }
    spans.extend(drain(app, stop, columns.bar, style));
    spans.push(cell(
        stop.standing(),
        ENDING,
        if stop.is_running() { ACCENT } else { Style::new() },
    ));
    spans.extend(findings(row, stop, columns.findings));
    Line::from(spans)
}

/// How a stop stands, where `severity` is the worst in its row.
pub(super) fn glyph(severity: Option<Severity>, stop: &Stop) -> (&'static str, Style) {
    match severity {
        Some(severity) if severity > Severity::Note => theme::severity(severity),
        _ if stop.is_running() => ("●", ACCENT),
        None if matches!(stop.verdict.ending, Ending::Drained | Ending::Aborted) => ("✔", FINE),
        _ => theme::severity(Severity::Note),
    }
}

fn process(row: Row, stop: &Stop, width: usize) -> String {
    let title = stop.verdict.process.label();
    match row.place {
        Place::Alone => title,
        Place::Worker { last, .. } => {
            format!("{} {}", if last { "└" } else { "├" }, stop.verdict.process.title)
        }
        Place::Master { workers, .. } => {
            let long = format!("{title} +{}", count(workers, "worker"));
            let short = format!(" +{workers}");
            if long.width() <= width {
                long
            } else {
                clip(title, width.saturating_sub(short.len())) + &short
            }
        }
    }
}

/// The drain as a share of the grace, and both in figures.
fn drain(app: &App, stop: &Stop, width: usize, style: Style) -> Vec<Span<'static>> {
    if !stop.verdict.was_asked() {
        return vec![cell("no request", width + FIGURES + 2, MUTED)];
    }
    let (drain, grace) = (stop.grace_used(app.history().now), stop.verdict.grace);
    let period = grace.period.unwrap_or(Duration::MAX);
    let halves = (drain.as_micros() * 2 * width as u128).div_ceil(period.as_micros().max(1));
    let halves = usize::try_from(halves).unwrap_or(usize::MAX).max(1).min(2 * width);
    vec![
        Span::styled(
            "━".repeat(halves / 2) + &"╸".repeat(halves % 2),
            style.remove_modifier(Modifier::BOLD),
        ),
        Span::styled("─".repeat(width - halves.div_ceil(2)), MUTED),
        format!(" {:>5}", Brief(drain)).into(),
        cell(format!("/{}", words::limit(grace)), FIGURES - 4, MUTED),
    ]
}

/// As many findings as fit, each cause first, and a count of the rest.
fn findings(row: Row, stop: &Stop, width: usize) -> Vec<Span<'static>> {
    let faults = stop.verdict.faults();
    let own = faults.iter().flat_map(Fault::findings);
    let own = own.map(|it| (words::counted_name(&stop.verdict, it), it.severity));
    let in_worker =
        row.severity.filter(|_| row.has_finding() && row.severity > stop.verdict.severity());
    let all: Vec<_> = in_worker
        .map(|severity| (format!("{severity} in a worker"), severity))
        .into_iter()
        .chain(own)
        .collect();
    let mut spans = Vec::new();
    let mut room = width;
    for (index, (name, severity)) in all.iter().enumerate() {
        let rest = if index + 1 < all.len() { 3 } else { 0 };
        if index > 0 && name.len() + rest > room {
            spans.push(Span::styled(format!("+{}", all.len() - index), MUTED));
            break;
        }
        let name = clip(name, room.saturating_sub(rest)) + " ";
        room = room.saturating_sub(name.width());
        spans.push(Span::styled(name, theme::severity(*severity).1));
    }
    spans
}
