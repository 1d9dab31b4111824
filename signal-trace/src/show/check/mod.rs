//! Formats the rounds of a check.

pub mod github;
pub mod json;
pub mod junit;
pub mod text;

use crate::{
    model::Name,
    run::check::{Outcome, Round},
};

/// Another program's output, set off from the tool's own.
pub fn quoted(lines: &[Name]) -> String {
    lines.iter().map(|line| format!("  | {line}")).collect::<Vec<_>>().join("\n")
}

pub fn has_passed(rounds: &[Round]) -> bool {
    rounds.iter().all(|round| round.outcome != Outcome::Fail)
}

fn label(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Pass => "PASS",
        Outcome::Fail => "FAIL",
        Outcome::Skipped => "SKIP",
    }
}
