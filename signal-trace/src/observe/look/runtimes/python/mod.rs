//! The stacks of Python's threads, and of its asyncio tasks.
//!
//! py-spy walks the threads' frames. The rest is what it does not give: which threads are daemons,
//! the state of the signal handlers, and the coroutines that no thread is running.

mod asyncio;
mod code;
mod image;
mod interpreter;
mod library;
mod objects;
mod signals;
#[cfg(test)]
mod tests;
mod threading;

use anyhow::Result;
use py_spy::StackTrace;

use self::{interpreter::Interpreter, objects::Objects, signals::Handlers, threading::Threading};
use super::{DEEPEST, Dump, Target, Thread};
use crate::{
    model::{Duty, Frame, Origin, Wait},
    observe::look::target::Task,
};

pub fn dump(target: &Target) -> Result<Option<Dump>> {
    let Some(interpreter) = Interpreter::read(target)? else { return Ok(None) };
    let objects = Objects::new(&*target.memory, interpreter.minor);
    let process = Process {
        target,
        interpreter: &interpreter,
        handlers: Handlers::find(&objects, &interpreter.statics),
        threading: Threading::read(&objects, interpreter.modules).unwrap_or_default(),
        objects,
    };
    let handler_is_due = process.handlers.is_any_due;
    // A new thread goes to the front of the list, and a fork leaves only its caller there.
    let oldest_first = interpreter.traces.iter().rev().enumerate();
    let mut threads: Vec<_> = oldest_first
        .filter(|(place, trace)| *place == 0 || !trace.frames.is_empty())
        .map(|(place, trace)| process.thread(trace, place == 0))
        .collect();
    // No Python code is running, so the native stacks say more.
    if !handler_is_due && threads.iter().all(|it| it.frames.is_empty()) {
        return Ok(None);
    }
    threads.extend(asyncio::suspended(target, &interpreter, &process.objects));
    Ok(Some(Dump { threads, handler_is_due }))
}

struct Process<'a> {
    target: &'a Target,
    interpreter: &'a Interpreter,
    objects: Objects<'a>,
    handlers: Handlers,
    threading: Threading,
}

impl Process<'_> {
    fn thread(&self, trace: &StackTrace, is_main: bool) -> Thread {
        let known = self.threading.thread(&self.objects, trace.thread_id).unwrap_or_default();
        let stored = trace.os_thread_id.or(known.native_id);
        let task = stored.and_then(|id| self.target.task(id.try_into().ok()?));
        // Some releases keep the parent's id across a fork, whose caller leads the new process.
        let task = task.or(self.target.tasks.first().filter(|_| is_main));
        let is_parked = task.is_some_and(|task| self.is_parked(task));

        let frames = trace.frames.iter().map(|it| {
            let line = it.line.try_into().ok();
            library::frame(&it.name, &it.filename, line, self.interpreter.minor)
        });
        let mut frames: Vec<_> = frames.collect();
        library::mark_launcher(&mut frames);

        let pool_depth = frames.iter().position(library::is_pool_worker);
        let duty = match pool_depth {
            _ if is_main => self.duty_of_main(trace, &frames),
            Some(0) if is_parked => Duty::Idle,
            // The pool's exit hook joins its workers even if they are daemons.
            Some(_) => Duty::NonDaemon,
            None if known.is_daemon == Some(false) => Duty::NonDaemon,
            None => Duty::Other,
        };
        // A lock is taken in C, so it leaves no frame above its caller's.
        let takes_lock = is_parked && frames.first().is_some_and(|it| it.origin == Origin::Own);
        let wait = library::wait(&frames).or(takes_lock.then_some(Wait::Lock { holder: None }));
        frames.truncate(DEEPEST);
        let tid = task.map(|task| task.tid);
        Thread { count: 1, tid, name: known.name, duty, wait, frames, ..Thread::default() }
    }

    fn duty_of_main(&self, trace: &StackTrace, frames: &[Frame]) -> Duty {
        // The atexit callbacks are the only Python code that follows the wait for the threads.
        let is_in_atexit = self.threading.is_shutting_down
            && !frames.is_empty()
            && !frames.iter().any(library::is_shutdown);
        let is_in_handler = self.handlers.is_running(&trace.frames);
        if is_in_atexit || is_in_handler { Duty::Handler } else { Duty::Main }
    }

    /// Whether it waits in a futex with no timeout, other than one of the GIL's. Most waits for the
    /// GIL have a timeout, and the rest are on words that are static, as no lock object's is.
    fn is_parked(&self, task: &Task) -> bool {
        task.call.is_some_and(|call| {
            let [word, operation, _, timeout, ..] = call.arguments;
            let command = i32::try_from(operation).map(|it| it & libc::FUTEX_CMD_MASK);
            call.number == libc::SYS_futex
                && matches!(command, Ok(libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET))
                && timeout == 0
                && !self.interpreter.statics.iter().any(|range| range.contains(&word))
        })
    }
}
