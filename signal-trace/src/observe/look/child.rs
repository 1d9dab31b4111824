//! The short-lived process in which a target is read, from both sides.

use std::{
    io::{self, Read as _, Write as _},
    mem,
    os::{
        fd::OwnedFd,
        unix::{
            net::UnixStream,
            process::{CommandExt as _, ExitStatusExt as _},
        },
    },
    process::{Child, Command, ExitStatus, Stdio},
    time::{Duration, Instant},
};

use anyhow::Result;
use foldhash::HashMap;
use nix::{
    sys::{
        prctl,
        resource::{Resource, getrlimit, setrlimit},
        time::{TimeVal, TimeValLike as _},
    },
    time::{ClockId, clock_gettime},
};

use super::inspect;
use crate::model::{Look, json};

/// The hidden subcommand that makes the tool such a child.
pub const SUBCOMMAND: &str = "look";

const CPU_LIMIT: Duration = Duration::from_secs(2);
/// On a busy host a child can wait long for a core.
const TIME_LIMIT: Duration = Duration::from_secs(5);
/// Files that it maps do not count.
const MEMORY_LIMIT: u64 = 1 << 30;
/// The children that may be stuck in the kernel at once. Beyond them no look is taken.
const MOST_STUCK: usize = 8;
/// The processes whose stacks are remembered to be past reading.
const REMEMBERED: usize = 1024;
/// The status of a child that has run out of time.
const TIMED_OUT: i32 = 124;

/// The child's side: prints a look into `pid`.
pub fn serve(pid: u32, with_stacks: bool) -> Result<()> {
    prctl::set_name(c"st-look")?;
    // A core file would hold the target's memory.
    prctl::set_dumpable(false)?;
    let limit = getrlimit(Resource::RLIMIT_DATA)?.0.min(MEMORY_LIMIT);
    setrlimit(Resource::RLIMIT_DATA, limit, limit)?;
    // Where memory is short, as in the tool's own container, this is the process to lose.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    std::thread::Builder::new().spawn(keep_time)?;
    let mut line = Vec::new();
    json::write_line(&inspect::process(pid, with_stacks), &mut line)?;
    Ok(io::stdout().write_all(&line)?)
}

/// It ends the process with no signal, which the tool would see and report.
fn keep_time() {
    let began = Instant::now();
    while cpu_time() < CPU_LIMIT && began.elapsed() < TIME_LIMIT {
        std::thread::sleep(Duration::from_millis(50));
    }
    // SAFETY: it takes an integer, and runs no code of the program.
    unsafe { libc::_exit(TIMED_OUT) }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID).map_or(Duration::ZERO, Duration::from)
}

/// The tool's side.
#[derive(Default)]
pub struct Children {
    /// The time that they have run. Its reader resets it.
    pub spent: Duration,
    stuck: Vec<Child>,
    /// By pid, why a process's stacks cost a child its life.
    fatal: HashMap<u32, &'static str>,
}

impl Children {
    /// Where the stacks are too much for one child, another reads the waits alone.
    pub fn look(&mut self, pid: u32) -> Look {
        self.stuck.retain_mut(|child| matches!(child.try_wait(), Ok(None)));
        self.fatal.retain(|pid, _| std::fs::exists(format!("/proc/{pid}")).unwrap_or(false));
        let why = match self.fatal.get(&pid).copied().map_or_else(|| self.ask(pid, true), Err) {
            Ok(look) => return look,
            Err(why) => why,
        };
        if self.fatal.len() < REMEMBERED && [FAILED, TOO_LONG].contains(&why) {
            self.fatal.insert(pid, why);
        }
        Look { unread: Some(why.into()), ..self.ask(pid, false).unwrap_or_default() }
    }

    fn ask(&mut self, pid: u32, with_stacks: bool) -> Result<Look, &'static str> {
        if self.stuck.len() >= MOST_STUCK {
            return Err("earlier readings are stuck in the kernel");
        }
        let (child, mut socket) =
            start(pid, with_stacks).map_err(|_| "no process could be started to read them")?;
        let mut line = Vec::new();
        if socket.read_to_end(&mut line).is_err() {
            self.stuck.push(child);
            return Err(TOO_LONG);
        }
        let (status, spent) = reap(&child);
        self.spent += spent;
        let why = if status.code() == Some(TIMED_OUT) { TOO_LONG } else { FAILED };
        serde_json::from_slice(&line).map_err(|_| why)
    }
}

/// Waits for a child, and gives the time that it ran, its start and its exit included.
fn reap(child: &Child) -> (ExitStatus, Duration) {
    // SAFETY: it is a structure of integers.
    let (mut status, mut usage) = (0, unsafe { mem::zeroed::<libc::rusage>() });
    // SAFETY: both pointers are to variables of the right types.
    unsafe { libc::wait4(child.id().cast_signed(), &raw mut status, 0, &raw mut usage) };
    let spent = TimeVal::from(usage.ru_utime) + TimeVal::from(usage.ru_stime);
    (ExitStatus::from_raw(status), Duration::from_micros(spent.num_microseconds().unsigned_abs()))
}

const TOO_LONG: &str = "reading them took too long";
const FAILED: &str = "its memory or its files are damaged, or too large to read";

fn start(pid: u32, with_stacks: bool) -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_read_timeout(Some(TIME_LIMIT + Duration::from_secs(1)))?;
    let child = Command::new("/proc/self/exe")
        .arg0("signal-trace")
        .args([SUBCOMMAND, &pid.to_string()])
        .args((!with_stacks).then_some("--no-stacks"))
        .env_clear()
        .stdin(Stdio::null())
        .stdout(OwnedFd::from(theirs))
        .stderr(Stdio::null())
        // Out of reach of the terminal's keys.
        .process_group(0)
        .spawn()?;
    Ok((child, ours))
}
