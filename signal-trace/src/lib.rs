//! Tells why a Linux service did not stop cleanly.
//!
//! ```text
//! kernel ──► trace ──┐                       ┌──► tui
//! procfs ──► host ───┼──► live ───► engine ──┼──► output, metrics
//! supervisors ───────┘     │          ▲      └──► report
//!                          ▼          │
//!                       capture ──► replay
//! ```
//!
//! The library exists for the `signal-trace` binary, whose command line and JSON are the stable
//! interfaces.

mod audit;
mod capture;
mod catalog;
mod check;
pub mod cli;
mod engine;
mod host;
mod interpreter;
mod live;
mod metrics;
mod model;
mod output;
mod replay;
mod report;
mod supervisors;
mod targets;
mod trace;
mod tui;
