//! The tests of `check`, against small services in five languages and against real servers.

mod checked;
mod config;
mod engines;
mod github;
mod languages;
mod launchers;
mod load;
mod outputs;
mod readiness;
mod repeats;
mod rounds;
mod safety;
mod servers;
mod service;
mod startup;
mod work;
