//! Reads the interpreter's own strings, integers, dictionaries and attributes, in a 64-bit build
//! that has a GIL. Each gives `None` for whatever is not what it should be.

use std::cell::Cell;

use bytemuck::Pod;

use crate::observe::look::memory::Memory;

/// How many reads, of a page at most, one look may make. No chain of made-up pointers outlasts it.
const BUDGET: usize = 500_000;
const LONGEST_TEXT: usize = 4096;

const TYPE: u64 = 8;
/// The length of a string, a `bytes` or an integer, and the first field of other objects.
pub const FIRST_FIELD: u64 = 16;
const TYPE_NAME: u64 = 24;
const TYPE_BASIC_SIZE: u64 = 32;
const TYPE_FLAGS: u64 = 168;
const TYPE_DICT_OFFSET: u64 = 288;
const INLINE_VALUES: u64 = 1 << 2;
const MANAGED_DICT: u64 = 1 << 4;

pub struct Objects<'a> {
    memory: &'a dyn Memory,
    pub minor: u8,
    budget: Cell<usize>,
}

pub struct Entry {
    pub key: u64,
    pub value: u64,
}

impl<'a> Objects<'a> {
    pub fn new(memory: &'a dyn Memory, minor: u8) -> Self {
        Self { memory, minor, budget: BUDGET.into() }
    }

    pub fn get<T: Pod>(&self, object: u64, offset: u64) -> Option<T> {
        self.spend(0)?;
        self.memory.get(object.checked_add(offset)?).ok()
    }

    /// The caller bounds `count`.
    pub fn array<T: Pod>(&self, object: u64, offset: u64, count: usize) -> Option<Vec<T>> {
        self.spend(count.checked_mul(size_of::<T>())?)?;
        self.memory.array(object.checked_add(offset)?, count).ok()
    }

    fn spend(&self, bytes: usize) -> Option<()> {
        self.budget.set(self.budget.get().checked_sub(1 + bytes / 4096)?);
        Some(())
    }

    pub fn pointer(&self, object: u64, offset: u64) -> Option<u64> {
        self.get(object, offset).filter(|&address| address != 0)
    }

    /// The start of the name of its type.
    pub fn type_name(&self, object: u64) -> Option<String> {
        let name = self.pointer(self.pointer(object, TYPE)?, TYPE_NAME)?;
        let bytes: [u8; 24] = self.get(name, 0)?;
        String::from_utf8(bytes.split(|&byte| byte == 0).next()?.into()).ok()
    }

    pub fn expect(&self, object: u64, type_name: &str) -> Option<u64> {
        (self.type_name(object)? == type_name).then_some(object)
    }

    pub fn text(&self, object: u64) -> Option<String> {
        let [length, _, state]: [u64; 3] = self.get(self.expect(object, "str")?, FIRST_FIELD)?;
        let length = usize::try_from(length).ok().filter(|&it| it <= LONGEST_TEXT)?;
        let (width, is_compact, is_ascii) = (state >> 2 & 7, state & 32 != 0, state & 64 != 0);
        let start = self.characters(is_ascii);
        let points: Vec<u32> = match width {
            _ if !is_compact => return None,
            1 => self.array::<u8>(object, start, length)?.into_iter().map(u32::from).collect(),
            2 => self.array::<u16>(object, start, length)?.into_iter().map(u32::from).collect(),
            4 => self.array(object, start, length)?,
            _ => return None,
        };
        // A file's name that is not UTF-8 has lone surrogates.
        Some(points.into_iter().map(|it| char::from_u32(it).unwrap_or('\u{fffd}')).collect())
    }

    /// Where a string's characters begin.
    fn characters(&self, is_ascii: bool) -> u64 {
        match (self.minor, is_ascii) {
            (..=11, true) => 48,
            (..=11, false) => 72,
            (_, true) => 40,
            (_, false) => 56,
        }
    }

    /// A `bool`, or an `int` that is not negative.
    pub fn number(&self, object: u64) -> Option<u64> {
        self.type_name(object).filter(|name| name == "int" || name == "bool")?;
        let size: u64 = self.get(object, FIRST_FIELD)?;
        let count = match self.minor {
            ..=11 => size,
            _ if size & 3 == 2 => return None,
            _ => size >> 3,
        };
        let count = usize::try_from(count).ok().filter(|&it| it <= 2)?;
        let digits = self.array::<u32>(object, FIRST_FIELD + 8, count)?;
        Some(digits.iter().rev().fold(0, |high, &digit| high << 30 | u64::from(digit)))
    }

    /// The value that has an ASCII `name` as its key.
    pub fn find(&self, entries: &[Entry], name: &str) -> Option<u64> {
        let has_name = |entry: &&Entry| {
            self.get(entry.key, FIRST_FIELD) == Some(name.len())
                && self
                    .array::<u8>(entry.key, self.characters(true), name.len())
                    .is_some_and(|bytes| bytes == name.as_bytes())
        };
        entries.iter().find(has_name).map(|entry| entry.value)
    }

    /// The globals of a module that has been imported.
    pub fn module(&self, modules: u64, name: &str) -> Option<Vec<Entry>> {
        let module = self.expect(self.find(&self.dict(modules)?, name)?, "module")?;
        self.dict(self.pointer(module, FIRST_FIELD)?)
    }

    pub fn dict(&self, object: u64) -> Option<Vec<Entry>> {
        let [keys, values]: [u64; 2] = self.get(self.expect(object, "dict")?, 32)?;
        self.entries(keys, values)
    }

    /// The attributes of an instance of a class.
    pub fn attributes(&self, object: u64) -> Option<Vec<Entry>> {
        let class = self.pointer(object, TYPE)?;
        let flags: u64 = self.get(class, TYPE_FLAGS)?;
        if self.minor < 11 || flags & MANAGED_DICT == 0 {
            return self.dict(self.pointer(object, self.pointer(class, TYPE_DICT_OFFSET)?)?);
        }
        // Until something asks for its `__dict__`, it has only values, and its class has the keys.
        let [values, dict]: [u64; 2] = self.get(object.checked_sub(32)?, 0)?;
        let values = match self.minor {
            11 if dict == 0 => values,
            12 if dict & 1 == 1 => dict.checked_add(1)?,
            13.. if dict == 0 && flags & INLINE_VALUES != 0 => {
                object.checked_add(self.get(class, TYPE_BASIC_SIZE)?)?
            }
            _ => return self.dict(dict),
        };
        let cached_keys = match self.minor {
            11 => 872,
            12..=14 => 880,
            _ => 888,
        };
        self.entries(self.pointer(class, cached_keys)?, values)
    }

    /// `values` is null unless the keys are shared between dictionaries.
    fn entries(&self, keys: u64, values: u64) -> Option<Vec<Entry>> {
        let header: [u64; 5] = self.get(keys, 0)?;
        // An index of the entries comes before them. An entry ends in its key and its value.
        let (start, count, words) = if self.minor < 11 {
            let slots = u64::from(u32::try_from(header[1]).ok()?);
            let width = [1, 2, 4][usize::from(slots > 0xff) + usize::from(slots > 0xffff)];
            (40 + slots * width, header[4], 3)
        } else {
            let [_, index_bits, kind, ..] = header[1].to_ne_bytes();
            let index = u64::from(1_u32.checked_shl(index_bits.into())?);
            (32 + index, header[3], if kind == 0 { 3 } else { 2 })
        };
        let count = usize::from(u16::try_from(count).ok()?);
        let table = self.array::<u64>(keys, start, count * words)?;
        let rows = table.chunks_exact(words);
        let values: Vec<u64> = match self.minor {
            _ if values == 0 => rows.clone().map(|row| row[words - 1]).collect(),
            ..=12 => self.array(values, 0, count)?,
            _ => self.array(values, 8, count.min(self.get::<u8>(values, 0)?.into()))?,
        };
        let entries = rows.zip(values).map(|(row, value)| Entry { key: row[words - 2], value });
        Some(entries.filter(|it| it.key != 0 && it.value != 0).collect())
    }
}
