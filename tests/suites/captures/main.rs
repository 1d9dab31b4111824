//! The tests of `record`, `replay` and `report`.

mod baseline;
mod clocks;
mod coverage;
mod damage;
mod flight;
mod folders;
mod healing;
mod hostile;
mod joining;
mod judging;
mod narrowing;
mod progress;
mod reading;
mod recording;
mod support;
mod written;
