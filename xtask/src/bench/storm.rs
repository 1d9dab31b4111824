//! The tests' `storm` fixture, as PID 1 of a namespace for the tool to watch.

use std::{
    env,
    ffi::OsStr,
    fs,
    os::unix::fs::symlink,
    path::PathBuf,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::process::{self, Output, Place, Running};

pub struct Storm {
    init: Running,
    answers: Output,
}

/// A program of the tests' package.
pub fn fixture(name: &str) -> Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name(name))
}

impl Storm {
    pub fn start() -> Result<Self> {
        // Without the benchmark's priority, or a flood would shut the tool out.
        let mut command = Command::new("chrt");
        command.args(["--other", "0"]).arg(fixture("storm")?);
        let (init, mut answers) = Running::spawn(command, Place::Apart)?;
        process::read_until("ready", &mut answers)?;
        Ok(Self { init, answers })
    }

    pub fn pid(&self) -> Pid {
        self.init.pid()
    }

    pub fn order(&mut self, order: &str) -> Result<()> {
        self.init.tell(order)?;
        process::read_until("sent ", &mut self.answers).map(drop)
    }

    /// The processes of its crowds, oldest first.
    pub fn crowd(&self) -> Result<Vec<Pid>> {
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.pid()))?;
        children.split_whitespace().map(|pid| Ok(Pid::from_raw(pid.parse()?))).collect()
    }

    /// Sends SIGTERM to the newest processes, and waits for them to exit.
    pub fn stop_newest(&self, count: usize) -> Result<()> {
        let crowd: Vec<_> = self.crowd()?.into_iter().rev().take(count).collect();
        crowd.iter().try_for_each(|&pid| kill(pid, Signal::SIGTERM))?;
        let started = Instant::now();
        for pid in crowd {
            while procfs::process::Process::new(pid.as_raw())?.stat()?.state != 'Z' {
                ensure!(started.elapsed() < Duration::from_mins(1), "{pid} did not stop");
                thread::sleep(Duration::from_millis(1));
            }
        }
        Ok(())
    }

    /// Starts the tests' `fixture` under a name, by a link in the working directory.
    pub fn serve(&self, name: &str) -> Result<Running> {
        symlink(fixture("fixture")?, name)?;
        let (server, said) = self.spawn(format!("./{name}"), &[])?;
        process::wait_for("ready", said)?;
        Ok(server)
    }

    /// Starts a program in the namespace.
    pub fn spawn(
        &self,
        program: impl AsRef<OsStr>,
        arguments: &[&str],
    ) -> Result<(Running, Output)> {
        let mut command = process::with_own_proc(program);
        command.args(arguments);
        Running::spawn(command, Place::Beside(self.pid()))
    }
}
