//! The few x86-64 instructions that tell a return address from data, and how large a frame is.

use gimli::Vendor;

use super::machine::{Context, Dwarf, FrameSize, Machine, Operand};

pub const X86_64: Machine = Machine {
    name: "x86-64",
    elf: object::elf::EM_X86_64,
    dwarf: Dwarf {
        vendor: Vendor::Default,
        sp: gimli::X86_64::RSP,
        fp: gimli::X86_64::RBP,
        return_address: gimli::X86_64::RA,
    },
    has_link_register: false,
    instruction_step: 1,
    // `mov $15, %rax; syscall`, in glibc and musl alike.
    sigreturn: &[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05],
    context: Context { fp: 120, lr: None, sp: 160, pc: 168 },
    calls_ending,
    jump,
    stub,
    frame_size,
};

/// A prologue comes within this many bytes of the start of its function, or is not trusted.
const PROLOGUE_BYTES: usize = 128;
/// A large frame is opened a page at a time.
const PROBE_BYTES: u64 = 4096;

/// There may be several, since instructions cannot be read backwards.
fn calls_ending(code: &[u8], end: u64) -> Vec<Operand> {
    let Some(&code) = code.last_chunk::<7>() else { return Vec::new() };
    let [.., a, b, c, d] = code;
    let relative = end.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
    let fixed = match code {
        [_, _, 0xe8, ..] => Some(Operand::Address(relative)),
        [_, 0xff, 0x15, ..] => Some(Operand::Slot(relative)),
        _ => None,
    };
    let is_computed = (0..code.len()).any(|start| is_computed_call(&code[start..]));
    fixed.into_iter().chain(is_computed.then_some(Operand::Computed)).collect()
}

fn is_computed_call(code: &[u8]) -> bool {
    let [0xff, modrm, rest @ ..] = code else { return false };
    let (mode, operation, base) = (modrm >> 6, modrm >> 3 & 7, modrm & 7);
    let has_index = mode != 3 && base == 4;
    let base = if has_index { rest.first().map_or(0, |sib| sib & 7) } else { base };
    let displacement = match (mode, base) {
        (1, _) => 1,
        (2, _) | (0, 5) => 4,
        _ => 0,
    };
    operation == 2 && rest.len() == usize::from(has_index) + displacement
}

fn jump(code: &[u8], address: u64) -> Option<Operand> {
    let past = |length, by: i32| address.wrapping_add(length).wrapping_add_signed(by.into());
    match *code {
        [0xeb, by, ..] => Some(Operand::Address(past(2, by.cast_signed().into()))),
        [0xe9, a, b, c, d, ..] => Some(Operand::Address(past(5, i32::from_le_bytes([a, b, c, d])))),
        [0xff, 0x25, a, b, c, d, ..] => {
            Some(Operand::Slot(past(6, i32::from_le_bytes([a, b, c, d]))))
        }
        _ => None,
    }
}

fn stub(code: &[u8], address: u64) -> Option<Operand> {
    const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
    const BND: &[u8] = &[0xf2];
    let rest =
        [ENDBR64, BND].iter().fold(code, |it, prefix| it.strip_prefix(*prefix).unwrap_or(it));
    let address = address.wrapping_add((code.len() - rest.len()) as u64);
    jump(rest, address).filter(|it| matches!(it, Operand::Slot(_)))
}

/// A function pushes the registers that it saves, and then makes room below them.
fn frame_size(body: &[u8], saved_bytes: u64) -> FrameSize {
    let instructions = || (0..body.len()).map(|start| (start, &body[start..]));
    let mut is_exact = !instructions().any(|(_, code)| moves_sp_freely(code));
    let mut bytes = saved_bytes;
    for (start, more) in instructions().filter_map(|(start, code)| Some((start, lowers_sp(code)?)))
    {
        if start > PROLOGUE_BYTES {
            is_exact = false;
            break;
        }
        bytes = bytes.saturating_add(more);
        if more != PROBE_BYTES {
            break;
        }
    }
    FrameSize { bytes, is_exact }
}

fn lowers_sp(code: &[u8]) -> Option<u64> {
    match *code {
        [0x48, 0x83, 0xec, bytes @ ..0x80, ..] => Some(bytes.into()),
        [0x48, 0x81, 0xec, a, b, c, d @ ..0x80, ..] => {
            Some(u32::from_le_bytes([a, b, c, d]).into())
        }
        // `add $-128` is shorter than `sub $128`.
        [0x48, 0x83, 0xc4, 0x80, ..] => Some(128),
        _ => None,
    }
}

/// Whether it is part of an `alloca`, of a loop of probes, or of aligning the frame.
fn moves_sp_freely(code: &[u8]) -> bool {
    match *code {
        [0x48 | 0x4c, 0x29 | 0x39 | 0x89, modrm, ..] => modrm & 0xc7 == 0xc4,
        [0x48, 0x81 | 0x83, 0xe4, ..] => true,
        _ => false,
    }
}
