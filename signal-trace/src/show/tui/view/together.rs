//! The selected stop among its neighbours, on one time axis.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::{Modifier, Style},
    text::{Line, Span},
};
use unicode_width::UnicodeWidthStr as _;

use super::{
    detail, put, stops,
    text::{cell, clip, cursor, hanging, rule},
};
use crate::{
    model::Episode,
    show::{
        axis::{self, Cell, Row},
        tui::{
            app::App,
            theme::{self, ACCENT, MUTED, SELECTED, STRONG},
        },
    },
};

/// The cursor, the glyph and the time taken, with the spaces between the columns.
const FIXED: usize = 13;
const SHORTEST_NOTE: usize = 14;

struct Columns {
    name: usize,
    bar: usize,
    notes: usize,
}

impl Columns {
    fn fit(episode: &Episode, width: usize) -> Self {
        let rows = (0..episode.members.len()).map(|place| Row { episode, place });
        let longest = rows.map(|row| row.indented_label().width()).max().unwrap_or(0);
        let rest = width.saturating_sub(FIXED);
        let (name, notes) = (longest.clamp(5, 44).min(rest / 3), (rest * 3 / 8).min(56));
        Self { name, bar: rest - name - notes, notes }
    }
}

pub(super) fn draw(frame: &mut Frame<'_>, body: Rect, app: &App, episode: &Episode, place: usize) {
    let (width, columns) = (usize::from(body.width), Columns::fit(episode, body.width.into()));
    let sentence = |text: &str, style| hanging(vec!["   ".into()], text, style, 3, width);
    let mut lines = vec![rule(axis::heading(episode), "", width)];
    lines.extend(sentence(&axis::culprits(episode), STRONG));
    lines.extend(axis::chain(episode).iter().flat_map(|chain| sentence(chain, Style::new())));
    lines.push(Line::from(vec![
        cell("   STOP", columns.name + 4, MUTED),
        cell(axis::scale(episode, columns.bar), columns.bar, MUTED),
        Span::styled("   TOOK  ", MUTED),
        Span::styled("━", ACCENT),
        Span::styled(" the chain", MUTED),
    ]));

    let wanted = u16::try_from(lines.len() + episode.members.len() + 1).unwrap_or(u16::MAX);
    let height = Constraint::Length(wanted.min(body.height - body.height / 4));
    let [chart, pane] = Layout::vertical([height, Constraint::Fill(1)]).areas(body);
    let room = usize::from(chart.height).saturating_sub(lines.len());
    let first = place.saturating_sub(room / 2).min(episode.members.len().saturating_sub(room));
    let rows = (first..episode.members.len()).take(room);
    lines.extend(rows.map(|it| line(app, &columns, Row { episode, place: it }, it == place)));
    put(frame, chart, lines);
    detail::pane(frame, pane, app);
}

fn line(app: &App, columns: &Columns, row: Row<'_>, selected: bool) -> Line<'static> {
    let verdict = &row.member().verdict;
    let stop = app.history().stops.get(&verdict.id);
    let (glyph, style) = stop.map_or((" ", MUTED), |stop| stops::glyph(verdict.severity(), stop));
    let emphasis = if row.is_culprit() { STRONG } else { Style::new() };
    let indent = "  ".repeat(row.depth());
    let name_width = columns.name.saturating_sub(indent.len());
    let mut spans = vec![
        cursor(selected),
        Span::styled(glyph, style),
        format!(" {indent}").into(),
        cell(row.label(), name_width, if selected { SELECTED } else { emphasis }),
        " ".into(),
    ];
    let held = if verdict.is_bad() { style.remove_modifier(Modifier::BOLD) } else { ACCENT };
    spans.extend(row.bar(columns.bar).chunk_by(PartialEq::eq).map(|run| match run[0] {
        Cell::Empty => Span::raw(" ".repeat(run.len())),
        Cell::Stopping => Span::styled("─".repeat(run.len()), MUTED),
        Cell::Holding => Span::styled("━".repeat(run.len()), held),
    }));
    spans.push(Span::styled(format!(" {:>6}  ", row.took()), emphasis));
    let finding = row.finding().map(|it| (it.kind.to_string(), theme::severity(it.severity).1));
    let notes = finding.into_iter().chain(row.notes().into_iter().map(|it| (it, Style::new())));
    let mut room = columns.notes;
    for (index, (note, style)) in notes.enumerate() {
        let gap = if index == 0 { "" } else { " · " };
        // A stub of a further note would say nothing.
        if index > 0 && room < gap.width() + note.width().min(SHORTEST_NOTE) {
            break;
        }
        let note = clip(note, room - gap.width());
        room = room.saturating_sub(gap.width() + note.width());
        spans.extend([Span::styled(gap, MUTED), Span::styled(note, style)]);
    }
    Line::from(spans)
}
