//! The tests against real systemd, Docker, Podman and a kubelet. They run only in the guest of
//! `cargo xtask vm`.

mod alone;
mod audit;
mod clients;
mod containers;
mod daemon_set;
mod each;
mod guest;
mod reboot;
mod service;
mod supervisor;
mod units;
