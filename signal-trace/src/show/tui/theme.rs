//! Colours and glyphs.

use ratatui::{
    buffer::Buffer,
    style::{Color, Modifier, Style},
};

use crate::model::Severity;

// Mid-tones, which read on a light background and on a dark one. No background is ever set.
const RED: Color = Color::Indexed(167);
const AMBER: Color = Color::Indexed(136);
const GREEN: Color = Color::Indexed(28);
const TEAL: Color = Color::Indexed(30);

pub(super) const ERROR: Style = Style::new().fg(RED).add_modifier(Modifier::BOLD);
pub(super) const WARNING: Style = Style::new().fg(AMBER).add_modifier(Modifier::BOLD);
pub(super) const FINE: Style = Style::new().fg(GREEN);
pub(super) const ACCENT: Style = Style::new().fg(TEAL);
// A grey would turn white, and vanish, on a light terminal with eight colours.
pub(super) const MUTED: Style = Style::new().add_modifier(Modifier::DIM);
pub(super) const STRONG: Style = Style::new().add_modifier(Modifier::BOLD);
pub(super) const KEY: Style = ACCENT.add_modifier(Modifier::BOLD);
pub(super) const SELECTED: Style = KEY.add_modifier(Modifier::REVERSED);

/// Colour is never the only cue, so each severity has a glyph too.
pub(super) fn severity(severity: Severity) -> (&'static str, Style) {
    match severity {
        Severity::Error => ("✖", ERROR),
        Severity::Warning => ("▲", WARNING),
        Severity::Note => ("•", MUTED),
    }
}

#[derive(Clone, Copy)]
pub(super) struct Theme {
    pub color: bool,
    pub ascii: bool,
}

impl Theme {
    /// Takes out of a finished frame what the terminal is not to get.
    pub fn apply(self, buffer: &mut Buffer) {
        for cell in &mut buffer.content {
            if !self.color {
                cell.set_fg(Color::Reset);
            }
            if self.ascii && !cell.symbol().is_ascii() {
                cell.set_char(match cell.symbol() {
                    "✖" => 'X',
                    "▲" => '!',
                    "•" => 'o',
                    "✔" | "╭" | "╮" | "╰" | "╯" => '+',
                    "●" => '*',
                    "━" => '#',
                    "─" | "·" | "╸" => '-',
                    "│" | "├" => '|',
                    "└" => '`',
                    "▌" | "→" => '>',
                    "←" => '<',
                    "↑" => '^',
                    "↓" => 'v',
                    "…" => '~',
                    _ => '?',
                });
            }
        }
    }
}
