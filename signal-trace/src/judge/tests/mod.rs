//! The engine against written-out events. The scenarios on the real kernel are in `tests/`.

pub mod arbitrary;
mod judging;
pub mod script;
mod supervised;
