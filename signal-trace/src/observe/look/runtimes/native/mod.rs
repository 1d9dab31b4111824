//! Rust, C and C++: unwinds by `.eh_frame`, and names from symbols and DWARF.

mod arm64;
mod cfi;
mod demangle;
mod elf;
mod files;
mod machine;
mod names;
mod origin;
#[cfg(test)]
mod tests;
mod unwind;
mod waits;
mod x86;

use std::fs;

use anyhow::{Context as _, Result};
use procfs::process::Process;

use self::{
    elf::Elf,
    files::Files,
    machine::HOST,
    names::Names,
    unwind::{Trace, Unwinder},
};
use super::{Dump, Target, Thread};
use crate::{
    model::{Duty, interpreter::is_interpreter},
    observe::look::target::Task,
};

pub fn dump(target: &Target) -> Result<Option<Dump>> {
    if runs_scripts(target) {
        return Ok(None);
    }
    let exe = files::map(target, &target.exe).context("its executable cannot be read")?;
    Elf::parse(exe)
        .with_context(|| format!("its executable is damaged, or is not for {}", HOST.name))?;
    let first = Process::new(target.pid.cast_signed())?.status()?.tgid.cast_unsigned();

    // Naming is the slow part, and threads may wake meanwhile, so it comes last.
    let files = Files::new(target);
    let mut unwinder = Unwinder::new(target, &files);
    let traces: Vec<_> = target.tasks.iter().map(|it| trace(&mut unwinder, it)).collect();
    let mut names = Names::new(target, &files);
    let threads = target.tasks.iter().zip(traces).map(|(task, trace)| {
        let frames = names.frames(&trace.places);
        let wait = waits::wait(target, task, &frames);
        let duty = if trace.is_in_handler {
            Duty::Handler
        } else if task.tid == first {
            Duty::Main
        } else if waits::is_idle(wait.as_ref(), &frames) {
            Duty::Idle
        } else {
            Duty::Other
        };
        Thread { count: 1, tid: Some(task.tid), duty, wait, frames, ..Thread::default() }
    });
    Ok(Some(Dump { threads: threads.collect(), ..Dump::default() }))
}

/// An interpreter's own frames say nothing of its script.
fn runs_scripts(target: &Target) -> bool {
    match &*files::name(&target.exe) {
        "busybox" => target.tasks.first().is_some_and(|task| is_interpreter(task.name.raw())),
        name => is_interpreter(name),
    }
}

fn trace(unwinder: &mut Unwinder, task: &Task) -> Trace {
    let Some(registers) = &task.registers else { return Trace::default() };
    let trace = unwinder.trace(registers, task.call.is_some());
    // A thread that has gone on to block elsewhere has written over the stack that was read.
    let here = format!(" {:#x} {:#x}\n", registers.sp, registers.pc);
    let has_moved = !task.is_running
        && fs::read_to_string(format!("/proc/{0}/task/{0}/syscall", task.tid))
            .is_ok_and(|now| !now.ends_with(&here) && !now.starts_with("running"));
    if has_moved { Trace::default() } else { trace }
}
