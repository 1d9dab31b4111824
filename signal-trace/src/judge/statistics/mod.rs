//! What many verdicts come to: each service's drains, and what has changed since a baseline.

mod chance;
mod comparison;
mod drains;
mod findings;
mod lost_drain;
mod outline;
mod services;
#[cfg(test)]
mod tests;
mod times;

pub use self::{comparison::EarlierStops, services::services};
