//! The commands' work. Each drives a source of events through the judge to an output.

pub mod audit;
pub mod check;
pub mod live;
pub mod replay;
pub mod tui;
