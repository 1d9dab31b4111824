//! A reader of stacks for each runtime.

mod go;
mod jvm;
mod native;
mod python;

use anyhow::{Result, ensure};

use super::{registers::IS_ARM64, target::Target};
use crate::model::{Duty, Frame, Name, Wait};

/// The most frames of one stack that a reader follows, from the innermost.
const DEEPEST: usize = 256;

/// Gives `None` if the process is not of its runtime. An error is shown to the user, after
/// "No stacks: ".
type Reader = fn(&Target) -> Result<Option<Dump>>;

/// A runtime is also a native program, so that comes last.
const READERS: [Reader; 4] = [jvm::dump, python::dump, go::dump, native::dump];

#[derive(Debug, Default)]
pub struct Dump {
    pub threads: Vec<Thread>,
    /// The runtime has taken a signal, and has not yet called the program's handler.
    pub handler_is_due: bool,
}

/// A thread as its runtime knows it, or several goroutines that are at one place.
#[derive(Debug, Default)]
pub struct Thread {
    pub count: u32,
    /// The [`Task::tid`](super::target::Task::tid) of the kernel's thread that it is on.
    pub tid: Option<u32>,
    /// `None` leaves it the kernel's name.
    pub name: Option<Name>,
    pub duty: Duty,
    /// `None` leaves it to `descriptors`, or else to the system call that it is in.
    pub wait: Option<Wait>,
    /// Those that the runtime polls on its behalf.
    pub descriptors: Vec<i32>,
    /// The innermost first.
    pub frames: Vec<Frame>,
}

pub fn dump(target: &Target) -> Result<Dump> {
    ensure!(cfg!(target_arch = "x86_64") || IS_ARM64, "they are read only on x86-64 and arm64");
    let dump = READERS.iter().find_map(|read| read(target).transpose());
    Ok(dump.transpose()?.unwrap_or_default())
}
