//! The tests of `record`, `replay` and `report`.

mod coverage;
mod damage;
mod flight;
mod healing;
mod hostile;
mod judging;
mod narrowing;
mod progress;
mod reading;
mod recording;
mod support;
