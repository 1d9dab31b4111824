//! The few x86-64 instructions that tell a return address from data, and how large a frame is.

/// `mov $15, %rax; syscall`, which a signal handler returns to in glibc and musl alike.
pub const SIGRETURN: [u8; 9] = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];
/// Where a `ucontext_t` has the registers of the code that a signal interrupted.
pub const CONTEXT_FP: u64 = 120;
pub const CONTEXT_SP: u64 = 160;
pub const CONTEXT_PC: u64 = 168;
/// The ABI aligns the top of every frame to this.
pub const ALIGNMENT: u64 = 16;

/// A prologue comes within this many bytes of the start of its function, or is not trusted.
const PROLOGUE_BYTES: usize = 128;
/// A large frame is opened a page at a time.
const PROBE_BYTES: u64 = 4096;

/// Where a call or a jump leads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    Address(u64),
    /// To the address that is stored at this one.
    Slot(u64),
    /// A register decides.
    Computed,
}

/// Each call that these bytes could end in, since instructions cannot be read backwards.
pub fn calls_ending(code: [u8; 7], end: u64) -> impl Iterator<Item = Operand> {
    let [.., a, b, c, d] = code;
    let relative = end.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
    let fixed = match code {
        [_, _, 0xe8, ..] => Some(Operand::Address(relative)),
        [_, 0xff, 0x15, ..] => Some(Operand::Slot(relative)),
        _ => None,
    };
    let is_computed = (0..code.len()).any(|start| is_computed_call(&code[start..]));
    fixed.into_iter().chain(is_computed.then_some(Operand::Computed))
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

/// The jump that `code` begins with, which is at `address`.
pub fn jump(code: &[u8], address: u64) -> Option<Operand> {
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

/// The slot that `code` jumps through, if it is an entry of a procedure linkage table.
pub fn stub(code: &[u8], address: u64) -> Option<Operand> {
    const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
    const BND: &[u8] = &[0xf2];
    let rest =
        [ENDBR64, BND].iter().fold(code, |it, prefix| it.strip_prefix(*prefix).unwrap_or(it));
    let address = address.wrapping_add((code.len() - rest.len()) as u64);
    jump(rest, address).filter(|it| matches!(it, Operand::Slot(_)))
}

/// The room that a function makes below its saved registers.
#[derive(Debug, PartialEq)]
pub struct Locals {
    pub bytes: u64,
    /// Otherwise it is at least that much.
    pub is_exact: bool,
}

pub fn locals(body: &[u8]) -> Locals {
    let instructions = || (0..body.len()).map(|start| (start, &body[start..]));
    let mut is_exact = !instructions().any(|(_, code)| moves_sp_freely(code));
    let mut bytes = 0;
    for (start, more) in instructions().filter_map(|(start, code)| Some((start, lowers_sp(code)?)))
    {
        if start > PROLOGUE_BYTES {
            is_exact = false;
            break;
        }
        bytes += more;
        if more != PROBE_BYTES {
            break;
        }
    }
    Locals { bytes, is_exact }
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
