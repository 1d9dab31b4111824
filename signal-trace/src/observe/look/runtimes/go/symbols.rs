//! The pclntab: for each address its function, frame size, file, line and inlined calls.
//!
//! It can take tens of megabytes, so only its index is read whole.

use std::ops::Range;

use super::machine::Machine;
use crate::observe::look::memory::Memory;

/// The words of `runtime.moduledata`. The first points to the header, and slices follow it.
const MODULE_WORDS: usize = 48;
const NAMES: usize = 1;
const UNITS: usize = 4;
const FILES: usize = 7;
const VALUES: usize = 10;
const FUNCTIONS: usize = 13;
const INDEX: usize = 16;
const TEXT: usize = 22;
const BSS: usize = 28;

/// Where the inlining tables are among a function's `pcdata` and its `funcdata`.
const INLINE_INDEX: u64 = 2;
const INLINE_TREE: u64 = 3;
/// The flag of a function that has no caller.
const TOP_FRAME: u8 = 1;

const MOST_FUNCTIONS: u64 = 1 << 23;
/// The linker puts the runtime's functions first.
const RUNTIME_FUNCTIONS: usize = 10_000;
const LONGEST_NAME: usize = 1 << 14;
const LONGEST_TABLE: usize = 1 << 20;
const CHUNK: usize = 256;

pub struct Symbols<'a> {
    pub machine: Machine,
    memory: &'a dyn Memory,
    module: [u64; MODULE_WORDS],
    /// The offsets of each function's code and record, and last that of the end of the code.
    index: Vec<[u32; 2]>,
    /// Go 1.20 changed the records of functions and of inlined calls.
    is_before_1_20: bool,
    /// What the offsets of inline trees count from.
    trees: u64,
    /// The `funcID` of wrappers.
    wrapper: u8,
}

/// A `runtime._func`.
pub struct Function {
    pub code: Range<u64>,
    pub is_outermost: bool,
    name: u32,
    id: u8,
    unit: u32,
    /// Offsets of tables that give a value for each address.
    frame_sizes: u32,
    files: u32,
    lines: u32,
    inline_indexes: u32,
    inline_tree: Option<u32>,
}

/// A `runtime.inlinedCall`.
struct Inlined {
    name: u32,
    id: u8,
    /// An address whose file and line are those of the call.
    call: u64,
}

#[derive(Debug, PartialEq)]
pub struct Source {
    pub function: String,
    pub file: String,
    pub line: u32,
    pub is_wrapper: bool,
}

impl<'a> Symbols<'a> {
    /// Searches the program's variables for `runtime.firstmoduledata`.
    pub fn find(
        memory: &'a dyn Memory,
        data: &[u64],
        minor: u32,
        machine: Machine,
    ) -> Option<Self> {
        let is_before_1_20 = minor < 20;
        // The magic number, the size of the smallest instruction and that of a pointer.
        let magic = 0x0800_0000_ffff_fff0 | machine.quantum() << 48 | u64::from(!is_before_1_20);
        let tables = [NAMES, UNITS, FILES, VALUES, FUNCTIONS];
        let module = data.array_windows::<MODULE_WORDS>().find(|it| {
            let offset = |table: usize| it[table].wrapping_sub(it[0]);
            (64..=256).contains(&offset(NAMES))
                && tables.iter().all(|table| it[table + 1] == it[table + 2])
                && memory
                    .get::<[u64; 9]>(it[0])
                    .is_ok_and(|header| header[0] == magic && header.ends_with(&tables.map(offset)))
        })?;
        let count = usize::try_from(module[INDEX + 1].min(MOST_FUNCTIONS)).ok()?;
        let index = memory.array(module[INDEX], count).ok()?;
        Self { machine, memory, module: *module, index, is_before_1_20, trees: 0, wrapper: 0 }
            .calibrated()
    }

    /// Learns from the runtime's own functions the two things that differ between releases.
    fn calibrated(mut self) -> Option<Self> {
        let functions = || (0..RUNTIME_FUNCTIONS).map_while(|index| self.function(index));
        let is_known_wrapper =
            |it: &Function| self.name(it).is_some_and(|name| name == "runtime.deferreturn");
        let wrapper = functions().find(is_known_wrapper).filter(|it| it.id != 0)?.id;
        let samples: Vec<_> = functions().filter(|it| it.inline_tree.is_some()).take(16).collect();
        self.wrapper = wrapper;
        for candidate in BSS + 2..MODULE_WORDS {
            self.trees = self.module[candidate];
            if !samples.is_empty() && samples.iter().all(|it| self.inlined(it, 0).is_some()) {
                return Some(self);
            }
        }
        None
    }

    /// The variables that have pointers and begin as zero.
    pub fn bss(&self) -> Range<u64> {
        self.module[BSS]..self.module[BSS + 1]
    }

    pub fn function_at(&self, pc: u64) -> Option<Function> {
        let offset = u32::try_from(pc.checked_sub(self.module[TEXT])?).ok()?;
        let after = self.index.partition_point(|&[entry, _]| entry <= offset);
        self.function(after.checked_sub(1)?).filter(|it| it.code.contains(&pc))
    }

    fn function(&self, index: usize) -> Option<Function> {
        let &[[entry, record], [end, _]] = self.index.get(index..)?.first_chunk()?;
        let word = |number: u64| {
            let address = self.module[FUNCTIONS].checked_add(u64::from(record) + number * 4)?;
            self.memory.get::<u32>(address).ok()
        };
        let fixed: [u32; 11] =
            self.memory.get(self.module[FUNCTIONS].checked_add(record.into())?).ok()?;
        let [own_entry, name, _, _, frame_sizes, files, lines, pcdata, unit, ..] = fixed;
        let (last, words) = if self.is_before_1_20 { (fixed[9], 10) } else { (fixed[10], 11) };
        let [id, flags, _, funcdata] = last.to_le_bytes();
        let (pcdata, text) = (u64::from(pcdata), self.module[TEXT]);
        let (mut inline_indexes, mut inline_tree) = (0, None);
        if pcdata > INLINE_INDEX && u64::from(funcdata) > INLINE_TREE {
            inline_indexes = word(words + INLINE_INDEX)?;
            inline_tree = Some(word(words + pcdata + INLINE_TREE)?).filter(|&it| it != u32::MAX);
        }
        (own_entry == entry).then_some(Function {
            code: text.checked_add(entry.into())?..text.checked_add(end.into())?,
            is_outermost: flags & TOP_FRAME != 0,
            name,
            id,
            unit,
            frame_sizes,
            files,
            lines,
            inline_indexes,
            inline_tree,
        })
    }

    pub fn name(&self, function: &Function) -> Option<String> {
        self.string(NAMES, function.name)
    }

    /// How far the stack pointer is below where it was as the function began.
    pub fn frame_size(&self, function: &Function, pc: u64) -> Option<u32> {
        self.value(function, function.frame_sizes, pc)?.try_into().ok()
    }

    /// The calls that an address is in, from the innermost inlined one to the real one.
    pub fn sources(&self, mut pc: u64) -> Option<Vec<Source>> {
        let function = self.function_at(pc)?;
        let (mut sources, mut callee) = (Vec::new(), u32::MAX);
        while sources.len() < super::DEEPEST {
            let index = self.value(&function, function.inline_indexes, pc);
            let Some(index) = index.and_then(|it| u32::try_from(it).ok()) else {
                sources.push(self.source(&function, pc, function.name, function.id)?);
                return Some(sources);
            };
            // A tree lists callers before their callees, so this cannot go round.
            let inlined = self.inlined(&function, index).filter(|_| index < callee)?;
            sources.push(self.source(&function, pc, inlined.name, inlined.id)?);
            (pc, callee) = (inlined.call, index);
        }
        None
    }

    fn source(&self, function: &Function, pc: u64, name: u32, id: u8) -> Option<Source> {
        let file = u32::try_from(self.value(function, function.files, pc)?).ok()?;
        let slot = (u64::from(function.unit) + u64::from(file)) * 4;
        let file = self.memory.get(self.module[UNITS].checked_add(slot)?).ok()?;
        let mut name = self.string(NAMES, name)?;
        // The shapes of type arguments are long, and the runtime does not print them either.
        if let Some((open, close)) = name.find('[').zip(name.rfind(']')).filter(|(a, b)| a < b) {
            name.replace_range(open + 1..close, "...");
        }
        Some(Source {
            function: name,
            file: self.string(FILES, file)?,
            line: self.value(function, function.lines, pc)?.try_into().ok()?,
            is_wrapper: id == self.wrapper,
        })
    }

    fn inlined(&self, function: &Function, index: u32) -> Option<Inlined> {
        let size = if self.is_before_1_20 { 20 } else { 16 };
        let offset = u64::from(function.inline_tree?) + u64::from(index) * size;
        let address = self.trees.checked_add(offset)?;
        let (id, name, call) = if self.is_before_1_20 {
            let [first, _, _, name, call]: [u32; 5] = self.memory.get(address).ok()?;
            (first.to_le_bytes()[2], name, call)
        } else {
            let [first, name, call]: [u32; 3] = self.memory.get(address).ok()?;
            (first.to_le_bytes()[0], name, call)
        };
        let call = function.code.start.checked_add(call.into())?;
        let begins_a_name = self.bytes(NAMES, name.checked_sub(1)?).next()? == 0;
        (begins_a_name && function.code.contains(&call)).then_some(Inlined { name, id, call })
    }

    /// A table is a run of pairs: a change to the value, and for how much code it then holds.
    fn value(&self, function: &Function, table: u32, pc: u64) -> Option<i32> {
        if table == 0 {
            return None;
        }
        let mut bytes = self.bytes(VALUES, table).take(LONGEST_TABLE);
        let (mut value, mut end) = (-1_i32, function.code.start);
        while end <= pc {
            let change = varint(&mut bytes).filter(|&it| it != 0 || end == function.code.start)?;
            value = value.wrapping_add(((change >> 1) ^ (change & 1).wrapping_neg()).cast_signed());
            end = end.checked_add(u64::from(varint(&mut bytes)?) * self.machine.quantum())?;
        }
        Some(value)
    }

    fn string(&self, table: usize, offset: u32) -> Option<String> {
        let mut text = Vec::new();
        for byte in self.bytes(table, offset).take(LONGEST_NAME) {
            if byte == 0 {
                return String::from_utf8(text).ok();
            }
            text.push(byte);
        }
        None
    }

    /// The rest of a table, read as it is needed.
    fn bytes(&self, table: usize, offset: u32) -> impl Iterator<Item = u8> {
        let (start, length) = (self.module[table], self.module[table + 1]);
        let chunks = (u64::from(offset)..length).step_by(CHUNK).map_while(move |at| {
            let size = usize::try_from(length - at).ok()?.min(CHUNK);
            self.memory.array::<u8>(start.checked_add(at)?, size).ok()
        });
        chunks.flatten()
    }
}

/// Seven bits a byte, the lowest first.
pub fn varint(bytes: &mut impl Iterator<Item = u8>) -> Option<u32> {
    let mut value = 0;
    for shift in [0, 7, 14, 21, 28] {
        let byte = bytes.next()?;
        value |= u32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}
