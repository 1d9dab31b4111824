//! How HotSpot differs between processors.

use crate::observe::look::registers::IS_ARM64;

pub const HOST: Machine = if IS_ARM64 { ARM64 } else { X86_64 };

pub struct Machine {
    /// How far below the frame pointer an interpreted frame has its place in the bytecode.
    pub bytecode: u64,
    /// The same for the `JavaCallWrapper` of the call stub's frame.
    pub call_wrapper: u64,
    /// Whether a compiled method that is about to run this code has begun to drop its frame.
    pub is_leaving: fn(&[u8; 24]) -> bool,
    /// How many bits generational ZGC has put below the address in a reference.
    pub colour_bits: fn(u64) -> u32,
}

const X86_64: Machine = Machine {
    bytecode: 8 * 8,
    call_wrapper: 6 * 8,
    // `pop %rbp`. Around it, the stack pointer's alignment tells.
    is_leaving: |code| code[0] == 0x5d,
    // One of bits 12 to 15 is set, and the address begins above it.
    colour_bits: |word| 13 + (word >> 12).trailing_zeros().min(3),
};

pub const ARM64: Machine = Machine {
    bytecode: 9 * 8,
    call_wrapper: 8 * 8,
    is_leaving: |code| {
        const RET: u32 = 0xd65f_03c0;
        /// `ldp x29, x30, [sp], #16`, with which a large frame ends.
        const POP: u32 = 0xa8c1_7bfd;
        let raises_sp = |instruction: &u32| instruction & 0xff80_03ff == 0x9100_03ff;
        let instructions = code.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes));
        instructions.take_while(|it| !raises_sp(it)).any(|it| matches!(it, RET | POP))
    },
    colour_bits: |_| 16,
};
