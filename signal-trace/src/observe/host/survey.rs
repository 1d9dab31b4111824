//! A quick look at a whole tree of processes, for deciding whether it is ready.

use procfs::process::{Process, Status};

use super::{
    is_dead, parse,
    program::Programs,
    sample::{children, task_stat, tasks},
    sockets::{Socket, Sockets},
};
use crate::model::{Name, Program, SignalSet};

#[derive(Clone)]
pub struct Member {
    pub pid: u32,
    pub parent: u32,
    pub name: Name,
    /// A thread is running, or waiting for a core or a disk.
    pub busy: bool,
    /// The signals that it catches, or blocks in order to wait for them.
    pub takes: SignalSet,
    /// Filled in by [`with_listeners`].
    pub listening: Vec<Name>,
}

/// The pids of a process's children, zombies included.
pub fn children_of(pid: u32) -> Vec<u32> {
    Process::new(pid.cast_signed())
        .map(|process| children(&process, &tasks(&process)).collect())
        .unwrap_or_default()
}

pub fn parent_of(pid: u32) -> Option<u32> {
    Some(Process::new(pid.cast_signed()).ok()?.stat().ok()?.ppid.cast_unsigned())
}

/// The live descendants of `root`, parents before their children.
pub fn survey(root: u32) -> Vec<Member> {
    survey_some(root, usize::MAX)
}

/// The same, after `top` itself.
pub fn survey_from(top: u32) -> Vec<Member> {
    member(top).into_iter().chain(survey(top)).collect()
}

/// The first descendants, up to `most`.
pub fn survey_some(root: u32, most: usize) -> Vec<Member> {
    let mut members: Vec<_> = children_of(root).into_iter().filter_map(member).take(most).collect();
    let mut next = 0;
    while let Some(parent) = members.get(next).map(|member| member.pid) {
        let left = most - members.len();
        members.extend(children_of(parent).into_iter().filter_map(member).take(left));
        next += 1;
    }
    members
}

/// Adds what each listens on. That costs a reading of the socket tables.
pub fn with_listeners(mut members: Vec<Member>) -> Vec<Member> {
    let mut sockets = Sockets::default();
    for member in &mut members {
        let held =
            Process::new(member.pid.cast_signed()).ok().and_then(|process| sockets.of(&process));
        member.listening = held.into_iter().flatten().filter_map(Socket::listening_on).collect();
    }
    members
}

/// What a process runs.
pub fn program(pid: u32) -> Option<Program> {
    Some(Programs::new(false).of(&Process::new(pid.cast_signed()).ok()?, ""))
}

fn member(pid: u32) -> Option<Member> {
    let process = Process::new(pid.cast_signed()).ok()?;
    let stat = process.stat().ok().filter(|stat| !is_dead(stat))?;
    let status: Status = parse(&process, "status")?;
    Some(Member {
        pid,
        parent: stat.ppid.cast_unsigned(),
        name: stat.comm.as_str().into(),
        busy: tasks(&process)
            .iter()
            .filter_map(|tid| task_stat(&process, *tid))
            .any(|stat| matches!(stat.state, 'R' | 'D')),
        takes: SignalSet(status.sigcgt | status.sigblk),
        listening: Vec::new(),
    })
}
