//! The few arm64 instructions that tell a return address from data, and how large a frame is.

use gimli::{AArch64, Vendor};

use super::machine::{Context, Dwarf, FrameSize, Machine, Operand};

pub const ARM64: Machine = Machine {
    name: "arm64",
    elf: object::elf::EM_AARCH64,
    dwarf: Dwarf {
        // It has an operation of its own, which notes that a return address is signed.
        vendor: Vendor::AArch64,
        sp: AArch64::SP,
        fp: AArch64::X29,
        return_address: AArch64::X30,
    },
    has_link_register: true,
    instruction_step: 4,
    // `mov x8, #139; svc #0`
    sigreturn: &[0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4],
    context: Context { fp: saved(29), lr: Some(saved(30)), sp: saved(31), pc: saved(32) },
    calls_ending,
    jump,
    stub,
    frame_size,
};

/// A signal's frame has a `siginfo_t`, the head of a `ucontext_t`, a fault's address and the registers.
const fn saved(register: u64) -> u64 {
    128 + 176 + 8 + 8 * register
}

const SP: u32 = 31;
const FP: u32 = 29;

#[derive(Clone, Copy)]
struct Instruction(u32);

impl Instruction {
    fn is(self, mask: u32, pattern: u32) -> bool {
        self.0 & mask == pattern
    }

    fn field(self, lowest: u32, bits: u32) -> u32 {
        self.0 >> lowest & ((1 << bits) - 1)
    }

    fn signed(self, lowest: u32, bits: u32) -> i64 {
        ((self.0 << (32 - lowest - bits)).cast_signed() >> (32 - bits)).into()
    }

    /// Where a `b` or a `bl` that is at `address` leads.
    fn destination(self, address: u64) -> Operand {
        Operand::Address(address.wrapping_add_signed(4 * self.signed(0, 26)))
    }

    fn call(self, address: u64) -> Option<Operand> {
        // `blr`, and its forms that authenticate the address.
        let is_computed = self.is(0xffff_fc1f, 0xd63f_0000) || self.is(0xfeff_f800, 0xd63f_0800);
        let is_bl = self.is(0xfc00_0000, 0x9400_0000);
        is_bl.then(|| self.destination(address)).or(is_computed.then_some(Operand::Computed))
    }

    /// The constant that it adds to the stack pointer.
    fn moves_sp(self) -> Option<i64> {
        let amount = i64::from(self.field(10, 12)) << (12 * self.field(22, 1));
        if self.is(0xff80_03ff, 0x9100_03ff) {
            Some(amount) // add sp, sp, #N
        } else if self.is(0xff80_03ff, 0xd100_03ff) {
            Some(-amount) // sub sp, sp, #N
        } else if self.is(0xfe80_03e0, 0xa880_03e0) || self.is(0xfe80_03e0, 0x6c80_03e0) {
            Some(8 * self.signed(15, 7)) // stp or ldp, of x or d registers, that writes sp back
        } else if self.is(0xfba0_07e0, 0xf800_07e0) {
            Some(self.signed(12, 9)) // str or ldr, likewise
        } else {
            None
        }
    }

    /// Whether it is part of an `alloca`, of a loop of probes, or of aligning the frame.
    fn moves_sp_freely(self) -> bool {
        let copies = self.is(0xbf80_001f, 0x9100_001f) && !matches!(self.field(5, 5), SP | FP);
        let subtracts = self.is(0xdfe0_001f, 0xcb20_001f) && self.field(5, 5) == SP;
        let masks = self.is(0xff80_001f, 0x9200_001f);
        let makes_room_for_vectors = self.is(0xffbf_f81f, 0x043f_501f);
        copies || subtracts || masks || makes_room_for_vectors
    }
}

fn instructions(code: &[u8]) -> impl Iterator<Item = Instruction> {
    code.as_chunks().0.iter().map(|&bytes| Instruction(u32::from_le_bytes(bytes)))
}

fn calls_ending(code: &[u8], end: u64) -> Vec<Operand> {
    let last = code.last_chunk().filter(|_| end.is_multiple_of(4));
    Vec::from_iter(
        last.and_then(|&it| Instruction(u32::from_le_bytes(it)).call(end.wrapping_sub(4))),
    )
}

fn jump(code: &[u8], address: u64) -> Option<Operand> {
    let b = instructions(code).next().filter(|it| it.is(0xfc00_0000, 0x1400_0000))?;
    Some(b.destination(address))
}

/// An entry begins with `adrp x16, PAGE; ldr x17, [x16, #OFFSET]`, after a landing pad if it has one.
fn stub(code: &[u8], address: u64) -> Option<Operand> {
    const BTI_C: [u8; 4] = 0xd503_245f_u32.to_le_bytes();
    let rest = code.strip_prefix(&BTI_C).unwrap_or(code);
    let address = address.wrapping_add((code.len() - rest.len()) as u64);
    let mut rest = instructions(rest);
    let adrp = rest.next().filter(|it| it.is(0x9f00_001f, 0x9000_0010))?;
    let ldr = rest.next().filter(|it| it.is(0xffc0_03ff, 0xf940_0211))?;
    let pages = adrp.signed(5, 19) << 2 | i64::from(adrp.field(29, 2));
    let page = (address & !0xfff).wrapping_add_signed(pages << 12);
    Some(Operand::Slot(page + 8 * u64::from(ldr.field(10, 12))))
}

/// A frame is complete at the first call that follows its opening. Its saved registers are part of it.
fn frame_size(body: &[u8], saved_bytes: u64) -> FrameSize {
    let from_opening = instructions(body).skip_while(|it| it.moves_sp().is_none());
    let moves =
        from_opening.take_while(|it| it.call(0).is_none()).filter_map(Instruction::moves_sp);
    let bytes: u64 = moves.take_while(|by| *by < 0).map(i64::unsigned_abs).sum();
    let is_exact = bytes >= saved_bytes && !instructions(body).any(Instruction::moves_sp_freely);
    FrameSize { bytes: bytes.max(saved_bytes), is_exact }
}
