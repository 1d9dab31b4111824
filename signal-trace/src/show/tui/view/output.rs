//! The command's output.

use ratatui::{Frame, layout::Rect, text::Line};

use super::{
    put,
    text::{clip, cursor, rule},
};
use crate::{
    model::Name,
    show::tui::{app::App, history::by_number},
};

pub(super) fn draw(frame: &mut Frame<'_>, area: Rect, app: &mut App) {
    let window = app.list_mut().window(area.height.into());
    let (history, list, selected) = (app.history(), app.list(), app.list().selected());
    let lines = window.rev().filter_map(|index| {
        let text = by_number(&history.output, history.lines_seen, list.rows[index].key)?;
        Some(line(text, selected == Some(index), area))
    });
    put(frame, area, lines);
}

/// The last lines, under a title.
pub(super) fn tail(frame: &mut Frame<'_>, area: Rect, app: &App) {
    let output = &app.history().output;
    let last =
        output.iter().skip(output.len().saturating_sub(usize::from(area.height).saturating_sub(1)));
    put(
        frame,
        area,
        [rule("Output", "", area.width.into())]
            .into_iter()
            .chain(last.map(|text| line(text, false, area))),
    );
}

fn line(text: &Name, selected: bool, area: Rect) -> Line<'static> {
    Line::from(vec![cursor(selected), clip(text, usize::from(area.width).saturating_sub(1)).into()])
}
