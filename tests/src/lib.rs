//! The harness of the end-to-end tests.
//!
//! A test opens a [`Lab`], starts real [`Process`]es in it, watches them through a [`Trace`], and
//! asserts on the [`Report`]. A [`Scenario`] is such a test, written as data.

#![allow(
    clippy::missing_panics_doc,
    clippy::must_use_candidate,
    clippy::return_self_not_must_use,
    reason = "a harness fails its test by panicking, and a test takes only the results it needs"
)]

mod cgroup;
pub mod http;
mod lab;
mod launch;
mod output;
mod process;
pub mod programs;
pub mod report;
mod scenario;
mod trace;
mod wait;

pub use nix::sys::signal::Signal;

pub use crate::{
    cgroup::Cgroup,
    lab::Lab,
    launch::{Finished, Launch},
    output::Output,
    process::{Process, send},
    report::Report,
    scenario::Scenario,
    trace::Trace,
    wait::{eventually, pause, until},
};

/// The user and group of the tests that run without privileges.
pub const NOBODY: u32 = 65534;
