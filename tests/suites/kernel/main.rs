//! The tests that need only the tool, the fixture and busybox, and so also run on other kernels.

mod bounds;
mod causes;
mod cgroups;
mod clients;
mod command;
mod dispositions;
mod gates;
mod hostile;
mod names;
mod namespaces;
mod output;
mod pids;
mod samples;
mod senders;
mod start_up;
mod stopping;

mod scenarios {
    include!(concat!(env!("OUT_DIR"), "/kernel.rs"));
}
