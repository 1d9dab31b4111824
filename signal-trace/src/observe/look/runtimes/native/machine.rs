//! All that the unwinder knows of a processor.

use gimli::{Register, Vendor};

use super::{arm64::ARM64, x86::X86_64};
use crate::observe::look::registers::IS_ARM64;

pub const HOST: Machine = if IS_ARM64 { ARM64 } else { X86_64 };

/// Both ABIs align the top of every frame to this.
pub const ALIGNMENT: u64 = 16;

/// Each function takes code, and the address at which that begins unless it says otherwise.
pub struct Machine {
    pub name: &'static str,
    /// The `e_machine` of its ELF files.
    pub elf: u16,
    pub dwarf: Dwarf,
    /// A call puts its return address in a register, and not on the stack.
    pub has_link_register: bool,
    /// Instructions begin at multiples of this.
    pub instruction_step: usize,
    /// The code that a signal handler returns to.
    pub sigreturn: &'static [u8],
    pub context: Context,
    /// Each call that the code could end in, given the address of its end.
    pub calls_ending: fn(&[u8], u64) -> Vec<Operand>,
    /// The jump that the code begins with.
    pub jump: fn(&[u8], u64) -> Option<Operand>,
    /// The slot that the code jumps through, if it is an entry of a procedure linkage table.
    pub stub: fn(&[u8], u64) -> Option<Operand>,
    /// The size of a function's frame, given the bytes that its saved registers take.
    pub frame_size: fn(&[u8], u64) -> FrameSize,
}

/// The terms of its call frame information.
pub struct Dwarf {
    pub vendor: Vendor,
    pub sp: Register,
    pub fp: Register,
    pub return_address: Register,
}

/// Where the registers of the code that a signal interrupted are, from the top of the handler's frame.
pub struct Context {
    pub fp: u64,
    pub lr: Option<u64>,
    pub sp: u64,
    pub pc: u64,
}

/// Where a call or a jump leads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    Address(u64),
    /// To the address that is stored at this one.
    Slot(u64),
    /// A register decides.
    Computed,
}

#[derive(Debug, PartialEq)]
pub struct FrameSize {
    pub bytes: u64,
    /// Otherwise it is at least that much.
    pub is_exact: bool,
}
