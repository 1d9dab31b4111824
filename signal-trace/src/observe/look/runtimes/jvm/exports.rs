//! The symbols that a loaded library exports.
//!
//! They are read from memory, since an upgrade of the JDK replaces the file under a running JVM.

use anyhow::{Context as _, Result, ensure};
use object::{
    NativeEndian as E,
    elf::{self, Dyn64, FileHeader64, ProgramHeader64, Sym64},
    pod::{self, Pod},
    read::elf::FileHeader as _,
};

use crate::observe::look::memory::Memory;

/// Some fifty times what `libjvm.so` needs.
const LARGEST_TABLE: u64 = 1 << 20;

pub struct Exports {
    base: u64,
    /// It may run past the end of the table, whose length ELF does not record.
    symbols: Vec<Sym64<E>>,
    names: Vec<u8>,
}

impl Exports {
    /// `base` is where the library's first byte is mapped.
    pub fn read(memory: &dyn Memory, base: u64) -> Result<Self> {
        let header = table::<FileHeader64<E>>(memory, base, 64)?;
        let header = header.first().filter(|it| it.is_supported()).context("no ELF header")?;
        let segments: Vec<ProgramHeader64<E>> = table(
            memory,
            base.wrapping_add(header.e_phoff.get(E)),
            u64::from(header.e_phnum.get(E)) * u64::from(header.e_phentsize.get(E)),
        )?;
        let dynamic = segments.iter().find(|it| it.p_type.get(E) == elf::PT_DYNAMIC);
        let dynamic = dynamic.context("no dynamic segment")?;
        let entries: Vec<Dyn64<E>> =
            table(memory, base.wrapping_add(dynamic.p_vaddr.get(E)), dynamic.p_memsz.get(E))?;
        let value = |tag| {
            let entry = entries.iter().find(|it| it.d_tag.get(E) == tag);
            entry.map(|it| it.d_val.get(E)).context("no symbols")
        };
        // glibc relocates these entries in place, and musl does not.
        let address = |tag| value(tag).map(|it| if it < base { base.wrapping_add(it) } else { it });
        let (symbols, names) = (address(elf::DT_SYMTAB)?, address(elf::DT_STRTAB)?);
        let room = names.wrapping_sub(symbols).min(LARGEST_TABLE);
        Ok(Self {
            base,
            symbols: table(memory, symbols, room)?,
            names: table(memory, names, value(elf::DT_STRSZ)?)?,
        })
    }

    pub fn address(&self, name: &str) -> Option<u64> {
        let name_of = |symbol: &Sym64<E>| {
            self.names.get(symbol.st_name.get(E) as usize..)?.split(|&byte| byte == 0).next()
        };
        let symbol = self.symbols.iter().find(|it| name_of(it) == Some(name.as_bytes()))?;
        self.base.checked_add(symbol.st_value.get(E))
    }
}

fn table<T: Pod>(memory: &dyn Memory, address: u64, size: u64) -> Result<Vec<T>> {
    ensure!(size <= LARGEST_TABLE, "a table is too large");
    let size = usize::try_from(size)?;
    // Words, so that the bytes are aligned for any entry.
    let words = memory.array::<u64>(address, size.div_ceil(8))?;
    let entries = pod::slice_from_bytes(bytemuck::cast_slice(&words), size / size_of::<T>());
    Ok(entries.ok().context("a table is cut short")?.0.to_vec())
}
