//! Walks a stack by the frame sizes in the pclntab. Unlike frame pointers, those hold in a
//! prologue and in a function with no frame, and procfs gives all that they need.

use foldhash::HashMap;

use super::{DEEPEST, machine::Position, symbols::Symbols};

/// The runtime makes it seem that these were called from wherever a signal came.
const INJECTED: [&str; 2] = ["runtime.asyncPreempt", "runtime.sigpanic"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Trace {
    /// For each real frame, from the innermost, an address within the instruction that it is at.
    pub pcs: Vec<u64>,
    /// It reaches the function in which every goroutine ends.
    pub is_whole: bool,
}

#[derive(Clone, Copy)]
pub struct Start {
    pub at: Position,
    /// Its `pc` is the instruction that was interrupted, and not the one after a call.
    pub is_interrupted: bool,
}

pub struct Unwinder<'a> {
    symbols: &'a Symbols<'a>,
    steps: HashMap<u64, Option<Step>>,
}

/// How to leave the frame that is at an address.
#[derive(Clone, Copy)]
struct Step {
    frame_size: u32,
    is_at_entry: bool,
    is_outermost: bool,
    is_injected: bool,
}

impl<'a> Unwinder<'a> {
    pub fn new(symbols: &'a Symbols<'a>) -> Self {
        Self { symbols, steps: HashMap::default() }
    }

    /// `word` reads the stack.
    pub fn walk(&mut self, start: Start, word: impl Fn(u64) -> Option<u64>) -> Trace {
        let Start { mut at, mut is_interrupted } = start;
        let machine = self.symbols.machine;
        let mut trace = Trace { pcs: Vec::with_capacity(16), is_whole: false };
        while trace.pcs.len() < DEEPEST
            && let Some(step) = self.step(at.pc)
        {
            trace.pcs.push(if is_interrupted || step.is_at_entry { at.pc } else { at.pc - 1 });
            trace.is_whole = step.is_outermost;
            let mut caller = machine.leave(at, step.frame_size, &word);
            if step.is_injected {
                caller = caller.and_then(|it| machine.uninject(it, &word));
            }
            let Some(caller) = caller.filter(|_| !step.is_outermost) else { break };
            (at, is_interrupted) = (caller, step.is_injected);
        }
        trace
    }

    fn step(&mut self, pc: u64) -> Option<Step> {
        *self.steps.entry(pc).or_insert_with(|| {
            let function = self.symbols.function_at(pc)?;
            Some(Step {
                frame_size: self.symbols.frame_size(&function, pc)?,
                is_at_entry: pc == function.code.start,
                is_outermost: function.is_outermost,
                is_injected: INJECTED.contains(&self.symbols.name(&function)?.as_str()),
            })
        })
    }
}

/// The word at `address`, in a copy of the memory that begins at `base`.
pub fn word_in(copy: &[u8], base: u64, address: u64) -> Option<u64> {
    let rest = copy.get(usize::try_from(address.checked_sub(base)?).ok()?..)?;
    Some(u64::from_le_bytes(*rest.first_chunk()?))
}
