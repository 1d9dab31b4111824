//! The tests of `check`, against small services in five languages and against real servers.

mod checked;
mod github;
mod languages;
mod launchers;
mod outputs;
mod readiness;
mod repeats;
mod safety;
mod servers;
mod service;
