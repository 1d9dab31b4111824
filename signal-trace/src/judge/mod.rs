//! Events in, verdicts out. Live runs, replays, `check` and `audit` all use this one judge.
//!
//! ```text
//! events ──► engine ──► stops ──► facts ──► rules ──► adjustments ──► causes ──► verdict
//!                                             │            ▲
//!                                           advice       policy
//! ```
//!
//! It has no clock, file, socket or thread, so the same events always give the same verdicts.

mod adjustments;
mod advice;
mod audit;
mod causes;
mod doubts;
mod engine;
pub mod episodes;
mod facts;
mod policy;
mod round;
pub mod rules;
pub mod statistics;
mod stops;
#[cfg(test)]
pub mod tests;
mod verdict;

pub use self::{
    audit::audit,
    engine::{Clock, Engine, Output, SCHEMA},
    facts::{Baseline, Leftover, Reload, Trial, Work, WorkPosition},
    policy::{
        Acceptance, Condition, Match, MatchKey, Membership, Overrides, Policy, Selector,
        ServicePolicy, Services,
    },
    round::{is_discarded, repeat_has_told, why_pointless},
};
