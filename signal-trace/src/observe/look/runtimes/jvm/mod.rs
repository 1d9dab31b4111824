//! The stacks of a HotSpot JVM, read through the description of itself that it exports.

mod code;
mod exports;
mod heap;
mod machine;
mod meaning;
mod methods;
mod stream;
#[cfg(test)]
mod tests;
mod threads;
mod vm;
mod walk;

use anyhow::{Context as _, Result, ensure};
use foldhash::HashMap;

use self::{
    meaning::{HANDLES_SIGNAL, RUNS_HOOKS, SHUTS_DOWN, is_in},
    threads::Threads,
    vm::Vm,
    walk::Walker,
};
use super::{DEEPEST, Dump, Target, Thread};
use crate::{
    model::{Duty, Frame, Name, Wait},
    observe::look::target::Task,
};

/// What the launcher calls the main thread once `main` has returned.
const AFTER_MAIN: &str = "DestroyJavaVM";

/// A thread that can run Java.
struct JavaThread {
    address: u64,
    tid: u32,
    name: Option<Name>,
    frames: Vec<Frame>,
    is_outside_java: bool,
}

/// How far the JVM is on its way out.
struct Exit {
    /// `main` has returned, no shutdown has begun, and so the threads that are no daemons hold it.
    waits_for_threads: bool,
    hooks: Vec<u64>,
}

pub fn dump(target: &Target) -> Result<Option<Dump>> {
    let Some(library) = start_of(target, "libjvm.so") else { return Ok(None) };
    let vm = Vm::read(&*target.memory, library)?;
    let mut walker = Walker::new(&vm).context("the JVM's code cannot be found")?;
    let threads = Threads::read(&vm).context("the JVM's threads cannot be listed")?;

    let mut tasks: HashMap<_, _> = target.tasks.iter().map(|it| (it.inner_tid, it)).collect();
    let read = |&address: &u64| {
        let task = tasks.remove(&threads.inner_tid(address).ok()?)?;
        let sample = task.registers.as_ref().filter(|_| task.is_running);
        let frames = walker.frames(address, sample).unwrap_or_default();
        let is_outside_java =
            frames.is_empty() && threads.is_outside_java(address).unwrap_or(false);
        let name = threads.name(address).ok();
        Some(JavaThread { address, tid: task.tid, name, frames, is_outside_java })
    };
    let java: Vec<_> = threads.all.iter().filter_map(read).collect();
    ensure!(!java.is_empty(), "the JVM has no threads");

    let exit = Exit::of(&threads, &java);
    let mut holders = HashMap::default();
    let java = java.into_iter().map(|it| Thread {
        count: 1,
        tid: Some(it.tid),
        duty: it.duty(&threads, &exit),
        wait: it.wait(&threads, &exit, &mut holders),
        name: it.name,
        frames: it.frames,
        descriptors: Vec::new(),
    });
    // The launcher's first thread only waits for the one that it gave to `main`.
    let launcher = start_of(target, "libjli.so").map(|_| target.pid);
    let others = target.tasks.iter().filter(|it| tasks.contains_key(&it.inner_tid));
    let others = others.map(|task| without_java(task, launcher));
    Ok(Some(Dump { threads: java.chain(others).collect(), handler_is_due: false }))
}

/// Where a library is loaded, even if its file has been deleted.
fn start_of(target: &Target, library: &str) -> Option<u64> {
    let mut starts = target.mappings.iter().filter(|it| it.offset == 0);
    let found = starts.find(|it| {
        let name = it.path.as_ref().and_then(|path| path.file_name()?.to_str());
        name.is_some_and(|name| name.trim_end_matches(" (deleted)") == library)
    });
    Some(found?.addresses.start)
}

fn without_java(task: &Task, launcher: Option<u32>) -> Thread {
    let is_own = launcher == Some(task.tid) || meaning::is_own_thread(task.name.raw());
    let duty = if is_own { Duty::Idle } else { Duty::Other };
    Thread { count: 1, tid: Some(task.tid), duty, ..Thread::default() }
}

impl Exit {
    fn of(threads: &Threads, java: &[JavaThread]) -> Self {
        let runner = java.iter().find(|it| is_in(&it.frames, RUNS_HOOKS));
        Self {
            waits_for_threads: java.iter().any(JavaThread::is_after_main)
                && !java.iter().any(|it| is_in(&it.frames, SHUTS_DOWN)),
            hooks: runner.and_then(|it| threads.hooks(it.address).ok()).unwrap_or_default(),
        }
    }
}

impl JavaThread {
    fn is_called(&self, name: &str) -> bool {
        self.name.as_ref().is_some_and(|it| it.raw() == name)
    }

    fn is_after_main(&self) -> bool {
        self.is_outside_java && self.is_called(AFTER_MAIN)
    }

    fn duty(&self, threads: &Threads, exit: &Exit) -> Duty {
        let began_in_main = self
            .frames
            .last()
            .is_some_and(|it| it.function.raw().rsplit('.').next() == Some("main"));
        if exit.hooks.contains(&self.address) || is_in(&self.frames, HANDLES_SIGNAL) {
            Duty::Handler
        } else if self.is_after_main() && !exit.waits_for_threads {
            Duty::Idle
        } else if began_in_main || self.is_called("main") || self.is_called(AFTER_MAIN) {
            Duty::Main
        } else if exit.waits_for_threads && threads.is_daemon(self.address).is_ok_and(|is| !is) {
            // Even with nothing to do: a pool that nobody shut down is the commonest cause.
            Duty::NonDaemon
        } else if self.is_outside_java || meaning::waits_for_work(&self.frames) {
            Duty::Idle
        } else {
            Duty::Other
        }
    }

    /// `holders` has each monitor's owner, since finding one takes a look at every thread.
    fn wait(
        &self,
        threads: &Threads,
        exit: &Exit,
        holders: &mut HashMap<u64, Option<u64>>,
    ) -> Option<Wait> {
        if self.is_after_main() {
            return exit.waits_for_threads.then_some(Wait::NonDaemonThreads);
        }
        let holder = if let Some(monitor) = threads.wanted_monitor(self.address) {
            *holders.entry(monitor).or_insert_with(|| threads.monitor_owner(monitor))
        } else {
            match meaning::wait(&self.frames)? {
                Wait::Lock { .. } => threads.lock_owner(self.address).ok(),
                wait => return Some(wait),
            }
        };
        Some(Wait::Lock { holder: holder.and_then(|it| threads.name(it).ok()) })
    }
}
