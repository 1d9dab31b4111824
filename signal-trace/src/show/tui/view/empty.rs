//! What an empty list says: what is being watched, and how to see something happen.

use ratatui::{
    Frame,
    layout::{Constraint, Rect},
    text::Line,
    widgets::{Paragraph, Wrap},
};

use crate::show::{
    tui::{
        app::{App, Tab},
        theme::{ACCENT, MUTED, STRONG, WARNING},
    },
    words,
};

pub(super) fn draw(frame: &mut Frame<'_>, area: Rect, app: &App) {
    let history = app.history();
    let (noun, exist) = match app.tab {
        Tab::Stops => ("stops", !history.stops.is_empty()),
        Tab::Signals => ("signals", history.signals_seen > 0),
        Tab::Output => ("output", history.lines_seen > 0),
    };
    let lines = if !exist {
        nothing_yet(app, noun)
    } else if app.filter.text.is_empty() {
        vec![
            Line::styled("No stop has an error or a warning", STRONG),
            Line::styled("f shows them all", MUTED),
        ]
    } else {
        vec![
            Line::styled(format!("Nothing matches /{}", app.filter.text), STRONG),
            Line::styled("esc clears the filter", MUTED),
        ]
    };
    let height = u16::try_from(lines.len()).unwrap_or(area.height);
    let top = area.centered_vertically(Constraint::Length(height)).y;
    let area = Rect { y: top, height: area.bottom() - top, ..area };
    frame.render_widget(Paragraph::new(lines).centered().wrap(Wrap { trim: true }), area);
}

fn nothing_yet(app: &App, noun: &str) -> Vec<Line<'static>> {
    let watching =
        app.live.ready.as_ref().map_or(String::new(), |ready| ready.watching.to_string());
    if !app.is_live() {
        return vec![
            Line::styled(format!("No {noun} in this capture"), STRONG),
            Line::styled(format!("Recorded: {watching}"), MUTED),
        ];
    }
    let mut lines = vec![
        Line::styled(format!("No {noun} yet"), STRONG),
        Line::styled(format!("Watching: {watching}"), MUTED),
    ];
    lines.extend(
        app.unmatched
            .iter()
            .filter(|_| app.live.signals_seen == 0)
            .map(|target| Line::styled(words::no_match_yet(target), WARNING)),
    );
    lines.push(Line::default());
    if app.has_command {
        lines
            .push("Ctrl-C interrupts the command. A second one shows if it can be hurried.".into());
    } else if watching == crate::model::WHOLE_HOST {
        lines.push("Restart a service, or run this in another terminal:".into());
        lines.push(Line::styled("timeout 1 sleep 5", ACCENT));
    } else {
        lines.push("Stop or restart a target, and its verdict appears here.".into());
    }
    lines
}
