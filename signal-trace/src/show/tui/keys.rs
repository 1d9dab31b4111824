//! What each key does.

use crossterm::event::{KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use super::{
    app::{App, Mode, Tab},
    list::Place,
};
use crate::model::{Episode, is_printable};

/// What a key asks of the world outside the TUI.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Request {
    Quit,
    Interrupt,
    Suspend,
    Save,
}

impl App {
    pub fn press(&mut self, key: KeyEvent) -> Option<Request> {
        self.message = None;
        match (key.code, self.mode) {
            _ if key.kind == KeyEventKind::Release => {}
            (code, mode) if key.modifiers.contains(KeyModifiers::CONTROL) => match code {
                KeyCode::Char('c') => return Some(Request::Interrupt),
                KeyCode::Char('z') => return Some(Request::Suspend),
                KeyCode::Char('u') if mode == Mode::TypeFilter => self.edit_filter(String::clear),
                _ => {}
            },
            (code, Mode::TypeFilter) => self.type_filter(code),
            (KeyCode::Char('q'), _) => return Some(Request::Quit),
            (_, Mode::Help) | (KeyCode::Enter | KeyCode::Esc, Mode::Detail(_)) => {
                self.mode = Mode::Browse;
            }
            (KeyCode::Char('s'), _) => return Some(Request::Save),
            (KeyCode::Char('?'), _) => self.mode = Mode::Help,
            (KeyCode::Char(' '), _) => {
                self.frozen = self.frozen.is_none().then(|| self.live.clone());
                self.invalidate();
            }
            (KeyCode::Char(letter @ ('n' | 'N')), mode) => {
                self.seek_finding(letter == 'n');
                self.mode = if mode == Mode::Browse { mode } else { Mode::Detail(0) };
            }
            (KeyCode::Char('a'), _) => self.toggle_axis(),
            (code, Mode::Detail(scroll)) => {
                self.mode = Mode::Detail(scroll.saturating_add_signed(self.movement(code)));
            }
            (code, Mode::Browse) if self.on_axis.is_some() => self.browse_axis(code),
            (code, Mode::Browse) => self.browse(code),
        }
        None
    }

    fn browse(&mut self, code: KeyCode) {
        let tabs = self.tabs();
        let turn = |by: usize| tabs[(self.tab as usize + by) % tabs.len()];
        match code {
            KeyCode::Char('1') => self.show(Tab::Stops),
            KeyCode::Char('2') => self.show(Tab::Signals),
            KeyCode::Char('3') if self.has_command => self.show(Tab::Output),
            KeyCode::Tab => self.show(turn(1)),
            KeyCode::BackTab => self.show(turn(tabs.len() - 1)),
            KeyCode::Char('/') => self.mode = Mode::TypeFilter,
            KeyCode::Char('f') => {
                self.filter.findings_only ^= true;
                self.show(Tab::Stops);
            }
            KeyCode::Esc if self.filter.text.is_empty() => self.list_mut().pin(None),
            KeyCode::Esc => self.edit_filter(String::clear),
            KeyCode::Enter if self.tab == Tab::Stops => {
                self.list_mut().step(0);
                if self.selected_stop().is_some() {
                    self.mode = Mode::Detail(0);
                }
            }
            KeyCode::Right | KeyCode::Char('l') => self.fold(true),
            KeyCode::Left | KeyCode::Char('h') => self.fold(false),
            code => match self.movement(code) {
                0 => {}
                // Output reads downward, so its newest line is at the bottom.
                by if self.tab == Tab::Output => self.list_mut().step(-by),
                by => self.list_mut().step(by),
            },
        }
    }

    fn toggle_axis(&mut self) {
        self.list_mut();
        let is_shown = self.on_axis.is_some() && self.mode == Mode::Browse;
        let stop = self.episode().map(|(episode, place)| episode.members[place].verdict.id);
        if stop.is_some() {
            self.mode = Mode::Browse;
        } else if self.selected_stop().is_some() {
            self.message =
                Some(Err("Nothing shows that this stop was part of a larger event".into()));
        }
        self.on_axis = stop.filter(|_| !is_shown);
    }

    fn browse_axis(&mut self, code: KeyCode) {
        match (code, self.movement(code)) {
            (KeyCode::Enter, _) => self.mode = Mode::Detail(0),
            (KeyCode::Esc, _) => self.on_axis = None,
            (KeyCode::Tab | KeyCode::BackTab | KeyCode::Char('1'..='3' | '/' | 'f'), _) => {
                self.on_axis = None;
                self.browse(code);
            }
            (_, by) => {
                self.on_axis = self.episode().map(|(Episode { members, .. }, place)| {
                    members[place.saturating_add_signed(by).min(members.len() - 1)].verdict.id
                });
            }
        }
    }

    fn seek_finding(&mut self, forward: bool) {
        let Some((episode, place)) = self.on_axis.and_then(|_| self.episode()) else {
            return self.list_mut().seek_finding(forward);
        };
        let others = episode.members[place + 1..].iter().chain(&episode.members[..place]);
        let mut bad = others.filter(|it| it.verdict.is_bad()).map(|it| it.verdict.id);
        self.on_axis = if forward { bad.next() } else { bad.next_back() }.or(self.on_axis);
    }

    /// How many lines down a key moves.
    fn movement(&self, code: KeyCode) -> isize {
        match code {
            KeyCode::Down | KeyCode::Char('j') => 1,
            KeyCode::Up | KeyCode::Char('k') => -1,
            KeyCode::PageDown => self.list().page(),
            KeyCode::PageUp => -self.list().page(),
            KeyCode::End | KeyCode::Char('G') => isize::MAX,
            KeyCode::Home | KeyCode::Char('g') => -isize::MAX,
            _ => 0,
        }
    }

    fn show(&mut self, tab: Tab) {
        self.tab = tab;
        self.invalidate();
    }

    fn fold(&mut self, unfold: bool) {
        let Some(row) = self.list_mut().selected_row() else {
            return;
        };
        let master = match row.place {
            Place::Master { .. } => row.key,
            Place::Worker { master, .. } if !unfold => master,
            Place::Worker { .. } | Place::Alone => return,
        };
        if unfold {
            self.unfolded.insert(master);
        } else {
            self.unfolded.remove(&master);
        }
        self.list_mut().pin(Some(master));
        self.invalidate();
    }

    fn type_filter(&mut self, code: KeyCode) {
        match code {
            KeyCode::Char(letter) if is_printable(letter) => {
                self.edit_filter(|text| text.push(letter));
            }
            KeyCode::Backspace => self.edit_filter(|text| _ = text.pop()),
            KeyCode::Enter => self.mode = Mode::Browse,
            KeyCode::Esc => {
                self.edit_filter(String::clear);
                self.mode = Mode::Browse;
            }
            _ => {}
        }
    }

    fn edit_filter(&mut self, edit: impl FnOnce(&mut String)) {
        edit(&mut self.filter.text);
        self.invalidate();
    }
}
