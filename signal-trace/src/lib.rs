//! Tells why a Linux service did not stop cleanly.
//!
//! ```text
//! cli ──► run ──► observe ──► events ──► judge ──► verdicts ──► show
//!                               ▲
//!                               ▼
//!                            capture
//! ```
//!
//! The library exists for the `signal-trace` binary, whose command line and JSON are the stable
//! interfaces.

mod capture;
pub mod cli;
mod judge;
mod model;
mod observe;
mod run;
mod show;
mod spool;
