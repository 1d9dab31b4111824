//! Looks into a process whose drain lasts. It only reads: the process is never stopped or signalled.
//!
//! ```text
//! looker ──► child ──► inspect ──► runtimes   where each thread is
//!                          └─────► waits      what it waits for
//! ```
//!
//! A process's memory and files are another user's input, and change as they are read. All that
//! follows `child` therefore runs in a short-lived process, with limits on its time and memory.

mod child;
mod inspect;
mod looker;
mod memory;
mod registers;
mod runtimes;
mod target;
mod waits;

pub use self::{
    child::{SUBCOMMAND, serve},
    looker::Looker,
};
