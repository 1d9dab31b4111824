//! A scrolling list whose selection stays on its row while others arrive.

use std::ops::Range;

use crate::model::Severity;

#[derive(Clone, Copy)]
pub(super) struct Row {
    /// A stop's id, or a signal's or a line's number.
    pub key: u64,
    /// The worst of its findings and its folded workers'.
    pub severity: Option<Severity>,
    pub place: Place,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Alone,
    Master { workers: usize, unfolded: bool },
    Worker { master: u64, last: bool },
}

impl Row {
    pub fn plain(key: u64) -> Self {
        Self { key, severity: None, place: Place::Alone }
    }

    pub fn has_finding(&self) -> bool {
        self.severity > Some(Severity::Note)
    }
}

#[derive(Default)]
pub(super) struct List {
    /// Newest first.
    pub rows: Vec<Row>,
    /// The key of the row that the user chose.
    pinned: Option<u64>,
    offset: usize,
    page: usize,
}

impl List {
    /// Until the user chooses, the selection rests on the newest of the worst rows on the first page.
    pub fn selected(&self) -> Option<usize> {
        let pinned = self.pinned.and_then(|key| self.rows.iter().position(|row| row.key == key));
        let rank = |index: &usize| {
            self.rows[*index].severity.filter(|severity| *severity > Severity::Note)
        };
        pinned.or_else(|| (0..self.rows.len().min(self.page.max(1))).rev().max_by_key(rank))
    }

    pub fn selected_row(&self) -> Option<Row> {
        self.selected().map(|index| self.rows[index])
    }

    pub fn pin(&mut self, key: Option<u64>) {
        self.pinned = key;
    }

    pub fn step(&mut self, by: isize) {
        let index =
            self.selected().map(|index| index.saturating_add_signed(by).min(self.rows.len() - 1));
        self.pinned = index.map(|index| self.rows[index].key);
    }

    pub fn page(&self) -> isize {
        self.page.max(1).cast_signed()
    }

    /// Moves to the next row with an error or a warning, wrapping around.
    pub fn seek_finding(&mut self, forward: bool) {
        let Some(from) = self.selected() else { return };
        let count = self.rows.len();
        let rows = (1..=count)
            .map(|step| self.rows[(from + if forward { step } else { count - step }) % count]);
        self.pinned = rows.into_iter().find(Row::has_finding).map(|row| row.key).or(self.pinned);
    }

    /// The rows to show in `height` lines, scrolled as little as the selection needs.
    pub fn window(&mut self, height: usize) -> Range<usize> {
        self.page = height;
        let selected = self.selected().unwrap_or(0);
        let resting = if self.pinned.is_some() { self.offset } else { 0 };
        self.offset = resting
            .min(self.rows.len().saturating_sub(height))
            .min(selected)
            .max((selected + 1).saturating_sub(height.max(1)));
        self.offset..(self.offset + height).min(self.rows.len())
    }
}
