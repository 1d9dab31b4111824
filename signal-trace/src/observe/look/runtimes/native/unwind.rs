//! Walks a stack outwards, for as long as each return address follows a call.

use std::rc::Rc;

use foldhash::HashMap;

use super::{
    Target,
    cfi::{Function, Layout},
    files::Files,
    x86::{self, Operand},
};
use crate::observe::look::{memory::Memory, registers::Registers, runtimes::DEEPEST};

const PAGE: usize = 4096;
/// The most that is searched of a frame with a lost frame pointer, and of a function's code.
const LARGEST_FRAME: u64 = 64 << 10;
const LARGEST_FUNCTION: u64 = 64 << 10;
/// The most stack that is put down to code without call frame information.
const LARGEST_GAP: u64 = 8 << 10;
/// How many callers must agree with a return address that was found by searching.
const WITNESSES: usize = 16;

#[derive(Default)]
pub struct Trace {
    /// The innermost first.
    pub places: Vec<Place>,
    pub is_in_handler: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    Instruction(u64),
    /// The jump by which a function left, giving up its frame.
    TailCall(u64),
    /// The start of a function that was called, and has no frame to tell where in it the thread is.
    Entry(u64),
}

#[derive(Clone, Copy)]
struct Position {
    pc: u64,
    sp: u64,
    fp: Option<u64>,
    /// Whether `pc` is just past the instruction of interest, which is a call.
    is_past: bool,
}

impl Position {
    fn instruction(self) -> u64 {
        self.pc.wrapping_sub(self.is_past.into())
    }
}

/// What an address in a stack returns from.
#[derive(Clone, Copy, PartialEq)]
enum Return {
    CallTo(u64),
    ComputedCall,
    Signal,
}

/// A jump that may leave its function, as a tail call does.
#[derive(Clone, Copy)]
struct Jump {
    from: u64,
    to: u64,
}

/// Threads share their code, so what is learnt of it is kept.
pub struct Unwinder<'a> {
    memory: &'a dyn Memory,
    files: &'a Files<'a>,
    functions: HashMap<u64, Option<Function>>,
    returns: HashMap<u64, Option<Return>>,
    jumps: HashMap<u64, Rc<[Jump]>>,
    /// What has been read of the current thread's stack, and the address where that begins.
    window: Vec<u8>,
    window_start: u64,
}

impl<'a> Unwinder<'a> {
    pub fn new(target: &'a Target, files: &'a Files<'a>) -> Self {
        Self {
            memory: &*target.memory,
            files,
            functions: HashMap::default(),
            returns: HashMap::default(),
            jumps: HashMap::default(),
            window: Vec::new(),
            window_start: 0,
        }
    }

    pub fn trace(&mut self, registers: &Registers, is_in_system_call: bool) -> Trace {
        let &Registers { pc, sp, fp, ref stack } = registers;
        self.window.clone_from(stack);
        self.window_start = sp;
        let mut trace = Trace::default();
        let mut next = Some(Position { pc, sp, fp, is_past: is_in_system_call });
        let mut is_innermost = true;
        for _ in 0..DEEPEST {
            let Some(at) = next else { break };
            let is_signal = self.returns_from(at.pc) == Some(Return::Signal);
            trace.is_in_handler |= is_signal;
            next = if is_signal {
                self.interrupted(at.sp)
            } else {
                self.step(at, is_innermost, &mut trace.places)
            };
            // The vDSO is only ever called through libc.
            let is_in_vdso = self.files.code_at(at.pc).is_some_and(|it| it.path.is_none());
            is_innermost = is_signal || is_in_vdso;
        }
        trace
    }

    fn interrupted(&mut self, context: u64) -> Option<Position> {
        let mut saved = |offset| self.word(context.checked_add(offset)?);
        let fp = saved(x86::CONTEXT_FP);
        Some(Position {
            fp,
            sp: saved(x86::CONTEXT_SP)?,
            pc: saved(x86::CONTEXT_PC)?,
            is_past: false,
        })
    }

    /// Notes one frame, and returns its caller's position.
    fn step(
        &mut self,
        at: Position,
        is_innermost: bool,
        places: &mut Vec<Place>,
    ) -> Option<Position> {
        self.files.locate(at.instruction())?;
        places.push(Place::Instruction(at.instruction()));
        let function = self.function(at.instruction());
        let caller = match function {
            Some(function) => self.caller(at, function)?,
            None if is_innermost => self.caller_beyond_gap(at.sp)?,
            None => return None,
        };
        // A tail call leaves no frame, but the caller's code still says whom it called.
        let start = function.map(|it| it.start);
        if let Return::CallTo(callee) = self.returns_from(caller.pc)?
            && Some(callee) != start
        {
            let jumps = self.jumps_in(callee);
            let mut exits = jumps.iter().filter(|it| match start {
                Some(start) => it.to == start,
                None => self.function(it.to).is_none(),
            });
            places.push(match (exits.next(), exits.next()) {
                (Some(only), None) => Place::TailCall(only.from),
                _ => Place::Entry(callee),
            });
        }
        Some(caller)
    }

    fn caller(&mut self, at: Position, function: Function) -> Option<Position> {
        let layout = function.layout?;
        let top = match (layout.uses_fp, at.fp) {
            (false, _) => at.sp.checked_add_signed(layout.top)?,
            (true, Some(fp)) => fp.checked_add_signed(layout.top)?,
            (true, None) => self.top_without_fp(at.sp, function, layout)?,
        };
        let pc = self.word(top.checked_sub(8).filter(|slot| *slot >= at.sp)?)?;
        // In an epilogue, a register that has been popped may still be listed as saved.
        let slot = layout.saved_fp.and_then(|it| top.checked_add_signed(it));
        let fp = slot.filter(|slot| *slot >= at.sp).map_or(at.fp, |slot| self.word(slot));
        Some(Position { pc, sp: top, fp, is_past: true })
    }

    /// procfs gives no frame pointer. The top of the frame is then where the prologue puts it, if a
    /// return address is there, or else at the first return from a call to this very function.
    fn top_without_fp(&mut self, sp: u64, function: Function, layout: Layout) -> Option<u64> {
        let locals = x86::locals(&self.body(function)?);
        let lowest = sp.checked_add(layout.saved_bytes)?.checked_add(locals.bytes)?;
        let lowest = lowest.checked_next_multiple_of(x86::ALIGNMENT)?;
        for step in 0..LARGEST_FRAME / x86::ALIGNMENT {
            let top = lowest.checked_add(step * x86::ALIGNMENT)?;
            let word = self.word(top.checked_sub(8)?)?;
            let verifies = match self.returns_from(word) {
                Some(Return::CallTo(callee)) => self.leads_to(callee, function.start),
                Some(Return::ComputedCall | Return::Signal) => step == 0 && locals.is_exact,
                None => false,
            };
            if verifies {
                return Some(top);
            }
        }
        None
    }

    /// musl has no call frame information. Its caller is the first return from a call into such
    /// code that the frames above agree with. What earlier calls left behind does not fit them.
    fn caller_beyond_gap(&mut self, sp: u64) -> Option<Position> {
        for slot in (sp..sp.checked_add(LARGEST_GAP)?).step_by(8) {
            let at = Position {
                pc: self.word(slot)?,
                sp: slot.checked_add(8)?,
                fp: None,
                is_past: true,
            };
            let is_known = match self.returns_from(at.pc) {
                Some(Return::CallTo(callee)) if self.leads_into_gap(callee) => true,
                Some(Return::ComputedCall) => false,
                _ => continue,
            };
            if self.confirmations(at).is_some_and(|count| is_known || count > 0) {
                return Some(at);
            }
        }
        None
    }

    /// How many callers call the very function that they are above, or `None` if one does not fit.
    fn confirmations(&mut self, mut at: Position) -> Option<usize> {
        let mut function = self.function(at.instruction())?;
        let mut count = 0;
        for _ in 0..WITNESSES {
            at = self.caller(at, function)?;
            match self.returns_from(at.pc)? {
                Return::CallTo(callee) if self.leads_to(callee, function.start) => count += 1,
                Return::CallTo(_) => return None,
                Return::ComputedCall => {}
                Return::Signal => break,
            }
            match self.function(at.instruction()) {
                Some(caller) if caller.layout.is_some() => function = caller,
                _ => break,
            }
        }
        Some(count)
    }

    fn leads_to(&mut self, callee: u64, start: u64) -> bool {
        callee == start || self.jumps_in(callee).iter().any(|it| it.to == start)
    }

    fn leads_into_gap(&mut self, callee: u64) -> bool {
        self.function(callee).is_none()
            || self.jumps_in(callee).iter().any(|it| self.function(it.to).is_none())
    }

    fn function(&mut self, pc: u64) -> Option<Function> {
        *self.functions.entry(pc).or_insert_with(|| {
            let (binary, address) = self.files.locate(pc)?;
            let function = binary.cfi.as_ref()?.function(address)?;
            Some(Function { start: pc.checked_sub(address - function.start)?, ..function })
        })
    }

    fn body(&self, function: Function) -> Option<Vec<u8>> {
        let length = usize::try_from(function.length.min(LARGEST_FUNCTION)).ok()?;
        self.memory.array(function.start, length).ok()
    }

    fn jumps_in(&mut self, start: u64) -> Rc<[Jump]> {
        if let Some(known) = self.jumps.get(&start) {
            return known.clone();
        }
        let function = self.function(start).filter(|it| it.start == start);
        let body = function.and_then(|it| self.body(it)).unwrap_or_default();
        let jumps = (0..body.len()).filter_map(|offset| {
            let from = start + offset as u64;
            Some(Jump { from, to: self.resolve(x86::jump(&body[offset..], from)?)? })
        });
        let jumps: Rc<[Jump]> = jumps.collect();
        self.jumps.insert(start, jumps.clone());
        jumps
    }

    fn returns_from(&mut self, pc: u64) -> Option<Return> {
        self.files.code_at(pc)?;
        if let Some(&known) = self.returns.get(&pc) {
            return known;
        }
        let found = if self.memory.get(pc).ok() == Some(x86::SIGRETURN) {
            Some(Return::Signal)
        } else {
            let before = self.memory.get(pc.checked_sub(7)?).ok()?;
            x86::calls_ending(before, pc).find_map(|operand| match operand {
                Operand::Computed => Some(Return::ComputedCall),
                fixed => self.resolve(fixed).map(Return::CallTo),
            })
        };
        self.returns.insert(pc, found);
        found
    }

    /// The code that an operand leads to, past the stub that stands for another file's function.
    fn resolve(&self, operand: Operand) -> Option<u64> {
        let follow = |operand| {
            let address = match operand {
                Operand::Address(address) => address,
                Operand::Slot(slot) => self.memory.get(slot).ok()?,
                Operand::Computed => return None,
            };
            self.files.code_at(address).map(|_| address)
        };
        let address = follow(operand)?;
        let code: [u8; 11] = self.memory.get(address).unwrap_or_default();
        x86::stub(&code, address).map_or(Some(address), follow)
    }

    fn word(&mut self, address: u64) -> Option<u64> {
        let held = |this: &Self| {
            let into = usize::try_from(address.checked_sub(this.window_start)?).ok()?;
            Some(u64::from_le_bytes(*this.window.get(into..)?.first_chunk()?))
        };
        held(self).or_else(|| {
            let start = address - address % PAGE as u64;
            self.window = self.memory.array(start, PAGE).ok()?;
            self.window_start = start;
            held(self)
        })
    }
}
