//! Go: the goroutines, found and named with what the runtime keeps for its own tracebacks.
//!
//! All of it is read from memory, so the executable may be stripped or deleted.

mod build_info;
mod bulk;
mod goroutines;
mod machine;
mod netpoll;
mod symbols;
#[cfg(test)]
mod tests;
mod unwind;

use std::ops::RangeInclusive;

use anyhow::{Context as _, Result, ensure};
use foldhash::HashMap;

use self::{
    build_info::BuildInfo,
    goroutines::{Goroutines, Place, State},
    machine::Machine,
    symbols::Symbols,
};
use super::{DEEPEST, Dump, Target, Thread};
use crate::{
    model::{Duty, Frame, Origin, Wait},
    observe::look::registers::IS_ARM64,
};

/// The N of each Go 1.N whose structures are known. Later ones have to prove theirs.
const KNOWN: RangeInclusive<u32> = 18..=26;
/// How much of the executable's variables is searched.
const MOST_DATA: u64 = 64 << 20;
/// Goroutines at yet other places are only counted.
const MOST_PLACES: usize = 4096;

/// How the functions begin in which the runtime starts goroutines of its own.
const HOUSEKEEPING: [&str; 3] = ["runtime.", "os/signal.loop", "unique.runtime_"];

/// How the functions end that call a server's handlers.
const SERVERS: [&str; 3] =
    ["http.serverHandler.ServeHTTP", "serverConn).runHandler", "grpc.(*Server).handleStream"];

pub fn dump(target: &Target) -> Result<Option<Dump>> {
    let data = variables(target);
    let Some(build) = data.iter().find_map(|it| BuildInfo::find(bytemuck::cast_slice(it))) else {
        return Ok(None);
    };
    if build.is_library {
        return Ok(None);
    }
    ensure!(build.is_64_bit, "32-bit Go is not read");
    let minor = build.minor.context("its version of Go is not known")?;
    let unknown = || format!("Go 1.{minor} is not known");
    ensure!(minor >= *KNOWN.start(), unknown());
    let threads = threads(target, &data, &build, minor);
    let threads = if KNOWN.contains(&minor) { threads? } else { threads.with_context(unknown)? };
    Ok(Some(Dump { threads, handler_is_due: false }))
}

/// The executable's writable mappings.
fn variables(target: &Target) -> Vec<Vec<u64>> {
    let mut left = MOST_DATA;
    let mappings = target.writable().filter(|it| it.path.as_ref() == Some(&target.exe));
    mappings
        .filter_map(|it| {
            let size = (it.addresses.end - it.addresses.start).min(left);
            left -= size;
            target.memory.array(it.addresses.start, usize::try_from(size / 8).ok()?).ok()
        })
        .collect()
}

fn threads(
    target: &Target,
    data: &[Vec<u64>],
    build: &BuildInfo,
    minor: u32,
) -> Result<Vec<Thread>> {
    let machine = if IS_ARM64 { Machine::Arm64 } else { Machine::X86_64 };
    let symbols = data.iter().find_map(|it| Symbols::find(&*target.memory, it, minor, machine));
    let symbols = symbols.context("its table of functions was not found")?;
    let goroutines = Goroutines::find(target, &symbols, minor)?;
    let mut groups = HashMap::<Place, Vec<u64>>::default();
    goroutines.visit(|address, place| {
        let has_room = groups.len() < MOST_PLACES || place.is_main || groups.contains_key(&place);
        groups.entry(if has_room { place } else { Place::default() }).or_default().push(address);
    })?;
    let whole = groups.keys().filter(|place| place.trace.is_whole).count();
    ensure!(KNOWN.contains(&minor) || whole * 2 > groups.len(), "its stacks do not unwind");

    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(place, members)| (!place.is_main, members[0]));
    let mut namer =
        Namer { symbols: &symbols, build, root: goroutines.source_root(), known: <_>::default() };
    let mut threads: Vec<_> =
        groups.iter().map(|(place, members)| namer.thread(place, members.len())).collect();

    let polling = groups.iter().enumerate().filter(|&(index, _)| is_polling(&threads[index]));
    let polling: HashMap<_, _> = polling
        .flat_map(|(index, (_, members))| members.iter().map(move |&address| (address, index)))
        .collect();
    for (index, descriptor) in netpoll::descriptors(target, &polling) {
        threads[index].descriptors.push(descriptor);
    }
    Ok(threads)
}

/// Turns places into frames, and looks up each address once.
struct Namer<'a> {
    symbols: &'a Symbols<'a>,
    build: &'a BuildInfo,
    /// Where the standard library's source was.
    root: String,
    known: HashMap<u64, Option<Vec<Call>>>,
}

struct Call {
    frame: Frame,
    is_wrapper: bool,
}

impl Namer<'_> {
    fn thread(&mut self, place: &Place, count: usize) -> Thread {
        let frames = self.frames(&place.trace.pcs);
        let start = self.symbols.function_at(place.start).and_then(|it| self.symbols.name(&it));
        let is_housekeeping =
            start.is_some_and(|name| HOUSEKEEPING.iter().any(|it| name.starts_with(it)));
        // The runtime also starts the goroutines that run finalizers and iterators.
        let is_idle = is_housekeeping && frames.iter().all(|it| it.origin == Origin::Runtime);
        let serves = |frame: &Frame| SERVERS.iter().any(|it| frame.function.raw().ends_with(it));
        let duty = if place.is_main {
            Duty::Main
        } else if is_idle {
            Duty::Idle
        } else if frames.iter().any(serves) {
            Duty::Request
        } else {
            Duty::Other
        };
        Thread {
            count: count.try_into().unwrap_or(u32::MAX),
            tid: place.tid,
            duty,
            wait: match place.state {
                State::Busy => Some(Wait::Nothing),
                State::Parked => wait_of(&frames),
                State::InCall | State::Unknown => None,
            },
            frames,
            ..Thread::default()
        }
    }

    fn frames(&mut self, pcs: &[u64]) -> Vec<Frame> {
        let mut frames = Vec::<Frame>::new();
        for &pc in pcs {
            let calls = self.known.entry(pc).or_insert_with(|| {
                let calls = self.symbols.sources(pc)?.into_iter().map(|it| Call {
                    is_wrapper: it.is_wrapper,
                    frame: Frame {
                        origin: self.build.origin(&it.function, &it.file, &self.root),
                        function: it.function.as_str().into(),
                        file: Some(it.file.as_str().into()),
                        line: Some(it.line),
                    },
                });
                Some(calls.collect())
            });
            let Some(calls) = calls else { break };
            for call in calls {
                // A wrapper that panics has called nothing which could stand for it.
                let has_panicked = frames.last().is_some_and(|callee| {
                    let name = callee.function.raw();
                    matches!(name, "runtime.gopanic" | "runtime.sigpanic" | "runtime.panicwrap")
                });
                if frames.len() < DEEPEST && (!call.is_wrapper || has_panicked) {
                    frames.push(call.frame.clone());
                }
            }
        }
        frames
    }
}

/// Names outlast the numbers of the runtime's own reasons to wait, which each release shifts.
fn wait_of(frames: &[Frame]) -> Option<Wait> {
    let mut innermost = frames.iter().take_while(|it| it.origin == Origin::Runtime);
    innermost.find_map(|frame| match frame.function.raw() {
        "runtime.chanrecv" => Some(Wait::ChannelReceive),
        "runtime.chansend" => Some(Wait::ChannelSend),
        "runtime.selectgo" | "runtime.block" => Some(Wait::Select),
        "time.Sleep" => Some(Wait::Time),
        "sync.(*WaitGroup).Wait" => Some(Wait::WaitGroup),
        "sync.(*Cond).Wait" => Some(Wait::Condition),
        "sync.(*Mutex).Lock"
        | "sync.(*RWMutex).Lock"
        | "sync.(*RWMutex).RLock"
        | "internal/poll.runtime_Semacquire" => Some(Wait::Lock { holder: None }),
        _ => None,
    })
}

fn is_polling(thread: &Thread) -> bool {
    thread.frames.get(1).is_some_and(|it| it.function.raw() == "runtime.netpollblock")
}
