//! The tests against real systemd, Docker, Podman and a kubelet. They run only in the guest of
//! `cargo xtask vm`.

mod alone;
mod audit;
mod check;
mod clients;
mod cluster;
mod containers;
mod daemon_set;
mod each;
mod guest;
mod hooks;
mod orchestrators;
mod privileges;
mod reboot;
mod service;
mod shipped;
mod stop_commands;
mod supervisor;
mod units;
