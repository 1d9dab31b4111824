//! Follows a thread's Java frames.

use std::collections::hash_map::Entry;

use anyhow::{Result, ensure};
use foldhash::HashMap;

use super::{
    DEEPEST,
    code::{Blob, CodeCache},
    machine::HOST,
    methods::Methods,
    vm::{Vm, checked},
};
use crate::{
    model::Frame,
    observe::look::registers::{Registers, unsigned},
};

// Distances below the frame pointer, in an interpreted frame.
const CALLER_SP: u64 = 8;
const METHOD: u64 = 3 * 8;

/// How much of a stack is taken in one read. Frames further out seldom change.
const COPIED: u64 = 32 << 10;
const ATTEMPTS: usize = 8;
/// How many of the JVM's own functions a running thread may be deep in, and still be placed.
const MOST_LEAVES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub struct Position {
    pc: u64,
    pub sp: u64,
    /// Compiled code keeps anything in this register, so it is checked only when it is used.
    fp: u64,
}

pub struct Walker<'a> {
    vm: &'a Vm<'a>,
    code: CodeCache,
    methods: Methods,
    /// Compiled frames, by their return address.
    calls: HashMap<u64, Call>,
}

struct Call {
    blob: Blob,
    original_pc_slot: Option<u64>,
    frames: Vec<Frame>,
}

/// A thread's stack, of which the top was copied at one moment.
struct Stack<'a> {
    vm: &'a Vm<'a>,
    top: u64,
    copy: &'a [u8],
    end: u64,
}

impl Stack<'_> {
    fn word(&self, address: u64) -> Result<u64> {
        ensure!((self.top..self.end).contains(&address), "not on the stack");
        let rest = self.copy.get(usize::try_from(address - self.top)?..);
        match rest.and_then(<[u8]>::first_chunk) {
            Some(&bytes) => Ok(u64::from_ne_bytes(bytes)),
            None => Ok(self.vm.memory.get(address)?),
        }
    }

    fn below(&self, address: u64, distance: u64) -> Result<u64> {
        checked(self.word(address.wrapping_sub(distance))?)
    }

    /// The caller of a frame whose return address and saved frame pointer are just below `sp`.
    fn caller(&self, sp: u64) -> Result<Position> {
        let pc = checked(unsigned(self.word(sp.wrapping_sub(8))?))?;
        Ok(Position { pc, sp, fp: self.word(sp.wrapping_sub(16))? })
    }
}

/// Where a `JavaFrameAnchor` says that a thread left Java code, if it has.
pub fn anchored(vm: &Vm, anchor: u64) -> Result<Option<Position>> {
    let sp = vm.pointer(anchor, "JavaFrameAnchor::_last_Java_sp")?;
    if sp == 0 {
        return Ok(None);
    }
    let pc = match vm.pointer(anchor, "JavaFrameAnchor::_last_Java_pc")? {
        0 => checked(unsigned(vm.memory.get(sp.wrapping_sub(8))?))?,
        pc => pc,
    };
    Ok(Some(Position { pc, sp, fp: vm.get(anchor, "JavaFrameAnchor::_last_Java_fp")? }))
}

impl<'a> Walker<'a> {
    pub fn new(vm: &'a Vm<'a>) -> Result<Self> {
        let code = CodeCache::read(vm)?;
        Ok(Self { vm, code, methods: Methods::default(), calls: HashMap::default() })
    }

    /// The frames of a `JavaThread`, as far as they are certain. `sample` is of a running thread.
    pub fn frames(&mut self, thread: u64, sample: Option<&Registers>) -> Result<Vec<Frame>> {
        let vm = self.vm;
        let end = vm.pointer(thread, "Thread::_stack_base")?;
        if let Some(frames) = sample.and_then(|it| self.sampled(it, end)) {
            return Ok(frames);
        }
        let anchor = vm.field(thread, "Thread::_anchor")?;
        let mut frames = Vec::new();
        for _ in 0..ATTEMPTS {
            let Ok(Some(start)) = anchored(vm, anchor) else { continue };
            let copy = vm.bytes(start.sp, end.saturating_sub(start.sp).min(COPIED), COPIED)?;
            // Otherwise the thread has gone on, and the copy is of no one moment.
            if anchored(vm, anchor).ok() == Some(Some(start)) {
                let stack = Stack { vm, top: start.sp, copy: &copy, end };
                let _cut_short = self.walk(&stack, start, false, &mut frames);
                break;
            }
        }
        frames.truncate(DEEPEST);
        Ok(frames)
    }

    /// A running thread may be between frames, or in a stub or a function of the JVM's that says
    /// nothing of its own. So a start counts only if it leads all the way to the first frame.
    fn sampled(&mut self, sample: &Registers, end: u64) -> Option<Vec<Frame>> {
        let stack = Stack { vm: self.vm, top: sample.sp, copy: &sample.stack, end };
        let here = Position { pc: sample.pc, sp: checked(sample.sp).ok()?, fp: sample.fp? };
        let blob = self.code.blob_at(self.vm, here.pc).ok();
        let is_in_frame = |blob: Blob| {
            here.sp.is_multiple_of(16) && blob.has_frame_at(self.vm, here.pc).unwrap_or(false)
        };
        let mut starts = Vec::new();
        if self.code.interpreter.contains(&here.pc) || blob.is_some_and(is_in_frame) {
            starts.push(here);
        } else if let Some(pc) = sample.lr {
            starts.push(Position { pc, ..here });
            // A stub has its frame pointer at the top of its frame. C has it anywhere.
            if blob.is_some_and(|it| !it.is_method) {
                starts.extend(stack.caller(here.fp.wrapping_add(16)));
            }
        } else {
            // The return address is on top, or just under the frame pointer, or found through that.
            starts.extend(stack.word(here.sp).map(|pc| Position { pc, sp: here.sp + 8, ..here }));
            if blob.is_some_and(|it| it.is_method) {
                starts.extend(stack.caller(here.sp + 16));
            } else {
                let outer = |inner: &Position| stack.caller(inner.fp.wrapping_add(16)).ok();
                let mut chain = std::iter::successors(outer(&here), outer).take(MOST_LEAVES);
                starts.extend(chain.find(|it| self.code.blob_at(self.vm, it.pc).is_ok()));
            }
        }
        starts.into_iter().find_map(|start| {
            let mut frames = Vec::new();
            self.walk(&stack, start, start == here, &mut frames).ok()?;
            frames.truncate(DEEPEST);
            (!frames.is_empty()).then_some(frames)
        })
    }

    fn walk(
        &mut self,
        stack: &Stack,
        mut at: Position,
        mut is_running: bool,
        frames: &mut Vec<Frame>,
    ) -> Result<()> {
        // Stubs and hidden methods take steps and give no frames.
        for _ in 0..4 * DEEPEST {
            let caller = if at.pc == self.code.call_stub {
                let wrapper = stack.below(at.fp, HOST.call_wrapper)?;
                ensure!((at.fp..stack.end).contains(&wrapper), "not on the stack");
                let anchor = self.vm.field(wrapper, "JavaCallWrapper::_anchor")?;
                let Some(caller) = anchored(self.vm, anchor)? else { break };
                caller
            } else if self.code.interpreter.contains(&at.pc) {
                self.interpreted(stack, at, is_running, frames)?
            } else {
                self.compiled(stack, at, is_running, frames)?
            };
            if frames.len() >= DEEPEST {
                break;
            }
            ensure!(caller.sp > at.sp, "the stack runs backwards");
            (at, is_running) = (caller, false);
        }
        Ok(())
    }

    fn interpreted(
        &mut self,
        stack: &Stack,
        at: Position,
        is_running: bool,
        frames: &mut Vec<Frame>,
    ) -> Result<Position> {
        let method = self.methods.get(self.vm, stack.below(at.fp, METHOD)?)?;
        let mut bci = None;
        if !method.bytecode.is_empty() {
            let bytecode = stack.below(at.fp, HOST.bytecode)?;
            ensure!(method.bytecode.contains(&bytecode), "not in its method");
            // A running method has its place in a register, and saves it only when it calls.
            bci = u32::try_from(bytecode - method.bytecode.start).ok().filter(|_| !is_running);
        }
        frames.extend(method.frame(bci));
        let caller = stack.caller(at.fp + 16)?;
        // On arm64 this frame is inside an interpreted caller's, whose stack pointer is below it.
        if self.code.interpreter.contains(&caller.pc) {
            return Ok(caller);
        }
        // Room for the arguments may have been made below a compiled caller's frame.
        Ok(Position { sp: stack.below(at.fp, CALLER_SP)?, ..caller })
    }

    fn compiled(
        &mut self,
        stack: &Stack,
        at: Position,
        is_running: bool,
        frames: &mut Vec<Frame>,
    ) -> Result<Position> {
        let blob = if is_running {
            let blob = self.code.blob_at(self.vm, at.pc)?;
            frames.extend(blob.frames(self.vm, &mut self.methods, at.pc, true)?);
            blob
        } else {
            let slot = self.call(at.pc)?.original_pc_slot;
            let call = self.call(slot.map_or(Ok(at.pc), |slot| stack.word(at.sp + slot))?)?;
            frames.extend_from_slice(&call.frames);
            call.blob
        };
        stack.caller(at.sp + blob.frame_size)
    }

    fn call(&mut self, pc: u64) -> Result<&Call> {
        let unknown = match self.calls.entry(pc) {
            Entry::Occupied(known) => return Ok(known.into_mut()),
            Entry::Vacant(unknown) => unknown,
        };
        let blob = self.code.blob_at(self.vm, pc)?;
        let original_pc_slot = blob.original_pc_slot(self.vm, pc)?;
        let frames = match original_pc_slot {
            Some(_) => Vec::new(),
            None => blob.frames(self.vm, &mut self.methods, pc, false)?,
        };
        Ok(unknown.insert(Call { blob, original_pc_slot, frames }))
    }
}
