//! The parts of an ELF file. Each costs nothing until it is asked for.

use std::{cell::OnceCell, io::Read};

use object::{
    LittleEndian as LE, elf,
    read::elf::{
        FileHeader as _, ProgramHeader as _, SectionHeader as _, SectionTable, Sym as _,
        SymbolTable,
    },
};

use super::machine::HOST;

type Header = elf::FileHeader64<LE>;

/// Inflating more than this would take most of the time that a look has.
const LARGEST_INFLATED: u64 = 128 << 20;

pub struct Elf {
    bytes: &'static [u8],
    segments: &'static [elf::ProgramHeader64<LE>],
    /// Empty for a file that was read from memory.
    sections: SectionTable<'static, Header>,
    symbols: SymbolTable<'static, Header>,
    /// In order of address.
    functions: OnceCell<Vec<&'static elf::Sym64<LE>>>,
}

pub struct Section {
    pub address: u64,
    pub bytes: &'static [u8],
}

pub struct Symbol {
    pub address: u64,
    pub name: &'static [u8],
}

impl Elf {
    pub fn parse(bytes: &'static [u8]) -> Option<Self> {
        let header = Header::parse(bytes).ok().filter(|it| it.e_machine(LE) == HOST.elf)?;
        let segments = header.program_headers(LE, bytes).ok()?;
        let sections = header.sections(LE, bytes).unwrap_or_default();
        let symbols = [elf::SHT_SYMTAB, elf::SHT_DYNSYM]
            .into_iter()
            .find_map(|kind| sections.symbols(LE, bytes, kind).ok().filter(|it| !it.is_empty()))
            .unwrap_or_default();
        Some(Self { bytes, segments, sections, symbols, functions: OnceCell::new() })
    }

    /// The address that the file's tables have for the code at `offset` in it.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        self.segments_of(elf::PT_LOAD).find_map(|it| {
            let into = offset.checked_sub(it.p_offset(LE)).filter(|n| *n < it.p_filesz(LE))?;
            it.p_vaddr(LE).checked_add(into)
        })
    }

    /// From `address` to the end of its segment.
    pub fn loaded_at(&self, address: u64) -> Option<Section> {
        self.segments_of(elf::PT_LOAD).find_map(|it| {
            let into = usize::try_from(address.checked_sub(it.p_vaddr(LE))?).ok()?;
            let bytes = it.data(LE, self.bytes).ok()?.get(into..)?;
            (!bytes.is_empty()).then_some(Section { address, bytes })
        })
    }

    pub fn eh_frame_hdr(&self) -> Option<Section> {
        self.loaded_at(self.segments_of(elf::PT_GNU_EH_FRAME).next()?.p_vaddr(LE))
    }

    fn segments_of(&self, kind: u32) -> impl Iterator<Item = &elf::ProgramHeader64<LE>> {
        self.segments.iter().filter(move |it| it.p_type(LE) == kind)
    }

    pub fn section(&self, name: &str) -> Option<Section> {
        let (_, section) = self.sections.section_by_name(LE, name.as_bytes())?;
        let mut bytes = section.data(LE, self.bytes).ok()?;
        if let Some((header, ..)) = section.compression(LE, self.bytes).ok()? {
            let (packed, size) = (bytes.get(size_of_val(header)..)?, header.ch_size.get(LE));
            let reader: Box<dyn Read> = match header.ch_type.get(LE) {
                _ if size > LARGEST_INFLATED => return None,
                elf::ELFCOMPRESS_ZLIB => Box::new(flate2::bufread::ZlibDecoder::new(packed)),
                elf::ELFCOMPRESS_ZSTD => Box::new(zstd::Decoder::with_buffer(packed).ok()?),
                _ => return None,
            };
            let mut inflated = Vec::with_capacity(usize::try_from(size).ok()?);
            reader.take(size).read_to_end(&mut inflated).ok()?;
            bytes = inflated.leak();
        }
        Some(Section { address: section.sh_addr(LE), bytes })
    }

    pub fn has(&self, section: &str) -> bool {
        self.sections.section_by_name(LE, section.as_bytes()).is_some()
    }

    pub fn build_id(&self) -> Option<&'static [u8]> {
        // Three words and "GNU\0" come first.
        self.section(".note.gnu.build-id")?.bytes.get(16..).filter(|id| id.len() <= 64)
    }

    /// The function that `address` is inside of. One that is merely near will not do.
    pub fn symbol(&self, address: u64) -> Option<Symbol> {
        let functions = self.functions.get_or_init(|| {
            let is_function = |it: &&elf::Sym64<LE>| it.st_type() == elf::STT_FUNC;
            let mut all: Vec<_> = self.symbols.iter().filter(is_function).collect();
            all.retain(|it| !it.is_undefined(LE));
            all.sort_unstable_by_key(|it| it.st_value(LE));
            all
        });
        let before = &functions[..functions.partition_point(|it| it.st_value(LE) <= address)];
        let start = before.last()?.st_value(LE);
        let aliases = before.iter().rev().take_while(|it| it.st_value(LE) == start);
        let name = aliases
            .filter(|it| address - start < it.st_size(LE))
            .filter_map(|it| it.name(LE, self.symbols.strings()).ok())
            // The public one: `read`, and not `__libc_read`.
            .min_by_key(|name| (name.starts_with(b"_"), name.len(), *name))?;
        Some(Symbol { address: start, name })
    }
}
