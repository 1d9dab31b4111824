//! The tests that need other programs: runtimes, wrappers and real servers.

mod privileges;
mod scripts;

mod scenarios {
    include!(concat!(env!("OUT_DIR"), "/programs.rs"));
}
