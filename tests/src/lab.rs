//! The place where one test runs.

use std::{
    env,
    ffi::OsStr,
    fs::{self, File, Permissions},
    iter,
    os::{
        fd::AsRawFd as _,
        unix::fs::{PermissionsExt as _, chown, symlink},
    },
    path::{Path, PathBuf},
    process::{self, Command},
    sync::atomic::{AtomicU32, Ordering},
    thread,
};

use nix::sched::{CloneFlags, unshare};
use tempfile::TempDir;

use crate::{Cgroup, Launch, NOBODY, Output, Process, Trace, eventually, programs};

/// How much of each log a failed test shows.
const SHOWN_LINES: usize = 60;

/// A scratch directory and a cgroup, which hold all that a test starts and go when it ends.
///
/// Commands run in the directory, which is also first on their `PATH`. There `signal-trace` is the
/// tool, and `server` and `wrapper` are both the fixture. A failed test prints every log.
pub struct Lab {
    cgroup: Cgroup,
    directory: TempDir,
}

impl Lab {
    pub fn open() -> Self {
        let lab = Self {
            cgroup: Cgroup::anywhere(),
            directory: TempDir::with_prefix("signal-trace-").expect("a scratch directory"),
        };
        fs::set_permissions(lab.directory(), Permissions::from_mode(0o755)).expect("a mode");
        lab.link(programs::tool(), "signal-trace");
        lab.link(programs::fixture(), "server");
        lab.link(programs::fixture(), "wrapper");
        lab
    }

    /// A name that no other test has, in this run or one beside it.
    pub fn unique(stem: &str) -> String {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let serial = NEXT.fetch_add(1, Ordering::Relaxed);
        format!("{stem}{:06x}{serial:03x}", process::id())
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn cgroup(&self) -> &Cgroup {
        &self.cgroup
    }

    /// Moves the test's thread, and all that it starts from now on, to a new network namespace with
    /// only a loopback interface. Every port there is free.
    pub fn enter_new_network(&self) {
        unshare(CloneFlags::CLONE_NEWNET).expect("a network namespace");
        self.run("busybox ip link set lo up");
    }

    /// Makes `program` a command called `name`.
    pub fn link(&self, program: impl AsRef<Path>, name: impl AsRef<Path>) {
        symlink(program, self.directory().join(name)).expect("a new link");
    }

    /// Makes the fixture a command with a unique name, and returns that.
    pub fn alias(&self, stem: &str) -> String {
        let name = Self::unique(stem);
        self.link(programs::fixture(), &name);
        name
    }

    /// Replaces a link with a copy, for a user who may not be able to reach the build directory.
    pub fn share(&self, name: &str) {
        // A copy written by this process could be open in another thread's fork, and so not run.
        self.run(&format!("sh -c 'cp {name} copy && chmod 755 copy && mv copy {name}'"));
    }

    /// Writes a file, and returns its path.
    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.directory().join(name);
        fs::write(&path, text).expect("a file in the lab");
        path
    }

    /// Reads a text file.
    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.directory().join(name)).expect("a text file in the lab")
    }

    /// Prepares a command line, whose words are quoted as in a shell.
    pub fn command(&self, line: &str) -> Launch<'_> {
        let words = shlex::split(line).expect("balanced quotes");
        self.program(&words[0]).with(|command| command.args(&words[1..]))
    }

    /// Prepares a program, with no arguments and a clean environment.
    pub fn program(&self, name: impl AsRef<OsStr>) -> Launch<'_> {
        let path = iter::once(self.directory().into()).chain(programs::search_path());
        let mut command = Command::new(name);
        command
            .current_dir(self.directory())
            .env_clear()
            .env("PATH", env::join_paths(path).expect("a search path"))
            .env("HOME", self.directory())
            .env("LAB", self.directory());
        Launch::new(self, command)
    }

    /// Starts a command line, and waits until it says that it is ready.
    #[track_caller]
    pub fn start(&self, line: &str) -> Process {
        self.command(line).start()
    }

    /// Runs a command line that must succeed, and returns its standard output.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        self.command(line).finish().success()
    }

    /// Prepares `signal-trace --json` with these arguments.
    pub fn tool(&self, arguments: &str) -> Launch<'_> {
        self.command(&format!("signal-trace --json {arguments}"))
    }

    /// Starts `signal-trace --json` with these arguments, and waits until it is tracing.
    #[track_caller]
    pub fn watch(&self, arguments: &str) -> Trace {
        self.tool(arguments).trace()
    }

    /// The output of `replay --json`, run as a user with no privileges.
    #[track_caller]
    pub fn replay_unprivileged(&self, capture: &str) -> String {
        let capture = self.directory().join(capture);
        chown(&capture, Some(NOBODY), None).expect("a capture");
        // Through a descriptor, since that user may not be able to reach the build directory.
        let tool = File::open(programs::tool()).expect("the tool");
        let replay = self.program(format!("/proc/self/fd/{}", tool.as_raw_fd())).user(NOBODY);
        replay.with(|command| command.args(["replay", "--json"]).arg(capture)).finish().success()
    }

    /// The pid of a process in this lab that has `name`, once there is one.
    #[track_caller]
    pub fn pid_of(&self, name: &str) -> i32 {
        eventually(format_args!("a process called {name}"), || self.all_called(name).pop())
    }

    /// The live processes in this lab that have `name`.
    pub fn all_called(&self, name: &str) -> Vec<i32> {
        let mut members = self.cgroup.members();
        members.retain(|pid| {
            fs::read_to_string(format!("/proc/{pid}/comm"))
                .is_ok_and(|comm| comm.trim_end() == name)
        });
        members
    }

    /// A new log: the end to write, and the end to read.
    pub(crate) fn log(&self, label: &str) -> (File, Output) {
        let path = self.directory().join(format!("{}.{label}.log", Self::unique("")));
        let writer = File::options().create_new(true).append(true).open(&path);
        let writer = writer.expect("a new log");
        (writer, Output::new(File::open(path).expect("the new log")))
    }

    fn print_logs(&self) {
        let entries = fs::read_dir(self.directory()).into_iter().flatten().flatten();
        let mut logs: Vec<_> = entries.map(|entry| entry.path()).collect();
        logs.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
        logs.sort();
        for log in logs {
            let bytes = fs::read(&log).unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            let hidden = text.lines().count().saturating_sub(SHOWN_LINES);
            if !text.is_empty() {
                eprintln!("--- {} ({hidden} lines left out)", log.display());
            }
            for line in text.lines().skip(hidden) {
                eprintln!("{}", line.replace(char::is_control, "?"));
            }
        }
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if thread::panicking() {
            self.print_logs();
        }
    }
}
