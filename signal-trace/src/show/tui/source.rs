//! What the TUI shows: a live run, or a capture.

use std::path::PathBuf;

use anyhow::Result;

use crate::model::{Moment, Name, Update};

/// How a source stands, for the header.
#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Live(Moment),
    /// With the percentage that has been read.
    Reading(u64),
    Read,
}

pub trait Source {
    /// `None` ends the TUI. Safe to cancel.
    async fn next(&mut self) -> Result<Option<Vec<Update>>>;
    fn state(&self) -> State;
    /// The targets that match nothing yet.
    fn unmatched(&self) -> Vec<Name>;
    fn quit(&mut self);
    fn interrupt(&mut self);
    /// Writes the recent past as a capture, and returns where.
    fn save(&mut self) -> Result<PathBuf>;
}
