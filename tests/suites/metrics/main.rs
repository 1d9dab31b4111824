//! The tests of `--metrics`, and of the alerts that go with it.

mod clients;
mod exporter;
mod figures;
mod frozen;
mod names;
mod prometheus;
