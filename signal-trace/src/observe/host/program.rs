//! What a process runs: its program, its script and its runtime.
//!
//! Its arguments are in its memory and its runtime shows in its executable, so reading either can
//! wait for a file system that never answers. That is left to a thread which can be given up on.

use std::{
    fs::{self, File},
    os::{
        fd::AsRawFd as _,
        unix::{ffi::OsStrExt as _, fs::OpenOptionsExt as _},
    },
    path::{Path, PathBuf},
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::Duration,
};

use foldhash::HashMap;
use object::{Object as _, ObjectSection as _, ReadCache};
use procfs::process::Process;

use super::{read, sample::task_stat};
use crate::model::{Program, Runtime, interpreter};

/// The executables whose runtime is remembered.
const CACHE: usize = 1024;
/// The most read-only data that is searched for a runtime's traces.
const SEARCHED: u64 = 32 << 20;
/// How long a reading may take before its thread, if asleep, is given up on.
const PATIENCE: Duration = Duration::from_secs(1);
/// The threads that may be stuck at once. Beyond them, a program is known by its name alone.
const MOST_STUCK: usize = 16;

pub(super) struct Programs {
    keep_arguments: bool,
    worker: Option<Worker>,
    /// The threads that were given up on, each with the executable that it is stuck on.
    stuck: Vec<(PathBuf, JoinHandle<()>)>,
}

impl Programs {
    pub fn new(keep_arguments: bool) -> Self {
        Self { keep_arguments, worker: None, stuck: Vec::new() }
    }

    pub fn of(&mut self, process: &Process, comm: &str) -> Program {
        let exe = process.exe().unwrap_or_else(|_| PathBuf::new());
        let name = exe.file_name().map_or(comm.as_bytes(), |name| name.as_bytes());
        let name = name.strip_suffix(b" (deleted)").unwrap_or(name);
        let is_compiled = !interpreter::is_interpreter(&String::from_utf8_lossy(name));
        let contents = self.read(&exe, Job { pid: process.pid, is_compiled }).unwrap_or_default();
        let mut program = interpreter::program(name, &contents.command_line, self.keep_arguments);
        if !interpreter::is_interpreter(program.name.raw()) {
            program.runtime = contents.runtime;
            program.packaged = interpreter::is_packaged(exe.as_os_str().as_bytes());
        }
        program
    }

    fn read(&mut self, exe: &Path, job: Job) -> Option<Contents> {
        self.stuck.retain(|(_, thread)| !thread.is_finished());
        if self.stuck.len() >= MOST_STUCK || self.stuck.iter().any(|(stuck, _)| stuck == exe) {
            return None;
        }
        let worker = self.worker.take().or_else(|| Worker::start(Files::reader()))?;
        let contents = worker.ask(job);
        match contents {
            Some(_) => self.worker = Some(worker),
            None => self.stuck.push((exe.into(), worker.thread)),
        }
        contents
    }
}

#[derive(Clone, Copy)]
struct Job {
    pid: i32,
    is_compiled: bool,
}

#[derive(Default)]
struct Contents {
    command_line: Vec<u8>,
    runtime: Option<Runtime>,
}

/// A thread that does jobs until this is dropped.
struct Worker {
    jobs: Sender<Job>,
    results: Receiver<Contents>,
    tid: i32,
    thread: JoinHandle<()>,
}

impl Worker {
    fn start(mut work: impl FnMut(Job) -> Contents + Send + 'static) -> Option<Self> {
        let (jobs, to_do) = mpsc::channel();
        let (done, results) = mpsc::channel();
        let (started, tid) = mpsc::channel();
        let thread = thread::Builder::new().name("programs".into()).spawn(move || {
            let _ = started.send(nix::unistd::gettid().as_raw());
            let _ = to_do.iter().try_for_each(|job| done.send(work(job)));
        });
        Some(Self { jobs, results, thread: thread.ok()?, tid: tid.recv().ok()? })
    }

    /// `None` if the thread is stuck. One that only waits for a core is not.
    fn ask(&self, job: Job) -> Option<Contents> {
        let is_runnable = || {
            let stat = Process::myself().ok().and_then(|own| task_stat(&own, self.tid));
            stat.is_some_and(|stat| stat.state == 'R')
        };
        self.jobs.send(job).ok()?;
        loop {
            match self.results.recv_timeout(PATIENCE) {
                Ok(contents) => return Some(contents),
                Err(RecvTimeoutError::Timeout) if is_runnable() => {}
                Err(_) => return self.results.try_recv().ok(),
            }
        }
    }
}

#[derive(Default)]
struct Files {
    /// By mount and inode.
    runtimes: HashMap<(u64, u64), Option<Runtime>>,
}

impl Files {
    fn reader() -> impl FnMut(Job) -> Contents {
        let mut files = Self::default();
        move |job| {
            let Ok(process) = Process::new(job.pid) else { return Contents::default() };
            Contents {
                command_line: read(&process, "cmdline").unwrap_or_default(),
                runtime: job.is_compiled.then(|| files.runtime(job.pid)).flatten(),
            }
        }
    }

    fn runtime(&mut self, pid: i32) -> Option<Runtime> {
        // This names the file without asking its file system anything, as even `stat` would.
        let exe = format!("/proc/{pid}/exe");
        let exe = File::options().read(true).custom_flags(libc::O_PATH).open(exe).ok()?;
        let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", exe.as_raw_fd())).ok()?;
        let field = |name| info.lines().find_map(|it| it.strip_prefix(name)?.trim().parse().ok());
        let (mount, inode) = (field("mnt_id:")?, field("ino:")?);
        if let Some(known) = self.runtimes.get(&(mount, inode)) {
            return *known;
        }
        // Not even SIGKILL ends the wait for a request that a FUSE server holds, so the tool could
        // never exit. A mount that nobody lists may be one too, and detached because it is dead.
        let kind = file_system(&pid.to_string(), mount).or_else(|| file_system("self", mount))?;
        let runtime = if kind.starts_with("fuse") {
            None
        } else {
            inspect(File::open(format!("/proc/self/fd/{}", exe.as_raw_fd())).ok()?)
        };
        if self.runtimes.len() >= CACHE {
            self.runtimes.clear();
        }
        self.runtimes.insert((mount, inode), runtime);
        runtime
    }
}

/// The type of a mount that a process can see.
fn file_system(process: &str, mount: u64) -> Option<String> {
    let mounts = fs::read(format!("/proc/{process}/mountinfo")).ok()?;
    let (mounts, id) = (String::from_utf8_lossy(&mounts), format!("{mount} "));
    let (_, source) = mounts.lines().find(|line| line.starts_with(&id))?.split_once(" - ")?;
    source.split(' ').next().map(String::from)
}

fn inspect(exe: File) -> Option<Runtime> {
    let cache = ReadCache::new(exe);
    let elf = object::File::parse(&cache).ok()?;
    if elf.section_by_name(".go.buildinfo").is_some() {
        return Some(Runtime::Go);
    }
    // Stripping removes the compiler's name, but not the standard library's messages.
    let constants = elf.section_by_name(".rodata").filter(|section| section.size() <= SEARCHED)?;
    let is_rust = memchr::memmem::find(constants.data().ok()?, b"RUST_BACKTRACE").is_some();
    Some(if is_rust { Runtime::Rust } else { Runtime::C })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_rust_from_c() {
        let runtime = |path| inspect(File::open(path).unwrap());
        assert_eq!(runtime("/proc/self/exe"), Some(Runtime::Rust));
        assert_eq!(runtime("/bin/sh"), Some(Runtime::C));
        assert_eq!(runtime("/proc/self/status"), None);
    }

    #[test]
    fn a_reading_that_hangs_holds_up_no_other_and_is_not_repeated() {
        let (_release, hang) = mpsc::channel();
        let mut programs = Programs::new(false);
        programs.worker = Worker::start(move |_| hang.recv().unwrap_or_default());
        let own = Process::myself().unwrap();
        let (dead, job) = (Path::new("/dead/server"), Job { pid: own.pid, is_compiled: true });
        assert!(programs.read(dead, job).is_none());
        assert_eq!(programs.of(&own, "").runtime, Some(Runtime::Rust));
        assert!(programs.read(dead, job).is_none());
    }
}
