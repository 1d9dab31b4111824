//! What to do about a finding.

#[allow(unused)]
pub mod recipes;
