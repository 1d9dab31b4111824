//! Finds `runtime.allgs`, and where each goroutine in it is.

use std::{iter, ops::Range};

use anyhow::{Context as _, Result, ensure};

use super::{
    DEEPEST, Target, bulk,
    machine::Position,
    symbols::Symbols,
    unwind::{Start, Trace, Unwinder, word_in},
};
use crate::observe::look::registers::Registers;

/// The words of a `runtime.g` that have never moved, after the two bounds of its stack.
const M: usize = 6;
const SCHED_SP: usize = 7;
const SCHED_G: usize = 9;
/// Its `startpc` is among this many.
const G_WORDS: usize = 48;

/// The values of its `atomicstatus`, to which the collector may add `SCANNING`.
const IDLE: u64 = 0;
const RUNNABLE: u64 = 1;
const RUNNING: u64 = 2;
const SYSCALL: u64 = 3;
const WAITING: u64 = 4;
const DEAD: u64 = 6;
const PREEMPTED: u64 = 9;
const LEAKED: u64 = 10;
const DEAD_EXTRA: u64 = 11;
const SCANNING: u64 = 0x1000;

const MOST_GOROUTINES: u64 = 1 << 21;
/// The linker sorts variables by size, so a slice is near the beginning.
const MOST_BSS: u64 = 4 << 20;
/// How much of each stack is read in bulk. Return addresses beyond it are read one by one.
const BULK_STACK: u64 = 8 << 10;
/// How often a goroutine is read before its place is given up, if it moves each time.
const ATTEMPTS: usize = 8;

/// What goroutines are folded by.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Place {
    pub trace: Trace,
    pub state: State,
    pub tid: Option<u32>,
    /// The function that it was started in.
    pub start: u64,
    pub is_main: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum State {
    /// It runs, or could.
    Busy,
    /// In a system call, or in C.
    InCall,
    Parked,
    #[default]
    Unknown,
}

/// The words of a `g` and of an `m` that have moved between releases.
#[derive(Clone, Copy)]
struct Layout {
    /// The `gobuf` before it ends in a link register and a frame pointer.
    syscall_sp: usize,
    /// The goroutine's number follows it.
    status: usize,
    thread_id: u64,
}

impl Layout {
    fn of(minor: u32) -> Self {
        match minor {
            ..=22 => Self { syscall_sp: 14, status: 18, thread_id: 9 },
            // `g.syscallbp` came.
            23..=24 => Self { syscall_sp: 14, status: 19, thread_id: 9 },
            // `gobuf.ret` went.
            _ => Self { syscall_sp: 13, status: 18, thread_id: 8 },
        }
    }
}

#[derive(PartialEq)]
struct Goroutine {
    stack: Range<u64>,
    status: u64,
    m: u64,
    /// Where it last left off, which says nothing while it runs.
    at: Position,
    start: u64,
}

pub struct Goroutines<'a> {
    target: &'a Target,
    symbols: &'a Symbols<'a>,
    layout: Layout,
    /// Which word of a `g` is its `startpc`.
    start: usize,
    runtime_main: u64,
    /// The main goroutine first.
    addresses: Vec<u64>,
}

impl<'a> Goroutines<'a> {
    /// `allgs` is the longest slice of goroutines that begins with number 1. A goroutine is known
    /// by its pointer to itself.
    pub fn find(target: &'a Target, symbols: &'a Symbols<'a>, minor: u32) -> Result<Self> {
        const LOST: &str = "its goroutines were not found";
        let (memory, layout, bss) = (&target.memory, Layout::of(minor), symbols.bss());
        let size = bss.end.saturating_sub(bss.start).min(MOST_BSS);
        let bss: Vec<u64> = memory.array(bss.start, usize::try_from(size / 8)?).context(LOST)?;
        let element = |array: u64, index: u64| {
            let address = memory.get(array.checked_add(index * 8)?).ok()?;
            memory.get::<[u64; G_WORDS]>(address).ok().filter(|it| it[SCHED_G] == address)
        };
        let slices = bss.array_windows().filter_map(|&[array, length, capacity]| {
            let is_slice = (1..=capacity).contains(&length) && capacity < 1 << 32;
            target.mapping_at(array).filter(|_| is_slice)?;
            let main = element(array, 0).filter(|it| it[layout.status + 1] == 1)?;
            element(array, length - 1).map(|_| (array, length, main))
        });
        let (array, length, main) = slices.max_by_key(|&(_, length, _)| length).context(LOST)?;
        ensure!(length <= MOST_GOROUTINES, "its {length} goroutines are too many");
        let is_runtime_main = |pc: u64| {
            let function = symbols.function_at(pc).filter(|it| it.code.start == pc);
            function.and_then(|it| symbols.name(&it)).is_some_and(|name| name == "runtime.main")
        };
        let start = (layout.status..G_WORDS).find(|&it| is_runtime_main(main[it])).context(LOST)?;
        let addresses = memory.array(array, usize::try_from(length)?).context(LOST)?;
        Ok(Self { target, symbols, layout, start, runtime_main: main[start], addresses })
    }

    /// The directory in which the standard library's source was.
    pub fn source_root(&self) -> String {
        let source = self.symbols.sources(self.runtime_main).and_then(|mut it| it.pop());
        source
            .and_then(|it| Some(it.file.strip_suffix("runtime/proc.go")?.into()))
            .unwrap_or_default()
    }

    /// Gives the address and the place of each goroutine that is alive.
    pub fn visit(&self, mut visit: impl FnMut(u64, Place)) -> Result<()> {
        let mut unwinder = Unwinder::new(self.symbols);
        for batch in self.addresses.chunks(bulk::BATCH) {
            let mut pending = batch.to_vec();
            for attempt in 1..=ATTEMPTS {
                let places = self.places(&pending, &mut unwinder);
                pending.clear();
                for (address, mut place) in places {
                    place.is_main = address == self.addresses[0];
                    if place.trace.pcs.is_empty() && attempt < ATTEMPTS {
                        pending.push(address);
                    } else {
                        visit(address, place);
                    }
                }
            }
            // Otherwise an exit would look like so many goroutines that cannot be placed.
            self.target.memory.get::<u64>(self.addresses[0]).ok().context("it has exited")?;
        }
        Ok(())
    }

    /// Reads the goroutines, their stacks, and the goroutines again to see that none has moved.
    fn places(&self, addresses: &[u64], unwinder: &mut Unwinder) -> Vec<(u64, Place)> {
        let is_dead = |it: &Goroutine| matches!(it.status, IDLE | DEAD | DEAD_EXTRA);
        let (addresses, before): (Vec<_>, Vec<_>) =
            iter::zip(addresses.iter().copied(), self.read(addresses))
                .filter(|(_, it)| !it.as_ref().is_some_and(is_dead))
                .unzip();
        let pieces = before.iter().map(|it| match it {
            Some(it) if it.stack.contains(&it.at.sp) => {
                (it.at.sp, ((it.stack.end - it.at.sp).min(BULK_STACK) / 8) as usize)
            }
            _ => (0, 0),
        });
        let mut places: Vec<_> = iter::zip(&before, bulk::read(self.target, pieces))
            .map(|(it, stack)| it.as_ref().map(|it| self.place(it, &stack, unwinder)))
            .map(Option::unwrap_or_default)
            .collect();
        for (place, (before, after)) in
            iter::zip(&mut places, iter::zip(before, self.read(&addresses)))
        {
            // A running one was placed by a sample, which stays true of its own moment.
            if before != after && before.is_some_and(|it| it.status != RUNNING) {
                *place = Place { state: State::Busy, start: place.start, ..Place::default() };
            }
        }
        iter::zip(addresses, places).collect()
    }

    fn read(&self, addresses: &[u64]) -> Vec<Option<Goroutine>> {
        let words = bulk::read(self.target, addresses.iter().map(|&it| (it, self.start + 1)));
        let goroutines = iter::zip(addresses, words).map(|(address, words)| {
            words.get(SCHED_G).filter(|&it| it == address)?;
            let status = words[self.layout.status] & u64::from(u32::MAX) & !SCANNING;
            let saved = if status == SYSCALL { self.layout.syscall_sp } else { SCHED_SP };
            let lr = (status != SYSCALL).then(|| words[self.layout.syscall_sp - 2]);
            let at = Position { sp: words[saved], pc: words[saved + 1], lr };
            let start = words[self.start];
            Some(Goroutine { stack: words[0]..words[1], status, m: words[M], at, start })
        });
        goroutines.collect()
    }

    fn place(&self, it: &Goroutine, stack: &[u64], unwinder: &mut Unwinder) -> Place {
        let task = matches!(it.status, RUNNING | SYSCALL).then(|| {
            let address = it.m.checked_add(self.layout.thread_id * 8)?;
            self.target.task(self.target.memory.get(address).ok()?)
        });
        let task = task.flatten();
        let state = match it.status {
            RUNNABLE | RUNNING | PREEMPTED => State::Busy,
            SYSCALL => State::InCall,
            WAITING | LEAKED => State::Parked,
            _ => State::Unknown,
        };
        let mut place =
            Place { state, tid: task.map(|it| it.tid), start: it.start, ..Place::default() };
        if it.status == RUNNING {
            // It may have changed threads since they were sampled.
            let is_on_its_stack = |registers: &&Registers| it.stack.contains(&registers.sp);
            let all = self.target.tasks.iter().filter_map(|task| task.registers.as_ref());
            let own = task.and_then(|task| task.registers.as_ref());
            if let Some(registers) = own.into_iter().chain(all).find(is_on_its_stack).or(own) {
                place.trace = self.running(it, registers, unwinder).unwrap_or_default();
            }
            // A raw system call blocks without telling the scheduler.
            if task.is_some_and(|task| task.call.is_some())
                && own.is_some_and(|it| is_on_its_stack(&it))
            {
                place.state = State::InCall;
            }
        } else if state != State::Unknown && !stack.is_empty() {
            let start = Start { at: it.at, is_interrupted: false };
            place.trace = unwinder.walk(start, |address| {
                word_in(bytemuck::cast_slice(stack), it.at.sp, address)
                    .or_else(|| self.live(it, address))
            });
        }
        place
    }

    fn running(
        &self,
        it: &Goroutine,
        registers: &Registers,
        unwinder: &mut Unwinder,
    ) -> Option<Trace> {
        let sampled = |address| word_in(&registers.stack, registers.sp, address);
        let is_sampled = !registers.stack.is_empty();
        let start = if it.stack.contains(&registers.sp) {
            let at = Position { pc: registers.pc, sp: registers.sp, lr: registers.lr };
            let start = Start { at, is_interrupted: is_sampled };
            if is_sampled {
                return Some(unwinder.walk(start, sampled));
            }
            start
        } else {
            // The clock and much of the allocator run on the thread's own stack, from where frame
            // pointers lead back.
            let mut chain = iter::successors(registers.fp, |&fp| sampled(fp)).take(DEEPEST);
            let fp = chain.find(|fp| it.stack.contains(fp))?;
            let at = self.symbols.machine.leave_by_fp(fp, |address| self.live(it, address))?;
            Start { at, is_interrupted: false }
        };
        // The stack may have changed since, so only one that holds together to its end counts.
        Some(unwinder.walk(start, |address| self.live(it, address))).filter(|it| it.is_whole)
    }

    fn live(&self, it: &Goroutine, address: u64) -> Option<u64> {
        it.stack.contains(&address).then(|| self.target.memory.get(address).ok())?
    }
}
