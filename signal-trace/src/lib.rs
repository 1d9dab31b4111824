//! Tells why a Linux service did not stop cleanly.
//!
//! ```text
//! kernel ──► trace ──┐                       ┌──► tui
//!                    ├──► live ──► engine ───┤
//! procfs ──► host ───┘                       └──► output
//! ```
//!
//! The library exists for the `signal-trace` binary, whose command line and JSON are the stable
//! interfaces.

mod catalog;
pub mod cli;
mod engine;
mod host;
mod interpreter;
mod live;
mod model;
mod output;
mod targets;
mod trace;
mod tui;
