//! The processes that the benchmark starts.

use std::{
    fs::File,
    io::{self, BufRead as _, BufReader, Read},
    process::{Child, Command},
    thread,
};

use anyhow::{Context, Result, anyhow, bail};
use nix::{
    sched::{CloneFlags, setns, unshare},
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use procfs::process::Process;

/// The pid namespace that a process starts in.
#[derive(Clone, Copy)]
pub enum Place {
    Here,
    /// A new one, whose init it is.
    Apart,
    /// That of this process.
    Beside(Pid),
}

/// A process that does not outlive this value.
pub struct Running(pub Child);

impl Running {
    pub fn spawn(command: &mut Command, place: Place) -> Result<Self> {
        // The namespace for children belongs to a thread, so a new thread leaves ours as it is.
        let spawn = || {
            match place {
                Place::Here => {}
                Place::Apart => unshare(CloneFlags::CLONE_NEWPID)?,
                Place::Beside(pid) => {
                    setns(File::open(format!("/proc/{pid}/ns/pid"))?, CloneFlags::CLONE_NEWPID)?;
                }
            }
            let program = command.get_program().display().to_string();
            command.spawn().map(Self).with_context(|| format!("cannot start {program}"))
        };
        thread::scope(|scope| scope.spawn(spawn).join()).map_err(|_| anyhow!("a thread failed"))?
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.0.id().cast_signed())
    }

    pub fn resident_kib(&self) -> Result<u32> {
        let resident = Process::new(self.pid().as_raw())?.status()?.vmrss;
        Ok(resident.context("it ended early")?.try_into()?)
    }

    /// How often its threads have gone to sleep.
    pub fn sleeps(&self) -> Result<u32> {
        let mut sleeps = 0;
        for task in Process::new(self.pid().as_raw())?.tasks()? {
            sleeps += task?.status()?.voluntary_ctxt_switches.unwrap_or(0);
        }
        Ok(sleeps.try_into()?)
    }

    /// Has it finish its output, as Ctrl-C would.
    pub fn stop(mut self) -> Result<()> {
        // Waiting would close its input, and perf then gives up on its output.
        let _input = self.0.stdin.take();
        kill(self.pid(), Signal::SIGINT)?;
        self.0.wait()?;
        Ok(())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// Reads `output` up to a line with `word`, and discards the rest as it comes.
pub fn wait_for(word: &str, output: impl Read + Send + 'static) -> Result<()> {
    let (mut output, mut said) = (BufReader::new(output), String::new());
    while !said.contains(word) {
        if output.read_line(&mut said)? == 0 {
            bail!("it did not start: {said}");
        }
    }
    thread::spawn(move || io::copy(&mut output, &mut io::sink()));
    Ok(())
}
