//! Reads one process: its signals and, for a deep sample, what its drain is waiting for.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, VecDeque},
    io,
    sync::LazyLock,
    time::Duration,
};

use nix::{
    errno::Errno,
    time::{ClockId, clock_gettime},
    unistd::{Pid, getpgid},
};
use procfs::process::{FDTarget, Process, Stat, Status};

use super::{
    is_dead, parse,
    program::Programs,
    read,
    sockets::{Socket, Sockets},
    through_a_live_thread,
};
use crate::model::{
    Child, Moment, Name, Network, Pipes, Probe, ProcessId, Reading, Sample, SignalSet, ThreadState,
    Threads,
};

/// The children that a sample lists. Those that use the network have the first claim.
const CHILDREN: usize = 32;
/// The descendants that are searched for sockets.
const DESCENDANTS: usize = 1024;
/// The groups of threads, and the addresses, that a sample lists.
const LISTED: usize = 8;
const PF_EXITING: u32 = 0x4;

/// The microseconds that a time namespace adds to the start times in procfs.
static BOOT_OFFSET: LazyLock<i64> = LazyLock::new(|| {
    let offsets = std::fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
    let fields = offsets.lines().find_map(|line| line.strip_prefix("boottime")).unwrap_or_default();
    let mut numbers = fields.split_whitespace().filter_map(|number| number.parse::<i64>().ok());
    numbers.next().unwrap_or(0) * 1_000_000 + numbers.next().unwrap_or(0) / 1000
});

pub struct Reader {
    pub(super) programs: Programs,
    sockets: Sockets,
}

impl Reader {
    pub fn new(keep_arguments: bool) -> Self {
        Self { programs: Programs::new(keep_arguments), sockets: Sockets::default() }
    }

    /// `None` if procfs will not say, as under `hidepid`.
    pub fn read(&mut self, probe: Probe) -> Option<Reading> {
        let pid = probe.process.pid.cast_signed();
        let Some((process, stat)) = open(pid) else {
            return (getpgid(Some(Pid::from_raw(pid))) == Err(Errno::ESRCH))
                .then_some(Reading::Gone);
        };
        if !is_same(probe.process, &stat) {
            return None;
        }
        if is_dead(&stat) {
            return Some(Reading::Gone);
        }
        let tasks = tasks(&process);
        let mut sample = signals(&process, &tasks)?;
        // A signal that a debugger has caught is off the queue, and yet not taken.
        if probe.deep || stat.state == 't' {
            sample.threads = threads(&process, &tasks);
        }
        if probe.deep {
            let process = through_a_live_thread(process, &stat);
            sample.program = Some(self.programs.of(&process, &stat.comm));
            sample.pipes = pipes(&process);
            self.add_sockets(&process, &mut sample);
            self.add_children(children(&process, &tasks), &mut sample);
        }
        Some(Reading::Alive(Box::new(sample)))
    }

    fn add_sockets(&mut self, process: &Process, sample: &mut Sample) {
        let Some(sockets) = self.sockets.of(process) else {
            return;
        };
        sample.network = sockets.iter().map(Socket::network).max().unwrap_or_default();
        sample.connections = sockets
            .iter()
            .filter(|socket| matches!(socket, Socket::Connection))
            .count()
            .try_into()
            .ok();
        sample.listening = sockets.into_iter().filter_map(Socket::listening_on).collect();
        sample.listening.sort();
        sample.listening.dedup();
        sample.listening.truncate(LISTED);
    }

    fn add_children(&mut self, pids: impl Iterator<Item = u32>, sample: &mut Sample) {
        let mut children: Vec<Child> = Vec::new();
        // Each pid is queued with the index of the child that it descends from, if it is no child.
        let mut waiting: VecDeque<(u32, Option<usize>)> = pids.map(|pid| (pid, None)).collect();
        for _ in 0..DESCENDANTS {
            let Some((pid, ancestor)) = waiting.pop_front() else { break };
            let Some((process, stat)) = open(pid.cast_signed()).filter(|(_, stat)| !is_dead(stat))
            else {
                continue;
            };
            let process = through_a_live_thread(process, &stat);
            let index = ancestor.unwrap_or_else(|| {
                children.push(Child {
                    pid,
                    name: stat.comm.as_str().into(),
                    network: Network::None,
                    start: forked_at(&stat),
                    pipes: pipes(&process),
                });
                children.len() - 1
            });
            let (sockets, most) = (self.sockets.of(&process), &mut children[index].network);
            *most = sockets.iter().flatten().map(Socket::network).fold(*most, Ord::max);
            if *most != Network::Server {
                waiting.extend(
                    self::children(&process, &tasks(&process)).map(|pid| (pid, Some(index))),
                );
            }
        }
        let most = children.iter().map(|child| child.network).max().unwrap_or_default();
        sample.network = sample.network.max(most);
        sample.partial = !waiting.is_empty() && most != Network::Server;
        if children.len() > CHILDREN {
            children.sort_by_key(|child| Reverse(child.network));
            children.truncate(CHILDREN);
        }
        sample.children = children;
    }
}

/// Whether a process is alive, and has not begun to exit.
pub fn is_running(id: ProcessId) -> bool {
    open(id.pid.cast_signed()).is_some_and(|(_, stat)| {
        is_same(id, &stat) && !is_dead(&stat) && (stat.state == 'Z' || stat.flags & PF_EXITING == 0)
    })
}

/// Whether its pid has not been used again.
fn is_same(id: ProcessId, stat: &Stat) -> bool {
    let forked = id.start.wrapping_add_signed(*BOOT_OFFSET);
    // The two roundings can differ by a tick.
    stat.starttime.abs_diff(forked / (1_000_000 / procfs::ticks_per_second()))
        <= u64::from(*BOOT_OFFSET != 0)
}

/// When a process was forked, as the kernel's records have it, to the tick.
pub(super) fn forked_at(stat: &Stat) -> u64 {
    (stat.starttime * (1_000_000 / procfs::ticks_per_second()))
        .wrapping_sub(BOOT_OFFSET.cast_unsigned())
}

/// The clock that a process's start is on, in microseconds.
pub fn boot_clock() -> u64 {
    let now = clock_gettime(ClockId::CLOCK_BOOTTIME).map_or(Duration::ZERO, Duration::from);
    (Moment::default() + now).0.wrapping_sub(BOOT_OFFSET.cast_unsigned())
}

fn pipes(process: &Process) -> Pipes {
    let inode = |fd| match process.fd_from_fd(fd).ok()?.target {
        FDTarget::Pipe(inode) => Some(inode),
        _ => None,
    };
    Pipes { input: inode(0), output: inode(1) }
}

fn open(pid: i32) -> Option<(Process, Stat)> {
    let process = Process::new(pid).ok()?;
    let stat = process.stat().ok()?;
    Some((process, stat))
}

/// The id of every thread. An open thread takes a descriptor, and there can be thousands.
pub(super) fn tasks(process: &Process) -> Vec<i32> {
    process.tasks().into_iter().flatten().flatten().map(|task| task.tid).collect()
}

pub(super) fn task_stat(process: &Process, tid: i32) -> Option<Stat> {
    parse(process, &format!("task/{tid}/stat"))
}

pub(super) fn children(process: &Process, tasks: &[i32]) -> impl Iterator<Item = u32> {
    tasks.iter().flat_map(|tid| {
        let file = process.open_relative(format!("task/{tid}/children")).ok();
        let list = file.and_then(|file| io::read_to_string(file).ok()).unwrap_or_default();
        list.split_whitespace().filter_map(|pid| pid.parse().ok()).collect::<Vec<_>>()
    })
}

fn signals(process: &Process, tasks: &[i32]) -> Option<Sample> {
    let statuses =
        tasks.iter().filter_map(|tid| parse::<Status>(process, &format!("task/{tid}/status")));
    // A thread that has let go of its signal state shows every set empty, and no thread count.
    let samples = statuses
        .filter(|status| status.threads > 0 && !status.state.starts_with('Z'))
        .map(|status| Sample {
            pending: SignalSet(status.shdpnd | status.sigpnd),
            blocked: SignalSet(status.sigblk),
            ignored: SignalSet(status.sigign),
            caught: SignalSet(status.sigcgt),
            ..Sample::default()
        });
    samples.reduce(|all, thread| Sample {
        pending: all.pending | thread.pending,
        blocked: SignalSet(all.blocked.0 & thread.blocked.0),
        ..all
    })
}

fn threads(process: &Process, tasks: &[i32]) -> Vec<Threads> {
    let mut counts = BTreeMap::new();
    for (tid, stat) in tasks.iter().filter_map(|tid| Some((tid, task_stat(process, *tid)?))) {
        // It reads 0 for a running thread, and without the right to look.
        let wait = read(process, &format!("task/{tid}/wchan")).filter(|wait| wait != b"0");
        let wait = wait.map(|wait| {
            Name::from_bytes(wait.split(|byte| *byte == b'.').next().unwrap_or_default())
        });
        let frozen = wait
            .as_ref()
            .is_some_and(|wait| matches!(wait.raw(), "__refrigerator" | "do_freezer_trap"));
        let state = match stat.state {
            'Z' | 'X' => continue,
            _ if frozen => ThreadState::Frozen,
            'R' if stat.flags & PF_EXITING != 0 => ThreadState::Exiting,
            'R' => ThreadState::Running,
            'D' => ThreadState::Uninterruptible,
            'T' => ThreadState::Stopped,
            't' => ThreadState::Traced,
            _ => ThreadState::Sleeping,
        };
        *counts.entry((state, wait)).or_insert(0) += 1;
    }
    let mut groups: Vec<_> =
        counts.into_iter().map(|((state, wait), count)| Threads { state, wait, count }).collect();
    // One thread stuck in the kernel says more than many that sleep.
    groups.sort_by_key(|group| (group.state == ThreadState::Sleeping, Reverse(group.count)));
    // A verdict can turn on one thread, so each kind of group is listed however small it is.
    let mut kinds = BTreeSet::new();
    let is_listed = |(index, group): &(usize, Threads)| {
        kinds.insert((group.state, group.is_in_sigwait())) || *index < LISTED
    };
    groups.into_iter().enumerate().filter(is_listed).map(|(_, group)| group).collect()
}
