//! The process that stands between `check` and each program that it starts.
//!
//! It adopts the program's orphans, and kills them all when its socket to `check` closes.

use std::{
    ffi::OsString,
    os::{
        fd::AsFd as _,
        unix::{net::UnixStream, process::CommandExt as _},
    },
    process::{Command, Stdio},
};

use anyhow::{Context as _, Result};
use nix::{
    mount::{MsFlags, mount},
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sched::{CloneFlags, unshare},
    sys::{
        prctl,
        signal::{SigSet, Signal, kill},
        signalfd::{SfdFlags, SignalFd},
    },
    unistd::{Pid, setsid},
};

use super::keeper::{self, Message, tell};
use crate::{
    observe::host,
    run::live::{self, Identity},
};

/// The hidden subcommand that makes the tool a reaper.
pub const SUBCOMMAND: &str = "reaper";

#[derive(clap::Args)]
pub struct Reaper {
    #[arg(long)]
    pid1: bool,
    #[arg(long)]
    user: Option<String>,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Reaper {
    /// Its stdin is the socket, and the program gets its stdout and stderr.
    pub fn run(self) -> Result<u8> {
        let mut socket = keeper::detach()?;
        prctl::set_child_subreaper(true)?;
        let children = SignalFd::with_flags(&SigSet::from(Signal::SIGCHLD), SfdFlags::SFD_CLOEXEC)?;

        let outcome = match self.start() {
            Ok(program) => attend(program, &children, &mut socket),
            Err(error) => tell(&mut socket, &Message::Failed(format!("{error:#}"))),
        };
        kill_all();
        outcome.map(|()| 0)
    }

    fn start(self) -> Result<u32> {
        let identity = Identity::choose(self.user.as_deref())?;
        let (program, arguments) = self.command.split_first().context("no command")?;
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null());
        let pid1 = self.pid1;
        if pid1 {
            unshare(CloneFlags::CLONE_NEWPID)
                .context("--pid1 cannot make a pid namespace, which takes sudo or CAP_SYS_ADMIN")?;
        }
        let isolate = move || {
            setsid()?;
            Ok(if pid1 { mount_own_proc() } else { Ok(()) }?)
        };
        // SAFETY: the closure makes only system calls, and allocates nothing.
        unsafe { command.pre_exec(isolate) };
        let failure = live::prepare(&mut command, identity);
        // SAFETY: as above. It comes last, because a change of user would undo it.
        unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)) };
        Ok(command.spawn().context(failure)?.id())
    }
}

fn mount_own_proc() -> nix::Result<()> {
    const NONE: Option<&str> = None;
    unshare(CloneFlags::CLONE_NEWNS)?;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)?;
    mount(
        Some("proc"),
        "/proc",
        Some("proc"),
        MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC,
        NONE,
    )
}

/// Reaps until no process is left, or `check` lets go.
fn attend(program: u32, children: &SignalFd, socket: &mut UnixStream) -> Result<()> {
    tell(socket, &Message::Started(program))?;
    loop {
        let mut ready = [
            PollFd::new(socket.as_fd(), PollFlags::POLLIN),
            PollFd::new(children.as_fd(), PollFlags::POLLIN),
        ];
        poll(&mut ready, PollTimeout::NONE)?;
        if ready[0].any() != Some(false) {
            return Ok(());
        }
        children.read_signal()?;
        loop {
            match reap(libc::WNOHANG) {
                (..0, _) => return Ok(()),
                (0, _) => break,
                (pid, status) if pid.cast_unsigned() == program => {
                    tell(socket, &Message::Exited(status))?;
                }
                _ => {}
            }
        }
    }
}

/// Only its own unreaped children are signalled, so no pid can have been reused. Their orphans
/// become its children in turn.
fn kill_all() {
    loop {
        for child in host::children_of(std::process::id()) {
            let _ = kill(Pid::from_raw(child.cast_signed()), Signal::SIGKILL);
        }
        if reap(0).0 < 0 {
            return;
        }
        while reap(libc::WNOHANG).0 > 0 {}
    }
}

/// The pid and the raw wait status, which can name any real-time signal.
fn reap(options: i32) -> (i32, u32) {
    let mut status = 0;
    // SAFETY: `status` is a valid place to write.
    let pid = unsafe { libc::waitpid(-1, &raw mut status, options | libc::__WALL) };
    (pid, status.cast_unsigned())
}
