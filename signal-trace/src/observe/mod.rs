//! Turns what the kernel, procfs and the supervisors say into events.

mod budget;
mod command_output;
mod feed;
pub mod host;
pub mod kernel;
pub mod look;
mod sampler;
pub mod supervisors;
pub mod targets;

pub use self::{command_output::CommandOutput, feed::Feed, sampler::Sampler};
