//! Fitting text into columns.

use std::fmt::Display;

use ratatui::{
    style::Style,
    text::{Line, Span},
};
use unicode_width::UnicodeWidthStr as _;

use crate::show::tui::theme::{KEY, MUTED, STRONG};
pub(super) use crate::show::words::clip;

/// Text of exactly `width` cells.
pub(super) fn cell(text: impl Display, width: usize, style: Style) -> Span<'static> {
    let mut text = clip(text, width);
    text.extend(std::iter::repeat_n(' ', width.saturating_sub(text.width())));
    Span::styled(text, style)
}

pub(super) fn cursor(selected: bool) -> Span<'static> {
    Span::styled(if selected { "▌" } else { " " }, KEY)
}

/// Wraps `text` after a `lead`, indenting the further lines.
pub(super) fn hanging(
    lead: Vec<Span<'static>>,
    text: &str,
    style: Style,
    indent: usize,
    width: usize,
) -> Vec<Line<'static>> {
    let taken: usize = lead.iter().map(Span::width).sum();
    let (first, rest) = (" ".repeat(taken), " ".repeat(indent));
    let options = crate::show::words::wrapping(width.saturating_sub(1).max(taken + 8))
        .initial_indent(&first)
        .subsequent_indent(&rest);
    let mut lead = Some(lead);
    let line = |wrapped: std::borrow::Cow<'_, str>| match lead.take() {
        Some(mut spans) => {
            spans.push(Span::styled(wrapped.trim_start().to_owned(), style));
            Line::from(spans)
        }
        None => Line::styled(wrapped.into_owned(), style),
    };
    textwrap::wrap(text, options).into_iter().map(line).collect()
}

/// A horizontal rule with a title and, in a quieter voice, more about it.
pub(super) fn rule(title: impl Display, about: &str, width: usize) -> Line<'static> {
    let title = clip(title, width.saturating_sub(6));
    let room = width.saturating_sub(title.width() + 4);
    let about = if about.is_empty() {
        String::new()
    } else {
        clip(format!(" {about}"), room.saturating_sub(2))
    };
    let rest = "─".repeat(room.saturating_sub(about.width() + 1));
    Line::from(vec![
        Span::styled(" ─ ", MUTED),
        Span::styled(title, STRONG),
        Span::styled(format!("{about} {rest}"), MUTED),
    ])
}
