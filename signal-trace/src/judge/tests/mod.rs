//! The judge against written-out events. The scenarios on the real kernel are in `tests/`.

pub mod arbitrary;
mod configured;
mod findings;
mod hangs;
mod judging;
mod manual;
mod parts;
mod rounds;
pub mod script;
mod stability;
mod supervised;

/// All that a test of a rule needs.
pub(super) mod prelude {
    pub use std::time::Duration;

    pub(in crate::judge) use super::{findings::*, parts::*, script::*};
    pub use crate::{
        judge::{Baseline, Leftover, Policy, Reload, Trial, Work},
        model::{
            Cause, Child, ClientNews, Closed, Disposition, Ending, Exit, KillMode, Load, Network,
            Observation, Pipes, Process, ProcessId, Program, RoundName, Runtime, Sample, Severity,
            Signal, SignalSet, Source, Supervisor, Terms, ThreadState, Threads,
        },
    };
}
