//! Walks a stack outwards, for as long as each return address follows a call.

use std::{collections::BTreeSet, rc::Rc};

use foldhash::HashMap;

use super::{
    Target,
    cfi::{Function, Layout},
    files::Files,
    machine::{ALIGNMENT, HOST, Operand},
};
use crate::observe::look::{
    memory::Memory,
    registers::{Registers, unsigned},
    runtimes::DEEPEST,
};

const PAGE: usize = 4096;
/// The most that is searched of a frame with a lost frame pointer, and of a function's code.
const LARGEST_FRAME: u64 = 64 << 10;
const LARGEST_FUNCTION: u64 = 64 << 10;
/// The most stack that is put down to code without call frame information, or to a leaf's caller.
const LARGEST_GAP: u64 = 8 << 10;
/// How many callers must agree with a return address that was found by searching.
const WITNESSES: usize = 16;
/// The same for a leaf's caller, whose return address has had to be at one exact place already.
const LEAF_WITNESSES: usize = 4;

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
    /// The start of a function that was called, when nothing tells where in it the thread is.
    Entry(u64),
}

#[derive(Clone, Copy, Default)]
struct Position {
    pc: u64,
    sp: u64,
    fp: Option<u64>,
    lr: Option<u64>,
    /// `pc` is only one of several places at which its function may be, all with the same frame.
    is_vague: bool,
    /// Whether `pc` is just past the instruction of interest, which is a call.
    is_past: bool,
}

impl Position {
    fn returning_to(pc: u64, sp: u64, fp: Option<u64>) -> Self {
        Self { pc, sp, fp, is_past: true, ..Self::default() }
    }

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

/// A call, or a jump that may leave its function as a tail call does.
#[derive(Clone, Copy)]
struct Branch {
    /// The address of a jump, and the one that a call returns to.
    from: u64,
    to: u64,
}

/// Threads share their code, so what is learnt of it is kept.
pub struct Unwinder<'a> {
    memory: &'a dyn Memory,
    files: &'a Files<'a>,
    functions: HashMap<u64, Option<Function>>,
    returns: HashMap<u64, Option<Return>>,
    jumps: HashMap<u64, Rc<[Branch]>>,
    calls: HashMap<u64, Rc<[Branch]>>,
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
            calls: HashMap::default(),
            window: Vec::new(),
            window_start: 0,
        }
    }

    pub fn trace(&mut self, registers: &Registers, is_in_system_call: bool) -> Trace {
        let &Registers { pc, sp, fp, lr, ref stack } = registers;
        self.window.clone_from(stack);
        self.window_start = sp;
        let mut trace = Trace::default();
        let mut next =
            Some(Position { pc, sp, fp, lr, is_vague: false, is_past: is_in_system_call });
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
        Some(Position {
            fp: saved(HOST.context.fp),
            lr: HOST.context.lr.and_then(&mut saved).map(unsigned),
            sp: saved(HOST.context.sp)?,
            pc: saved(HOST.context.pc)?,
            ..Position::default()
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
        let function = self.function(at.instruction());
        places.push(match function {
            Some(function) if at.is_vague => Place::Entry(function.start),
            _ => Place::Instruction(at.instruction()),
        });
        let caller = match function {
            Some(function) if is_innermost => {
                self.caller(at, function).or_else(|| self.caller_of_leaf(at, function))?
            }
            Some(function) => self.caller(at, function)?,
            None if !is_innermost => return None,
            None if HOST.has_link_register => self.caller_by_link_register(at)?,
            None => self.caller_beyond_gap(at.sp)?,
        };
        // A tail call leaves no frame, but the caller's code still says whom it called.
        let start = function.map(|it| it.start);
        if let Return::CallTo(callee) = self.returns_from(caller.pc)?
            && Some(callee) != start
            && !caller.is_vague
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
        let (layout, top) = (function.layout?, self.top(at, function)?);
        let slot = |offset| top.checked_add_signed(offset).filter(|slot| *slot >= at.sp);
        let pc = match layout.saved_return {
            Some(offset) => self.return_address(slot(offset)?)?,
            None => at.lr?,
        };
        // In an epilogue, a register that has been popped may still be listed as saved.
        let fp = layout.saved_fp.and_then(slot).map_or(at.fp, |slot| self.word(slot));
        Some(Position::returning_to(pc, top, fp))
    }

    fn top(&mut self, at: Position, function: Function) -> Option<u64> {
        let layout = function.layout?;
        match (layout.uses_fp, at.fp) {
            (false, _) => at.sp.checked_add_signed(layout.top),
            (true, Some(fp)) => fp.checked_add_signed(layout.top),
            (true, None) => self.top_without_fp(at.sp, function, layout),
        }
    }

    /// procfs gives no frame pointer. The top of the frame is then where the prologue puts it, if a
    /// return address is there, or else at the first return from a call to this very function.
    fn top_without_fp(&mut self, sp: u64, function: Function, layout: Layout) -> Option<u64> {
        let size = (HOST.frame_size)(&self.body(function)?, layout.saved_bytes);
        let lowest = sp.checked_add(size.bytes)?.checked_next_multiple_of(ALIGNMENT)?;
        for step in 0..LARGEST_FRAME / ALIGNMENT {
            let top = lowest.checked_add(step * ALIGNMENT)?;
            let word = self.return_address(top.checked_add_signed(layout.saved_return?)?)?;
            let verifies = match self.returns_from(word) {
                Some(Return::CallTo(callee)) => self.leads_to(callee, function.start),
                Some(Return::ComputedCall | Return::Signal) => step == 0 && size.is_exact,
                None => false,
            };
            if verifies {
                return Some(top);
            }
        }
        None
    }

    /// procfs gives no link register, which is where a function that calls nothing keeps its return
    /// address. But its caller has saved its own, and the call before that one says who it is.
    fn caller_of_leaf(&mut self, at: Position, leaf: Function) -> Option<Position> {
        leaf.layout.filter(|it| it.saved_return.is_none())?;
        let sp = self.top(at, leaf)?;
        for slot in (sp..sp.checked_add(LARGEST_GAP)?).step_by(8) {
            let word = self.return_address(slot)?;
            let Some(Return::CallTo(entry)) = self.returns_from(word) else { continue };
            // The function that was called may have given its frame up to another.
            let starts: BTreeSet<_> =
                self.jumps_in(entry).iter().map(|it| it.to).chain([entry]).collect();
            let mut fitting = starts.into_iter().filter_map(|start| {
                let calls = self.calls_in(start);
                let mut callers = calls.iter().filter_map(|call| {
                    let caller = Position::returning_to(call.from, sp, None);
                    let fits = self.leads_to(call.to, leaf.start)
                        && self.return_slot(caller) == Some(slot)
                        && self.confirmations(caller, LEAF_WITNESSES).is_some();
                    fits.then_some(caller)
                });
                let first = callers.next()?;
                Some(Position { is_vague: callers.next().is_some(), ..first })
            });
            if let Some(caller) = fitting.next() {
                return fitting.next().is_none().then_some(caller);
            }
        }
        None
    }

    fn return_slot(&mut self, at: Position) -> Option<u64> {
        let function = self.function(at.instruction())?;
        self.top(at, function)?.checked_add_signed(function.layout?.saved_return?)
    }

    /// Neither musl nor arm64's vDSO has call frame information. A saved return address there says
    /// nothing of where its frame ends, so only a function that has made none can be left.
    fn caller_by_link_register(&mut self, at: Position) -> Option<Position> {
        let caller = Position::returning_to(at.lr?, at.sp, at.fp);
        self.confirmations(caller, LEAF_WITNESSES).filter(|count| *count > 0).map(|_| caller)
    }

    /// musl has no call frame information. Its caller is the first return from a call into such
    /// code that the frames above agree with. What earlier calls left behind does not fit them.
    fn caller_beyond_gap(&mut self, sp: u64) -> Option<Position> {
        for slot in (sp..sp.checked_add(LARGEST_GAP)?).step_by(8) {
            let at = Position::returning_to(self.word(slot)?, slot.checked_add(8)?, None);
            let is_known = match self.returns_from(at.pc) {
                Some(Return::CallTo(callee)) if self.leads_into_gap(callee) => true,
                Some(Return::ComputedCall) => false,
                _ => continue,
            };
            if self.confirmations(at, WITNESSES).is_some_and(|count| is_known || count > 0) {
                return Some(at);
            }
        }
        None
    }

    /// How many callers call the very function that they are above, or `None` if one does not fit.
    fn confirmations(&mut self, mut at: Position, witnesses: usize) -> Option<usize> {
        let mut function = self.function(at.instruction())?;
        let mut count = 0;
        for _ in 0..witnesses {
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

    fn jumps_in(&mut self, start: u64) -> Rc<[Branch]> {
        if !self.jumps.contains_key(&start) {
            let jumps = self.branches(start, |_, rest, at| (HOST.jump)(rest, at));
            self.jumps.insert(start, jumps);
        }
        self.jumps[&start].clone()
    }

    fn calls_in(&mut self, start: u64) -> Rc<[Branch]> {
        if !self.calls.contains_key(&start) {
            let calls = self.branches(start, |before, _, at| (HOST.calls_ending)(before, at).pop());
            self.calls.insert(start, calls);
        }
        self.calls[&start].clone()
    }

    /// What `decode` finds at each address in a function, given the code before and after it.
    fn branches(
        &mut self,
        start: u64,
        decode: fn(&[u8], &[u8], u64) -> Option<Operand>,
    ) -> Rc<[Branch]> {
        let function = self.function(start).filter(|it| it.start == start);
        let body = function.and_then(|it| self.body(it)).unwrap_or_default();
        let branches = (0..=body.len()).step_by(HOST.instruction_step).filter_map(|offset| {
            let ((before, rest), from) = (body.split_at(offset), start + offset as u64);
            Some(Branch { from, to: self.resolve(decode(before, rest, from)?)? })
        });
        branches.collect()
    }

    fn returns_from(&mut self, pc: u64) -> Option<Return> {
        self.files.code_at(pc)?;
        if let Some(&known) = self.returns.get(&pc) {
            return known;
        }
        let after = self.memory.array::<u8>(pc, HOST.sigreturn.len());
        let found = if after.is_ok_and(|code| code == HOST.sigreturn) {
            Some(Return::Signal)
        } else {
            let before: [u8; 7] = self.memory.get(pc.checked_sub(7)?).ok()?;
            (HOST.calls_ending)(&before, pc).into_iter().find_map(|operand| match operand {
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
        let code: [u8; 12] = self.memory.get(address).unwrap_or_default();
        (HOST.stub)(&code, address).map_or(Some(address), follow)
    }

    fn return_address(&mut self, slot: u64) -> Option<u64> {
        self.word(slot).map(unsigned)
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
