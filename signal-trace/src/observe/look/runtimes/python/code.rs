//! A code object of 3.11 or later: its names, and the line of each instruction.

use super::{Objects, objects::FIRST_FIELD};

const FILE: u64 = 112;
const QUALIFIED_NAME: u64 = 128;
const LOCATIONS: u64 = 136;
const BYTES: u64 = 32;
const LONGEST_TABLE: usize = 1 << 18;

pub struct Code {
    pub function: String,
    pub file: String,
    /// The address of its first instruction.
    start: u64,
    runs: Vec<Run>,
}

/// Instructions that are on one line.
pub struct Run {
    /// How many bytes after the code's first instruction they end.
    pub end: u64,
    pub line: Option<u32>,
}

impl Code {
    pub fn read(objects: &Objects, object: u64) -> Option<Self> {
        let (first_line, instructions) = match objects.minor {
            ..=10 => return None,
            11 => (72, 184),
            12 => (68, 192),
            13 => (68, 200),
            _ => (68, 208),
        };
        objects.expect(object, "code")?;
        let table = objects.expect(objects.pointer(object, LOCATIONS)?, "bytes")?;
        let size = objects.get(table, FIRST_FIELD).filter(|&size| size <= LONGEST_TABLE)?;
        Some(Self {
            function: objects.text(objects.pointer(object, QUALIFIED_NAME)?)?,
            file: objects.text(objects.pointer(object, FILE)?)?,
            start: object.checked_add(instructions)?,
            runs: runs(&objects.array(table, BYTES, size)?, objects.get(object, first_line)?),
        })
    }

    pub fn line_at(&self, instruction: u64) -> Option<u32> {
        let offset = instruction.checked_sub(self.start)?;
        self.runs.get(self.runs.partition_point(|run| run.end <= offset))?.line
    }

    pub fn has(&self, line: i32) -> bool {
        self.runs.iter().any(|run| run.line == Some(line.cast_unsigned()))
    }
}

/// Decodes `co_linetable`, in which only the first byte of an entry has its top bit set.
pub fn runs(table: &[u8], first_line: u32) -> Vec<Run> {
    let (mut end, mut line) = (0, i64::from(first_line));
    let entries = table.chunk_by(|_, next| next & 0x80 == 0).map(|entry| {
        let form = entry[0] >> 3 & 15;
        line += match form {
            10..=12 => i64::from(form - 10),
            13 | 14 => signed(&entry[1..]),
            _ => 0,
        };
        end += 2 * (u64::from(entry[0] & 7) + 1);
        Run { end, line: line.try_into().ok().filter(|_| form != 15) }
    });
    entries.collect()
}

/// Each byte has six bits of the number, the lowest first, and one that says whether more follow.
/// The number's own lowest bit is its sign.
fn signed(bytes: &[u8]) -> i64 {
    let length = 1 + bytes.iter().take(5).take_while(|&byte| byte & 64 != 0).count();
    let bits =
        bytes.iter().take(length).rev().fold(0, |high, byte| high << 6 | i64::from(byte & 63));
    if bits & 1 == 0 { bits >> 1 } else { -(bits >> 1) }
}
