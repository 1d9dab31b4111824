//! The traced process. It handles signals by doing nothing, and times bursts of work on request.

use std::{
    env,
    ffi::c_int,
    io::{self, BufRead as _},
    net::{Ipv4Addr, TcpListener, TcpStream},
    process::Command,
    thread,
    time::Instant,
};

use anyhow::{Context, Result};
use nix::{
    sched::{CpuSet, sched_getaffinity},
    sys::signal::{SigHandler, Signal, kill, signal},
    unistd::{Pid, getpid, getppid},
};
use serde::{Deserialize, Serialize};

use super::{
    process::{Output, Place, Running},
    tracer::ROUTINE,
};

/// In one request. With all its signals, that fits any tracer's buffer.
const BURSTS: u32 = 16;

#[derive(Clone, Copy, Deserialize, Serialize)]
pub enum Work {
    /// To itself, if no other process is named.
    Signal(i32, Option<i32>),
    SystemCall,
    Spawn,
    Connection,
}

impl Work {
    /// How many operations one request stands for.
    pub fn operations(self) -> u32 {
        BURSTS * self.burst()
    }

    /// Short enough that most bursts meet no interrupt.
    fn burst(self) -> u32 {
        match self {
            Self::Signal(..) => 32,
            Self::SystemCall => 256,
            Self::Spawn => 1,
            Self::Connection => 4,
        }
    }
}

#[derive(clap::Args)]
pub struct Args {
    idle_threads: u32,
}

pub struct Workload {
    process: Running,
    answers: Output,
}

impl Workload {
    /// All workloads share one CPU, where nothing but a higher `priority` interrupts them.
    pub fn start(place: Place, priority: u8, idle_threads: u32) -> Result<Self> {
        let allowed = sched_getaffinity(Pid::from_raw(0))?;
        let cpu = (0..CpuSet::count()).rfind(|&cpu| allowed.is_set(cpu) == Ok(true));
        let mut command = Command::new("taskset");
        command.args(["--cpu-list", &cpu.context("no CPU")?.to_string()]);
        command.args(["chrt", "--fifo", &priority.to_string()]).arg(env::current_exe()?);
        command.args(["bench-workload", &idle_threads.to_string()]);
        let (process, answers) = Running::spawn(command, place)?;
        let mut workload = Self { process, answers };
        workload.time(Work::SystemCall)?;
        Ok(workload)
    }

    pub fn pid(&self) -> Pid {
        self.process.pid()
    }

    /// The nanoseconds of an operation in each of several bursts.
    pub fn time(&mut self, work: Work) -> Result<Vec<f64>> {
        self.process.tell(&serde_json::to_string(&work)?)?;
        let mut answer = String::new();
        self.answers.read_line(&mut answer)?;
        serde_json::from_str(&answer).with_context(|| format!("the workload failed: {answer}"))
    }
}

/// The workload's own side.
pub fn serve(args: &Args) -> Result<()> {
    extern "C" fn do_nothing(_: c_int) {}
    for handled in [Signal::SIGUSR1, Signal::SIGTERM, ROUTINE] {
        // SAFETY: an empty handler is safe wherever it interrupts.
        unsafe { signal(handled, SigHandler::Handler(do_nothing)) }?;
    }
    for _ in 0..args.idle_threads {
        thread::Builder::new().stack_size(64 << 10).spawn(|| {
            loop {
                thread::park();
            }
        })?;
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    for request in io::stdin().lines() {
        let work = serde_json::from_str(&request?)?;
        let bursts: Result<Vec<_>> = (0..BURSTS).map(|_| burst(work, &listener)).collect();
        println!("{}", serde_json::to_string(&bursts?)?);
    }
    Ok(())
}

/// The nanoseconds of an operation.
fn burst(work: Work, listener: &TcpListener) -> Result<f64> {
    let address = listener.local_addr()?;
    let (own, started) = (getpid(), Instant::now());
    for _ in 0..work.burst() {
        match work {
            Work::Signal(signal, to) => {
                kill(to.map_or(own, Pid::from_raw), Signal::try_from(signal)?)?;
            }
            Work::SystemCall => _ = getppid(),
            Work::Spawn => _ = Command::new("/bin/true").status()?,
            Work::Connection => drop((TcpStream::connect(address)?, listener.accept()?)),
        }
    }
    Ok(started.elapsed().as_secs_f64() * 1e9 / f64::from(work.burst()))
}
