//! A process that sends itself SIGUSR1 in bursts, and handles it by doing nothing.

use std::{
    env,
    ffi::c_int,
    io::{self, BufRead as _, BufReader, Write as _},
    process::{Child, ChildStdout, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use nix::{
    sys::signal::{SigHandler, Signal, kill, signal},
    unistd::getpid,
};

const BURSTS: u32 = 10;
/// Few enough signals to fit any tracer's buffer.
const BURST: u32 = 5_000;
/// Lets a tracer empty that buffer.
const PAUSE: Duration = Duration::from_millis(50);

/// The signals that one measurement sends.
pub const SIGNALS: usize = (BURSTS * BURST) as usize;

pub struct Workload {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Workload {
    pub fn start() -> Result<Self> {
        let mut process = Command::new(env::current_exe()?)
            .arg("bench-workload")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let answers = BufReader::new(process.stdout.take().context("no output")?);
        Ok(Self { process, answers })
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// The nanoseconds that a signal took in the fastest burst.
    pub fn fastest_signal(&mut self) -> Result<f64> {
        writeln!(self.process.stdin.as_ref().context("no input")?)?;
        let mut answer = String::new();
        self.answers.read_line(&mut answer)?;
        answer.trim().parse().context("the workload failed")
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        self.process.wait().ok();
    }
}

/// The workload's own side: one measurement for each line of input.
pub fn serve() -> Result<()> {
    extern "C" fn do_nothing(_: c_int) {}
    // SAFETY: an empty handler is safe wherever it interrupts.
    unsafe { signal(Signal::SIGUSR1, SigHandler::Handler(do_nothing)) }?;

    let pid = getpid();
    for request in io::stdin().lines() {
        request?;
        let mut fastest = Duration::MAX;
        for _ in 0..BURSTS {
            let started = Instant::now();
            for _ in 0..BURST {
                kill(pid, Signal::SIGUSR1)?;
            }
            fastest = fastest.min(started.elapsed());
            thread::sleep(PAUSE);
        }
        println!("{}", fastest.as_secs_f64() * 1e9 / f64::from(BURST));
    }
    Ok(())
}
