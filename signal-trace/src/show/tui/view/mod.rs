//! Draws a frame.

mod chrome;
mod detail;
mod empty;
mod help;
mod output;
mod signals;
mod stops;
mod text;
mod together;

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    text::Text,
};

use super::app::{App, Mode, Tab};

/// From this width, the detail stands beside the list.
const SIDE_BY_SIDE: u16 = 190;

pub(super) fn draw(frame: &mut Frame<'_>, app: &mut App) {
    let [header, tabs, body, footer] = Layout::vertical([
        Constraint::Length(1),
        Constraint::Length(1),
        Constraint::Fill(1),
        Constraint::Length(1),
    ])
    .areas(frame.area());
    app.list_mut();
    // Its stops may have been forgotten, or have proved to be no one event.
    app.on_axis = app.on_axis.filter(|_| app.episode().is_some());
    match (app.tab, app.mode) {
        (Tab::Stops, Mode::Detail(_)) if app.selected_stop().is_some() => {
            detail::full(frame, body, app);
        }
        (Tab::Stops, _) => stops_tab(frame, body, app),
        _ if app.list().rows.is_empty() => empty::draw(frame, body, app),
        (Tab::Signals, _) => signals::draw(frame, body, app),
        (Tab::Output, _) => output::draw(frame, body, app),
    }
    chrome::header(frame, header, app);
    chrome::tabs(frame, tabs, app);
    chrome::footer(frame, footer, app);
    if app.mode == Mode::Help {
        help::draw(frame, body, app);
    }
    app.theme.apply(frame.buffer_mut());
}

fn stops_tab(frame: &mut Frame<'_>, body: Rect, app: &mut App) {
    if let Some((episode, place)) = app.on_axis.and_then(|_| app.episode()) {
        return together::draw(frame, body, app, episode, place);
    }
    let is_empty = app.list().rows.is_empty();
    if is_empty && !app.has_command {
        return empty::draw(frame, body, app);
    }
    let [list, pane] = if body.width >= SIDE_BY_SIDE {
        Layout::horizontal([Constraint::Fill(3), Constraint::Fill(2)]).spacing(2).areas(body)
    } else {
        // The detail may take the rows that the list, with its heading and a gap, leaves empty.
        let spare = usize::from(body.height).saturating_sub(app.list().rows.len() + 2);
        let wanted = u16::try_from(detail::height(body, app).min(spare)).unwrap_or(body.height);
        let height = wanted.max((body.height * 11 / 21).min(18));
        Layout::vertical([Constraint::Fill(1), Constraint::Length(height)]).areas(body)
    };
    if is_empty {
        empty::draw(frame, list, app);
        output::tail(frame, pane, app);
    } else {
        stops::draw(frame, list, app);
        detail::pane(frame, pane, app);
    }
}

fn put<'a>(
    frame: &mut Frame<'_>,
    area: Rect,
    lines: impl IntoIterator<Item = ratatui::text::Line<'a>>,
) {
    frame.render_widget(lines.into_iter().collect::<Text<'_>>(), area);
}
