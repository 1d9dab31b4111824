//! The list of signals.

use ratatui::{
    Frame,
    layout::Rect,
    style::Style,
    text::{Line, Span},
};

use super::{
    put,
    text::{cell, cursor},
};
use crate::show::tui::{
    app::App,
    history::by_number,
    theme::{MUTED, SELECTED, STRONG},
};

const TIME: usize = 14;
const SIGNAL: usize = 12;
const DISPOSITION: usize = 12;

pub(super) fn draw(frame: &mut Frame<'_>, area: Rect, app: &mut App) {
    let window = app.list_mut().window(usize::from(area.height).saturating_sub(1));
    let rest = usize::from(area.width).saturating_sub(TIME + SIGNAL + DISPOSITION + 3);
    let (to, from) = ((rest / 2).min(34), rest.div_ceil(2).min(56));
    let head = [
        ("", 1),
        ("TIME", TIME),
        ("SIGNAL", SIGNAL),
        ("TO", to + 1),
        ("FROM", from + 1),
        ("DISPOSITION", DISPOSITION),
    ];
    let head = head.into_iter().map(|(title, width)| cell(title, width, MUTED)).collect();

    let (history, list, selected) = (app.history(), app.list(), app.list().selected());
    let rows = window.filter_map(|index| {
        let line = by_number(&history.signals, history.signals_seen, list.rows[index].key)?;
        let selected = selected == Some(index);
        let landed = line.disposition.has_landed();
        Some(Line::from(vec![
            cursor(selected),
            cell(format!("{:.3}", app.zone.to_datetime(line.time).time()), TIME, MUTED),
            cell(line.signal, SIGNAL, STRONG),
            cell(&line.to, to, if selected { SELECTED } else { Style::new() }),
            " ".into(),
            cell(&line.from, from, Style::new()),
            Span::styled(
                format!(" {}", line.disposition),
                if landed { Style::new() } else { MUTED },
            ),
        ]))
    });
    put(frame, area, [head].into_iter().chain(rows));
}
