//! How Go's frames differ between processors.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Machine {
    /// A call pushes its return address, just above the callee's frame.
    X86_64,
    /// A call leaves its return address in the link register. A function that has a frame saves
    /// that at the bottom of it, and the frame pointer just below.
    Arm64,
}

/// The registers that a frame is left by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    pub pc: u64,
    pub sp: u64,
    pub lr: Option<u64>,
}

impl Machine {
    /// The size of its smallest instruction, in which the pclntab counts code.
    pub fn quantum(self) -> u64 {
        match self {
            Self::X86_64 => 1,
            Self::Arm64 => 4,
        }
    }

    /// Leaves a frame of `size` bytes. `word` reads the stack.
    pub fn leave(
        self,
        at: Position,
        size: u32,
        word: impl Fn(u64) -> Option<u64>,
    ) -> Option<Position> {
        let top = at.sp.checked_add(size.into())?;
        let (pc, sp) = match self {
            Self::X86_64 => (word(top)?, top.checked_add(8)?),
            Self::Arm64 if size == 0 => (at.lr?, top),
            Self::Arm64 => (word(at.sp)?, top),
        };
        Some(Position { pc, sp, lr: None })
    }

    /// Undoes what a signal's handler did, to make it seem that the interrupted code made a call.
    pub fn uninject(self, to: Position, word: impl Fn(u64) -> Option<u64>) -> Option<Position> {
        match self {
            Self::X86_64 => Some(to),
            Self::Arm64 => Some(Position { sp: to.sp.checked_add(16)?, lr: word(to.sp), ..to }),
        }
    }

    /// Leaves the frame that a frame pointer points into.
    pub fn leave_by_fp(self, fp: u64, word: impl Fn(u64) -> Option<u64>) -> Option<Position> {
        let sp = match self {
            Self::X86_64 => fp.checked_add(16)?,
            Self::Arm64 => word(fp)?.checked_add(8)?,
        };
        Some(Position { pc: word(fp.checked_add(8)?)?, sp, lr: None })
    }
}
