//! The tests that need other programs: runtimes, wrappers and real servers.

mod audit;
mod completions;
mod config;
mod dead_mount;
mod descriptors;
mod html;
mod privileges;
mod scripts;
mod stack;
mod stalled;
mod tui;

mod scenarios {
    include!(concat!(env!("OUT_DIR"), "/programs.rs"));
}
