//! The keys and the glyphs, over the list.

use ratatui::{
    Frame,
    layout::{Constraint, Rect},
    text::{Line, Span},
    widgets::{Block, BorderType, Clear, Padding, Paragraph},
};

use super::text::cell;
use crate::{
    model::Severity,
    show::tui::{
        app::App,
        theme::{self, ACCENT, FINE, KEY, MUTED, STRONG},
    },
};

pub(super) fn draw(frame: &mut Frame<'_>, area: Rect, app: &App) {
    let keys = [
        ("↑ ↓  j k", "move; also PgUp, PgDn, g and G"),
        ("n  N", "next and previous error or warning"),
        ("enter", "a stop's whole story, its fix and its stacks"),
        ("a", "a stop among its neighbours, on one time axis"),
        ("→ ←  l h", "show and hide a service's workers"),
        ("1 2 3  tab", "stops, signals, the command's output"),
        ("/", "filter by name, pid, ending or finding"),
        ("f", "only stops with an error or a warning"),
        ("esc", "clear the filter, then follow new rows again"),
        ("s", "save the recent history as a capture"),
        ("space", "pause the screen; tracing goes on"),
        ("ctrl-c", if app.has_command { "interrupt the command" } else { "quit" }),
        ("q", if app.has_command { "quit, and stop the command" } else { "quit" }),
    ];
    let mut lines: Vec<_> = keys
        .into_iter()
        .map(|(key, does)| Line::from(vec![cell(key, 12, KEY), does.into()]))
        .collect();
    let severities = [Severity::Error, Severity::Warning, Severity::Note]
        .map(|severity| (theme::severity(severity), severity.to_string()));
    let glyphs = severities
        .into_iter()
        .chain([(("✔", FINE), "clean".into()), (("●", ACCENT), "still stopping".into())]);
    lines.push(Line::default());
    lines.push(
        glyphs
            .flat_map(|((glyph, style), means)| {
                [Span::styled(glyph, style), format!(" {means}   ").into()]
            })
            .collect(),
    );

    let height = u16::try_from(lines.len() + 4).unwrap_or(area.height);
    let area = area.centered(Constraint::Length(66), Constraint::Length(height));
    let block = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(MUTED)
        .title(Span::styled(" Keys ", STRONG))
        .padding(Padding::symmetric(2, 1));
    frame.render_widget(Clear, area);
    frame.render_widget(Paragraph::new(lines).block(block), area);
}
