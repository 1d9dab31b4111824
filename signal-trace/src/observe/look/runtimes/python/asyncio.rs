//! The asyncio tasks that are suspended, and so on no thread's stack. From 3.11.

use std::{collections::hash_map::Entry, iter};

use foldhash::{HashMap, HashSet};
use object::{Object as _, ObjectSection as _, ReadCache};

use super::{
    DEEPEST, Interpreter, Objects, Target, Thread, code::Code, image::file_name, library,
    objects::FIRST_FIELD,
};
use crate::model::{Frame, Wait};

const MOST_TASKS: usize = 10_000;
const MOST_FRAMES: usize = 100_000;
/// Where `_PyRuntime` says that an interpreter keeps its first thread.
const THREADS_HEAD: u64 = 72;
const NEXT_THREAD: u64 = 8;
/// Within a frame.
const INSTRUCTION: u64 = 56;
const STACK_TOP: u64 = 64;
/// From 3.14, a frame's references have flags in their lowest bits.
const TAGS: u64 = 3;

pub fn suspended(target: &Target, interpreter: &Interpreter, objects: &Objects) -> Vec<Thread> {
    let coroutines = match objects.minor {
        ..=10 => None,
        11..=13 => from_weak_set(objects, interpreter.modules),
        _ => from_lists(target, interpreter, objects),
    };
    let (mut codes, mut total) = (HashMap::default(), 0);
    let chains = coroutines.into_iter().flatten().map(|it| awaits(objects, &mut codes, it));
    let chains = chains.filter(|frames| !frames.is_empty()).take_while(|frames| {
        total += frames.len();
        total <= MOST_FRAMES
    });
    let threads = chains.map(|frames| Thread {
        count: 1,
        name: Some("asyncio task".into()),
        wait: library::wait(&frames).or(Some(Wait::Future)),
        frames,
        ..Thread::default()
    });
    threads.collect()
}

/// The coroutine of each task, up to 3.13.
pub fn from_weak_set(objects: &Objects, modules: u64) -> Option<Vec<u64>> {
    let name = if objects.minor == 11 { "_all_tasks" } else { "_scheduled_tasks" };
    let coroutine = if objects.minor == 13 { 120 } else { 136 };
    let tasks = objects.find(&objects.module(modules, "asyncio.tasks")?, name)?;
    let set = objects.expect(objects.find(&objects.attributes(tasks)?, "data")?, "set")?;
    let [mask, table]: [u64; 2] = objects.get(set, 32)?;
    let slots =
        objects.array::<[u64; 2]>(table, 0, usize::try_from(mask.min(1 << 18)).ok()? + 1)?;
    let references = slots.into_iter().map(|[key, _hash]| key).filter(|&key| key != 0);
    let tasks = references.filter_map(|it| objects.pointer(it, FIRST_FIELD));
    let tasks = tasks.filter_map(|it| objects.expect(it, "_asyncio.Task"));
    Some(tasks.filter_map(|it| objects.pointer(it, coroutine)).take(MOST_TASKS).collect())
}

/// From 3.14, each thread has a ring of its tasks, and the interpreter has those of ended threads.
fn from_lists(target: &Target, interpreter: &Interpreter, objects: &Objects) -> Option<Vec<u64>> {
    let [.., coroutine, node, _, of_interpreter, _, _, _, of_thread] =
        published_offsets(target, interpreter)?;
    let first =
        objects.pointer(interpreter.state, objects.get(interpreter.runtime?, THREADS_HEAD)?);
    let threads = iter::successors(first, |&it| objects.pointer(it, NEXT_THREAD));
    let heads = threads.take(interpreter.traces.len()).map(|it| it.wrapping_add(of_thread));
    // A ring that changes while it is read may never lead back to its head.
    let mut seen = HashSet::default();
    let mut coroutines = Vec::new();
    for head in heads.chain([interpreter.state.wrapping_add(of_interpreter)]) {
        let links = iter::successors(objects.pointer(head, 0), |&it| objects.pointer(it, 0));
        let links =
            links.take_while(|&it| it != head && seen.len() < MOST_TASKS && seen.insert(it));
        coroutines.extend(links.filter_map(|it| objects.pointer(it.checked_sub(node)?, coroutine)));
    }
    Some(coroutines)
}

/// `_asyncio` has them in a section of its own, whether it is built in or not.
fn published_offsets(target: &Target, interpreter: &Interpreter) -> Option<[u64; 13]> {
    let mut paths = target.mappings.iter().filter_map(|it| it.path.as_ref());
    let module = paths.find(|path| file_name(path).starts_with("_asyncio."));
    let file = ReadCache::new(target.file(module.unwrap_or(&interpreter.image)).ok()?);
    let elf = object::File::parse(&file).ok()?;
    let section = elf.section_by_name(".AsyncioDebug").filter(|it| it.size() == 13 * 8)?;
    bytemuck::try_pod_read_unaligned(section.data().ok()?).ok()
}

/// The frames of a coroutine and of those that it awaits, the innermost first.
pub fn awaits(objects: &Objects, codes: &mut HashMap<u64, Code>, coroutine: u64) -> Vec<Frame> {
    let mut frames = Vec::new();
    let mut next = Some(coroutine);
    for _ in 0..DEEPEST {
        next = next.and_then(|object| follow(objects, codes, object, &mut frames));
    }
    frames.reverse();
    frames
}

/// Adds the frame of `object`, if it has one, and gives what that awaits.
fn follow(
    objects: &Objects,
    codes: &mut HashMap<u64, Code>,
    object: u64,
    frames: &mut Vec<Frame>,
) -> Option<u64> {
    let minor = objects.minor;
    match objects.type_name(object)?.as_str() {
        "coroutine" | "async_generator" => {}
        // Before 3.13, a generator's state does not tell `yield from` from `yield`.
        "generator" if minor >= 13 => {}
        "coroutine_wrapper" | "async_generator_asend" | "async_generator_athrow" => {
            return objects.pointer(object, FIRST_FIELD);
        }
        _ => return None,
    }
    let (state, frame, code) = if minor == 11 { (75, 80, 32) } else { (67, 72, 0) };
    let awaiting: i8 = if minor >= 15 { 2 } else { -1 };
    objects.get(object, state).filter(|&it: &i8| it == awaiting)?;
    let frame = object.checked_add(frame)?;
    let address = objects.pointer(frame, code)? & !TAGS;
    let code = match codes.entry(address) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(place) => place.insert(Code::read(objects, address)?),
    };
    let line = code.line_at(objects.pointer(frame, INSTRUCTION)?);
    frames.push(library::frame(&code.function, &code.file, line, minor));

    // What it awaits is on top of its stack, or in 3.15 just below.
    let slot = match minor {
        ..=13 => {
            frame.checked_add(STACK_TOP + 8 * u64::from(objects.get::<u32>(frame, STACK_TOP)?))
        }
        14 => objects.pointer(frame, STACK_TOP)?.checked_sub(8),
        _ => objects.pointer(frame, STACK_TOP)?.checked_sub(16),
    };
    Some(objects.pointer(slot?, 0)? & !TAGS)
}
