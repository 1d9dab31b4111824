//! Formats verdicts: as lines, a TUI, reports and metrics. Nothing here decides one.

pub mod audit;
mod axis;
pub mod check;
pub mod explain;
mod lines;
pub mod metrics;
mod plain;
mod recap;
pub mod report;
pub mod streams;
pub mod tui;
pub mod words;

pub use self::{lines::Lines, recap::Recap, streams::notice};
