//! The processes that the benchmark starts.

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, BufRead, BufReader, PipeReader, Write as _},
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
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

/// A process's standard output and error.
pub type Output = BufReader<PipeReader>;

/// A process that does not outlive this value.
pub struct Running(Child);

impl Running {
    pub fn spawn(mut command: Command, place: Place) -> Result<(Self, Output)> {
        let (output, writer) = io::pipe()?;
        command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer);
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
        let spawned = thread::scope(|scope| scope.spawn(spawn).join());
        Ok((spawned.map_err(|_| anyhow!("a thread failed"))??, BufReader::new(output)))
    }

    /// Writes a line to its input.
    pub fn tell(&self, line: &str) -> Result<()> {
        let mut input = self.0.stdin.as_ref().context("no input")?;
        Ok(input.write_all(format!("{line}\n").as_bytes())?)
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.0.id().cast_signed())
    }

    pub fn resident_kib(&self) -> Result<u32> {
        let resident = Process::new(self.pid().as_raw())?.status()?.vmrss;
        Ok(resident.context("it ended early")?.try_into()?)
    }

    /// The time that it has run, with that of the children that it has waited for.
    pub fn cpu_seconds(&self) -> Result<f64> {
        let stat = Process::new(self.pid().as_raw())?.stat()?;
        let ticks = (stat.utime + stat.stime).saturating_add_signed(stat.cutime + stat.cstime);
        Ok(Duration::from_millis(ticks * 1000 / procfs::ticks_per_second()).as_secs_f64())
    }

    /// How often its threads have gone to sleep.
    pub fn sleeps(&self) -> Result<u32> {
        let mut sleeps = 0;
        for task in Process::new(self.pid().as_raw())?.tasks()? {
            sleeps += task?.status()?.voluntary_ctxt_switches.unwrap_or(0);
        }
        Ok(sleeps.try_into()?)
    }

    pub fn wait(&mut self) -> Result<()> {
        Ok(self.0.wait().map(drop)?)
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

/// Reads up to a line with `word`.
pub fn read_until(word: &str, output: &mut impl BufRead) -> Result<String> {
    let (mut line, mut last) = (String::new(), String::new());
    while output.read_line(&mut line)? > 0 {
        if line.contains(word) {
            return Ok(line);
        }
        last = std::mem::take(&mut line);
    }
    bail!("it ended before it said {word:?}: {last}")
}

/// Reads up to a line with `word`, and discards the rest as it comes.
pub fn wait_for(word: &str, mut output: Output) -> Result<()> {
    read_until(word, &mut output)?;
    thread::spawn(move || io::copy(&mut output, &mut io::sink()));
    Ok(())
}

/// A program that has the `/proc` of the pid namespace that it is started in.
pub fn with_own_proc(program: impl AsRef<OsStr>) -> Command {
    let mut unshare = Command::new("unshare");
    unshare.arg("--mount-proc").arg(program);
    unshare
}
