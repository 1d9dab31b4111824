//! The tests of `--metrics`, and of the alerts and the dashboard that go with it.

mod clients;
mod dashboard;
mod exporter;
mod figures;
mod frozen;
mod names;
mod prometheus;
