//! HotSpot's own description of its structures, which it exports for debuggers.
//!
//! A pointer from here has at most 56 bits and an integer 32, so sums of a few cannot overflow.

use std::ffi::CStr;

use anyhow::{Context as _, Result, bail, ensure};
use bytemuck::Pod;
use foldhash::HashMap;

use super::exports::Exports;
use crate::observe::look::memory::Memory;

/// The tables give offsets but not meanings, and those change between releases.
const KNOWN_VERSIONS: [u64; 7] = [11, 17, 21, 22, 23, 24, 25];
const MOST_ENTRIES: u64 = 8192;
const LONGEST_SYMBOL: u16 = 2048;

/// The beginnings of names that differ between releases, and what they are called here.
const RENAMED: [(&str, &str); 8] = [
    ("JavaThread::", "Thread::"),
    ("CompiledMethod::", "nmethod::"),
    ("GenericGrowableArray::", "GrowableArrayBase::"),
    ("ConstMethod::_flags._flags", "ConstMethod::_flags"),
    ("Universe::_narrow_oop.", "CompressedOops::"),
    ("Universe::_narrow_klass.", "CompressedKlassPointers::"),
    ("CompressedOops::_narrow_oop.", "CompressedOops::"),
    ("CompressedKlassPointers::_narrow_klass.", "CompressedKlassPointers::"),
];

/// What a static field is read from.
pub const STATIC: u64 = 0;

pub struct Vm<'a> {
    pub memory: &'a dyn Memory,
    /// The feature release, such as 17.
    pub version: u64,
    /// The offset of each `Type::field`, or its address if it is static.
    fields: HashMap<String, u64>,
    sizes: HashMap<String, u64>,
}

impl<'a> Vm<'a> {
    /// `library` is where `libjvm.so` begins.
    pub fn read(memory: &'a dyn Memory, library: u64) -> Result<Self> {
        let exports = Exports::read(memory, library).context("libjvm.so is damaged")?;
        ensure!(exports.address("gHotSpotVMStructs").is_some(), "this JVM is not HotSpot");
        let mut vm = Self { memory, version: 0, fields: <_>::default(), sizes: <_>::default() };
        vm.load(&exports).context("the JVM's description of itself is damaged")?;
        match vm.version {
            0 => bail!("the JVM has not started"),
            // Java 8 numbered its HotSpot 25.
            25 if !vm.has("CodeCache::_heaps") => bail!("Java 8 is not known"),
            version => ensure!(KNOWN_VERSIONS.contains(&version), "Java {version} is not known"),
        }
        Ok(vm)
    }

    fn load(&mut self, exports: &Exports) -> Result<()> {
        let columns = ["TypeName", "FieldName", "Offset", "Address"];
        for [owner, field, offset, address] in self.rows(exports, "Struct", columns)? {
            let name = format!("{}::{}", self.text(owner)?, self.text(field)?);
            let renamed = RENAMED
                .iter()
                .find_map(|(old, new)| Some(format!("{new}{}", name.strip_prefix(old)?)));
            self.fields
                .insert(renamed.unwrap_or(name), if address == 0 { offset } else { address });
        }
        for [name, size] in self.rows(exports, "Type", ["TypeName", "Size"])? {
            self.sizes.insert(self.text(name)?, size);
        }
        self.version = self.int(STATIC, "Abstract_VM_Version::_vm_major_version")?;
        Ok(())
    }

    /// Some columns of an exported table, which ends where the first of them is null.
    fn rows<const N: usize>(
        &self,
        exports: &Exports,
        table: &str,
        columns: [&str; N],
    ) -> Result<Vec<[u64; N]>> {
        let exported = |name: &str| {
            let name = format!("gHotSpotVM{table}{name}");
            self.pointer_at(exports.address(&name).with_context(|| format!("no {name}"))?)
        };
        let (first, stride) = (exported("s")?, exported("EntryArrayStride")?.min(1024));
        let offsets = columns.iter().map(|column| exported(&format!("Entry{column}Offset")));
        let offsets = offsets.collect::<Result<Vec<_>>>()?;
        let mut rows = Vec::new();
        for index in 0..MOST_ENTRIES {
            let mut row = [0; N];
            for (cell, offset) in row.iter_mut().zip(&offsets) {
                *cell = self.pointer_at(first + index * stride + offset)?;
            }
            if row[0] == 0 {
                return Ok(rows);
            }
            rows.push(row);
        }
        bail!("a table has no end")
    }

    /// The names of the `-XX` flags that are on. Those that are no switches may be among them.
    pub fn flags_on(&self) -> Result<Vec<String>> {
        let first = self.pointer(STATIC, "JVMFlag::flags")?;
        let size = self.size_of("JVMFlag")?.min(1024);
        let mut on = Vec::new();
        for index in 0..self.int(STATIC, "JVMFlag::numFlags")?.min(MOST_ENTRIES) {
            let flag = first + index * size;
            if let Ok(name) = self.text(self.pointer(flag, "JVMFlag::_name")?)
                && self.memory.get::<u8>(self.pointer(flag, "JVMFlag::_addr")?)? != 0
            {
                on.push(name);
            }
        }
        Ok(on)
    }

    pub fn has(&self, field: &str) -> bool {
        self.fields.contains_key(field)
    }

    pub fn size_of(&self, name: &str) -> Result<u64> {
        self.sizes.get(name).copied().with_context(|| format!("the JVM describes no {name}"))
    }

    /// The address of a field of the structure at `base`.
    pub fn field(&self, base: u64, name: &str) -> Result<u64> {
        Ok(base + self.fields.get(name).with_context(|| format!("the JVM describes no {name}"))?)
    }

    pub fn get<T: Pod>(&self, base: u64, field: &str) -> Result<T> {
        Ok(self.memory.get(self.field(base, field)?)?)
    }

    pub fn short(&self, base: u64, field: &str) -> Result<u64> {
        self.get::<u16>(base, field).map(u64::from)
    }

    pub fn int(&self, base: u64, field: &str) -> Result<u64> {
        self.get::<u32>(base, field).map(u64::from)
    }

    pub fn pointer(&self, base: u64, field: &str) -> Result<u64> {
        self.pointer_at(self.field(base, field)?)
    }

    pub fn pointer_at(&self, address: u64) -> Result<u64> {
        checked(self.memory.get(address)?)
    }

    pub fn bytes(&self, address: u64, count: u64, most: u64) -> Result<Vec<u8>> {
        ensure!(count <= most, "a table is too large");
        Ok(self.memory.array(address, count.try_into()?)?)
    }

    /// A C string among the library's constants.
    pub fn text(&self, address: u64) -> Result<String> {
        let bytes: [u8; 160] = self.memory.get(address)?;
        Ok(CStr::from_bytes_until_nul(&bytes)?.to_str()?.into())
    }

    /// A class's name, with slashes.
    pub fn class_name(&self, class: u64) -> Result<String> {
        self.symbol(self.pointer(class, "Klass::_name")?)
    }

    /// A name in a constant pool.
    pub fn constant(&self, pool: u64, index: u64) -> Result<String> {
        ensure!(index < self.int(pool, "ConstantPool::_length")?, "no such constant");
        self.symbol(self.pointer_at(pool + self.size_of("ConstantPool")? + index * 8)?)
    }

    fn symbol(&self, symbol: u64) -> Result<String> {
        let length = self.short(symbol, "Symbol::_length")?;
        let bytes =
            self.bytes(self.field(symbol, "Symbol::_body")?, length, LONGEST_SYMBOL.into())?;
        ensure!(!bytes.is_empty() && !bytes.iter().any(u8::is_ascii_control), "no name");
        Ok(String::from_utf8_lossy(&bytes).into())
    }
}

/// `word`, if it can be an address.
pub fn checked(word: u64) -> Result<u64> {
    ensure!(word < 1 << 56, "a pointer is damaged");
    Ok(word)
}
