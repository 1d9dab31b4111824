//! Joins a runtime's stacks with the kernel's waits, and folds the threads that are alike.

use std::mem::Discriminant;

use anyhow::{Result, ensure};
use foldhash::HashMap;
use procfs::{ProcError, process::Process};

use super::{
    runtimes::{self, Dump, Thread},
    target::{Target, Task},
    waits::{Blocked, Waits},
};
use crate::model::{Duty, Frame, Look, Name, Origin, Stack, Wait};

/// What a look keeps: its stacks, the frames of each, and the names of each one's threads.
const STACKS: usize = 64;
const FRAMES: usize = 64;
const NAMES: usize = 3;
/// The length of a function's, a file's or a thread's name.
const NAME_CHARS: usize = 240;
/// The size of a look as JSON, which is well within a capture's longest line.
const BYTES: usize = 256 << 10;

pub const EXITED: &str = "it exited as it was read";

pub fn process(pid: u32, with_stacks: bool) -> Look {
    let target = match Target::open(pid) {
        Ok(target) => target,
        Err(error) => return Look::unread(why_not_open(&error)),
    };
    let mut waits = Waits::of(target.pid);
    // A thread's call and its stack agree best if they are read close together.
    let of = |task: &Task| match waits.blocked(task) {
        blocked if with_stacks && task.tid == pid => blocked.of_main_thread(&target),
        blocked => blocked,
    };
    let blocked: HashMap<_, _> = target.tasks.iter().map(|it| (it.tid, of(it))).collect();
    let dump = if with_stacks { dump(&target) } else { Ok(Dump::default()) };
    let unread = dump.as_ref().err().map(|error| shortened(&format!("{error:#}").as_str().into()));
    let Dump { mut threads, handler_is_due } = dump.unwrap_or_default();
    if threads.is_empty() {
        threads = target.tasks.iter().map(|task| frameless(task, pid)).collect();
    }

    let mut groups = fold(threads, &target, &blocked);
    groups.sort_by_key(|(stack, _)| stack.rank());
    let describe = |(stack, blocked)| Stack { wait: waits.describe(blocked), ..stack };
    let stacks = groups.into_iter().map(describe).collect();
    let mut look = Look {
        stacks,
        threads_omitted: 0,
        unread,
        handler_is_due,
        connections: waits.connections(),
    };
    if target.is_gone() {
        return Look::unread(EXITED);
    }
    trim(&mut look);
    look
}

fn why_not_open(error: &anyhow::Error) -> &'static str {
    match error.downcast_ref() {
        Some(ProcError::PermissionDenied(_)) => {
            "reading another user's process takes CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"
        }
        _ => EXITED,
    }
}

fn dump(target: &Target) -> Result<Dump> {
    ensure!(!runs_from_fuse(target.pid), "its code is on a FUSE mount, which is never opened");
    let address = target.mappings.first().map_or(0, |it| it.addresses.start);
    let is_refused = |error: std::io::Error| error.kind() == std::io::ErrorKind::PermissionDenied;
    ensure!(
        !target.memory.get::<u8>(address).is_err_and(is_refused),
        "reading its memory takes CAP_SYS_PTRACE, and a policy such as Yama or AppArmor can forbid it"
    );
    runtimes::dump(target)
}

/// Not even SIGKILL ends the wait for a request that a FUSE server holds.
fn runs_from_fuse(pid: u32) -> bool {
    let Ok(process) = Process::new(pid.cast_signed()) else { return false };
    let mounts = process.mountinfo().into_iter().flatten();
    let fuse: Vec<_> =
        mounts.filter(|it| it.fs_type.starts_with("fuse")).map(|it| it.majmin).collect();
    let is_on_fuse = |it: procfs::process::MemoryMap| {
        it.perms.contains(procfs::process::MMPermissions::EXECUTE)
            && fuse.contains(&format!("{}:{}", it.dev.0, it.dev.1))
    };
    !fuse.is_empty() && process.maps().into_iter().flatten().any(is_on_fuse)
}

fn frameless(task: &Task, pid: u32) -> Thread {
    let duty = if task.tid == pid { Duty::Main } else { Duty::Other };
    Thread { count: 1, tid: Some(task.tid), duty, ..Thread::default() }
}

/// What the threads of one stack have in common.
#[derive(PartialEq, Eq, Hash)]
struct Likeness {
    duty: Duty,
    frames: Vec<Frame>,
    blocked: (Discriminant<Blocked>, Option<Wait>),
    /// With no frames to go by: their name, less its number.
    stem: Option<String>,
}

fn fold(
    threads: Vec<Thread>,
    target: &Target,
    calls: &HashMap<u32, Blocked>,
) -> Vec<(Stack, Blocked)> {
    let names: HashMap<_, _> = target.tasks.iter().map(|task| (task.tid, &task.name)).collect();
    let (mut places, mut groups) = (HashMap::default(), Vec::new());
    for Thread { count, tid, name, duty, wait, descriptors, frames } in threads {
        let call = || tid.and_then(|it| calls.get(&it)).cloned().unwrap_or_default();
        let blocked = match wait {
            // A runtime that polls for a child's exit does not say which.
            Some(Wait::Child { .. }) if !matches!(call(), Blocked::Child(_)) => {
                Blocked::Child(None)
            }
            Some(Wait::Child { .. }) => call(),
            Some(wait) => Blocked::Known(wait),
            None if descriptors.is_empty() => call(),
            None => Blocked::Io(descriptors),
        };
        let name = name.as_ref().or_else(|| names.get(&tid?).copied()).map(shortened);
        let stem = name
            .as_ref()
            .filter(|_| frames.is_empty())
            .map(|it| it.raw().replace(char::is_numeric, ""));
        let likeness = Likeness { duty, frames, blocked: blocked.likeness(), stem };
        let place = *places.entry(likeness).or_insert_with_key(|it| {
            let stack = Stack { duty, frames: kept(&it.frames), ..Stack::default() };
            groups.push((stack, blocked.clone()));
            groups.len() - 1
        });
        let (stack, all) = &mut groups[place];
        stack.count = stack.count.saturating_add(count);
        stack
            .threads
            .extend(name.filter(|it| stack.threads.len() < NAMES && !stack.threads.contains(it)));
        all.add(blocked);
    }
    groups
}

/// A deep stack keeps its innermost frames, and then those of the service's own code.
fn kept(frames: &[Frame]) -> Vec<Frame> {
    let is_kept = |(depth, frame): &(usize, &Frame)| {
        frames.len() <= FRAMES || *depth < FRAMES * 3 / 4 || frame.origin == Origin::Own
    };
    let shortened = |(_, it): (_, &Frame)| Frame {
        function: shortened(&it.function),
        file: it.file.as_ref().map(shortened),
        ..*it
    };
    frames.iter().enumerate().filter(is_kept).take(FRAMES).map(shortened).collect()
}

/// A long name loses its middle: a path ends in its file, and a function in its own name.
fn shortened(name: &Name) -> Name {
    let (text, half) = (name.raw(), NAME_CHARS / 2);
    match (text.char_indices().nth(half), text.char_indices().nth_back(half)) {
        (Some((head, _)), Some((tail, _))) if head < tail => {
            format!("{}…{}", &text[..head], &text[tail..]).as_str().into()
        }
        _ => name.clone(),
    }
}

/// Puts a look's stacks in order, and lets the least telling go until it is within its bounds.
pub fn trim(look: &mut Look) {
    look.stacks.sort_by_key(Stack::rank);
    let mut room = BYTES;
    let fits = |stack: &&Stack| {
        let size = serde_json::to_vec(stack).map_or(usize::MAX, |json| json.len());
        room.checked_sub(size).map(|rest| room = rest).is_some()
    };
    let kept = look.stacks.iter().take(STACKS).take_while(fits).count();
    let omitted = look.stacks.drain(kept..).map(|stack| stack.count);
    look.threads_omitted = omitted.fold(look.threads_omitted, u32::saturating_add);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deep_stack_keeps_the_services_own_frames() {
        let frame = |origin| Frame { origin, ..Frame::default() };
        let frames = [vec![frame(Origin::Library); 200], vec![frame(Origin::Own)]].concat();
        assert_eq!(kept(&frames).last(), frames.last());
        assert!(kept(&frames).len() <= FRAMES);
    }

    #[test]
    fn a_look_of_any_size_fits_in_a_line_and_counts_what_it_leaves_out() {
        let frame = Frame { function: "\u{1}".repeat(9_000).as_str().into(), ..Frame::default() };
        let stack = Stack { count: 2, frames: kept(&vec![frame; 300]), ..Stack::default() };
        let mut look = Look { stacks: vec![stack; 100], ..Look::default() };
        trim(&mut look);
        assert!(serde_json::to_vec(&look).unwrap().len() < BYTES + 1_000);
        assert!(!look.stacks.is_empty());
        assert_eq!(look.threads_omitted as usize + 2 * look.stacks.len(), 200);
    }
}
