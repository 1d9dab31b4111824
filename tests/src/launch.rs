//! Starting a process: in a session of its own, and if asked on a terminal or in a pid namespace.

use std::{
    fs::File,
    io::{self, Write as _},
    os::{
        fd::{AsRawFd as _, OwnedFd},
        unix::{fs::OpenOptionsExt as _, process::CommandExt as _},
    },
    process::{Child, Command, ExitStatus, Stdio},
    thread,
};

use nix::{
    errno::Errno,
    fcntl::OFlag,
    mount::{MsFlags, mount},
    pty::{Winsize, grantpt, posix_openpt, ptsname_r, unlockpt},
    sched::{CloneFlags, setns, unshare},
    sys::{
        resource::{Resource, setrlimit},
        signal::SigSet,
    },
    unistd::{Gid, Uid, chdir, setgid, setgroups, setsid, setuid},
};

use crate::{Lab, Output, Process, Signal, Trace};

/// A process that is about to start in a [`Lab`].
#[must_use]
pub struct Launch<'a> {
    lab: &'a Lab,
    command: Command,
    terminal: Option<Winsize>,
    namespace: Namespace,
    user: Option<u32>,
    mask: SigSet,
    stdout: Option<Stdio>,
}

/// How a command ended, and what it wrote.
#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

#[derive(Clone, Copy)]
enum Namespace {
    Inherited,
    New,
    Of(i32),
}

impl<'a> Launch<'a> {
    pub(crate) fn new(lab: &'a Lab, command: Command) -> Self {
        Self {
            lab,
            command,
            terminal: None,
            namespace: Namespace::Inherited,
            user: None,
            mask: SigSet::empty(),
            stdout: None,
        }
    }

    /// Adjusts the command itself: its arguments or its environment.
    pub fn with(mut self, adjust: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        adjust(&mut self.command);
        self
    }

    /// On a new pseudo-terminal, whose session it leads.
    pub fn on_terminal(mut self, columns: u16, rows: u16) -> Self {
        self.command.env("TERM", "xterm-256color");
        self.terminal = Some(Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 });
        self
    }

    /// As PID 1 of a new pid namespace, with a `/proc` of its own.
    pub fn pid1(mut self) -> Self {
        self.namespace = Namespace::New;
        self
    }

    /// In the namespaces of a process that was started with [`Self::pid1`].
    pub fn inside(mut self, init: &Process) -> Self {
        self.namespace = Namespace::Of(init.pid());
        self
    }

    /// As this user and the group of the same number, with no capabilities.
    pub fn user(mut self, id: u32) -> Self {
        self.user = Some(id);
        self
    }

    /// With these signals blocked.
    pub fn blocking(mut self, signals: &[Signal]) -> Self {
        self.mask.extend(signals.iter().copied());
        self
    }

    /// With its standard output here, and not in the process's output.
    pub fn stdout(mut self, stdout: impl Into<Stdio>) -> Self {
        self.stdout = Some(stdout.into());
        self
    }

    /// Starts it, and waits until it says that it is ready.
    #[track_caller]
    pub fn start(self) -> Process {
        let mut process = self.spawn();
        process.expect("ready");
        process
    }

    /// Starts the tool, and waits until it is tracing.
    #[track_caller]
    pub fn trace(self) -> Trace {
        let (writer, json) = self.lab.log("json");
        Trace::new(self.stdout(writer).spawn(), json)
    }

    /// Runs it to its end.
    #[track_caller]
    pub fn finish(self) -> Finished {
        let (writer, mut stdout) = self.lab.log("stdout");
        let mut process = self.stdout(writer).spawn();
        Finished {
            status: process.wait(),
            stdout: String::from_utf8(stdout.bytes().into()).expect("the output is UTF-8"),
            stderr: process.output.text().into(),
        }
    }

    /// Starts it.
    pub fn spawn(mut self) -> Process {
        let spawned = self.connect().and_then(|(input, output)| {
            self.isolate()?;
            Ok(Process::new(self.fork()?, input, output))
        });
        spawned.unwrap_or_else(|error| {
            panic!("cannot start {}: {error}", self.command.get_program().display())
        })
    }

    /// Sets the standard streams, and returns the test's ends of them.
    fn connect(&mut self) -> io::Result<(File, Output)> {
        let (input, output, written);
        if let Some(size) = self.terminal {
            (input, written) = open_terminal(size)?;
            output = Output::new(input.try_clone()?);
            self.command.stdin(written.try_clone()?);
        } else {
            let (reader, writer) = io::pipe()?;
            input = OwnedFd::from(writer).into();
            (written, output) = self.lab.log("output");
            self.command.stdin(reader);
        }
        self.command.stderr(written.try_clone()?);
        self.command.stdout(self.stdout.take().unwrap_or(written.into()));
        Ok((input, output))
    }

    /// Arranges what the child does between fork and exec.
    fn isolate(&mut self) -> io::Result<()> {
        let mut members = File::create(self.lab.cgroup().path().join("cgroup.procs"))?;
        let directory = self.lab.directory().to_owned();
        let (on_terminal, user, mask) = (self.terminal.is_some(), self.user, self.mask);
        let needs_proc = matches!(self.namespace, Namespace::New);
        let mounts = match self.namespace {
            Namespace::Of(init) => Some(File::open(format!("/proc/{init}/ns/mnt"))?),
            _ => None,
        };
        let prepare = move || {
            members.write_all(b"0")?;
            reset_dispositions();
            mask.thread_set_mask()?;
            setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
            setsid()?;
            if on_terminal {
                // SAFETY: this request takes an integer.
                Errno::result(unsafe { libc::ioctl(0, libc::TIOCSCTTY, 0) })?;
            }
            if needs_proc {
                mount_own_proc()?;
            }
            if let Some(mounts) = &mounts {
                setns(mounts, CloneFlags::CLONE_NEWNS)?;
                chdir(&directory)?;
            }
            if let Some(id) = user {
                setgroups(&[])?;
                setgid(Gid::from_raw(id))?;
                setuid(Uid::from_raw(id))?;
            }
            Ok(())
        };
        // SAFETY: the closure only makes system calls: it takes no lock and allocates nothing.
        unsafe { self.command.pre_exec(prepare) };
        Ok(())
    }

    /// A thread's choice of pid namespace holds for all its later children, so each gets a thread.
    fn fork(&mut self) -> io::Result<Child> {
        let (command, namespace) = (&mut self.command, self.namespace);
        let fork = move || {
            match namespace {
                Namespace::Inherited => {}
                Namespace::New => unshare(CloneFlags::CLONE_NEWPID)?,
                Namespace::Of(init) => {
                    setns(File::open(format!("/proc/{init}/ns/pid"))?, CloneFlags::CLONE_NEWPID)?;
                }
            }
            command.spawn()
        };
        thread::scope(|scope| scope.spawn(fork).join().expect("the fork does not panic"))
    }
}

impl Finished {
    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status.success(), "{self:#?}");
        self.stdout
    }

    /// Asserts that the tool could not do its job, and that it named `cause`.
    #[track_caller]
    pub fn refused(&self, cause: &str) {
        assert_eq!(self.status.code(), Some(2), "{self:#?}");
        assert!(self.stderr.contains(cause), "no {cause:?} in {self:#?}");
    }
}

/// The master, which never blocks, and the slave.
fn open_terminal(size: Winsize) -> io::Result<(File, File)> {
    let master =
        posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
    grantpt(&master)?;
    unlockpt(&master)?;
    // SAFETY: this request reads one `winsize`.
    Errno::result(unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCSWINSZ, &raw const size) })?;
    let mut options = File::options();
    options.read(true).write(true).custom_flags(libc::O_NOCTTY);
    let slave = options.open(ptsname_r(&master)?)?;
    Ok((OwnedFd::from(master).into(), slave))
}

/// A test run in the background of a script inherits SIGINT and SIGQUIT ignored.
fn reset_dispositions() {
    for signal in 1..=libc::SIGRTMAX() {
        // SAFETY: the default action runs no code of ours.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

fn mount_own_proc() -> nix::Result<()> {
    const NONE: Option<&str> = None;
    unshare(CloneFlags::CLONE_NEWNS)?;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)?;
    mount(Some("proc"), "/proc", Some("proc"), MsFlags::empty(), NONE)
}
