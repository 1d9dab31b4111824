//! The tables that HotSpot packs into integers of one to five bytes.

pub struct Stream<'a> {
    bytes: std::slice::Iter<'a, u8>,
    /// Since Java 20 no byte of an integer is zero, and each counts for one less.
    bias: u8,
}

/// One method's part in a compiled frame.
#[derive(Debug, PartialEq)]
pub struct Scope {
    /// Where the scope that it is inlined into is, or 0.
    pub caller: u32,
    /// Its method's place in the code's metadata, from 1.
    pub method: u32,
    /// The index of its bytecode.
    pub bci: u32,
}

/// A field of a class.
#[derive(Debug, PartialEq)]
pub struct Field {
    /// An index into the class's constant pool.
    pub name: u32,
    pub offset: u32,
}

impl<'a> Stream<'a> {
    pub fn new(bytes: &'a [u8], version: u64) -> Self {
        Self { bytes: bytes.iter(), bias: (version >= 20).into() }
    }

    fn unsigned(&mut self) -> Option<u32> {
        const CONTINUES: u8 = 192;
        let mut sum = 0_u32;
        for place in 0..5 {
            let byte = *self.bytes.next()?;
            sum = sum.wrapping_add(u32::from(byte.checked_sub(self.bias)?) << (6 * place));
            if byte < CONTINUES {
                break;
            }
        }
        Some(sum)
    }

    fn signed(&mut self) -> Option<i32> {
        self.unsigned().map(|it| (it >> 1).cast_signed() ^ -(it & 1).cast_signed())
    }

    pub fn scope(mut self) -> Option<Scope> {
        let (caller, method) = (self.unsigned()?, self.unsigned()?);
        // It is stored plus one, and 0 is the lock that a synchronized method takes on entry.
        Some(Scope { caller, method, bci: self.unsigned()?.saturating_sub(1) })
    }

    /// The line of a bytecode, from a method's table of lines.
    pub fn line_of(mut self, wanted: u32) -> Option<u32> {
        let (mut bci, mut line, mut best) = (0_u32, 0_u32, None);
        loop {
            let (bci_step, line_step) = match *self.bytes.next()? {
                0 => return best.map(|(_, line)| line),
                0xff => (self.signed()?, self.signed()?),
                both => ((both >> 3).into(), (both & 7).into()),
            };
            bci = bci.checked_add_signed(bci_step)?;
            line = line.checked_add_signed(line_step)?;
            if bci == wanted {
                return Some(line);
            }
            // The table need not be in order.
            if bci < wanted && best.is_none_or(|(nearest, _)| bci >= nearest) {
                best = Some((bci, line));
            }
        }
    }

    /// The fields that a class declares, as Java 21 and later list them.
    pub fn fields(mut self) -> Option<Vec<Field>> {
        /// Each of these flags adds an integer: an initial value, a generic type, a padding group.
        const OPTIONAL: u32 = 0b1_0101;
        let (declared, _injected) = (self.unsigned()?, self.unsigned()?);
        let field = |_| {
            let (name, _type, offset) = (self.unsigned()?, self.unsigned()?, self.unsigned()?);
            let (_access, flags) = (self.unsigned()?, self.unsigned()?);
            for _ in 0..(flags & OPTIONAL).count_ones() {
                self.unsigned()?;
            }
            Some(Field { name, offset })
        };
        (0..declared).map(field).collect()
    }
}
