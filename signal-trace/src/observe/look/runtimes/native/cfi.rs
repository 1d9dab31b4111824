//! Call frame information: what `.eh_frame` says of the way from an instruction to its caller.

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry,
    LittleEndian, ParsedEhFrameHdr, RegisterRule, UnwindContext, UnwindSection as _,
};

use super::{
    elf::{Elf, Section},
    machine::HOST,
};

pub type Bytes = EndianSlice<'static, LittleEndian>;

pub struct Table {
    entries: EhFrame<Bytes>,
    bases: BaseAddresses,
    index: Index,
}

enum Index {
    Linked(ParsedEhFrameHdr<Bytes>),
    /// Each entry's first address and its offset. GCC links no index into a static executable.
    Built(Vec<(u64, usize)>),
}

/// The function that an instruction is in, and its frame at that instruction.
#[derive(Clone, Copy)]
pub struct Function {
    pub start: u64,
    pub length: u64,
    /// `None` at the end of a stack, and where it takes registers that are not known.
    pub layout: Option<Layout>,
}

/// A frame's top is where the stack pointer was before the call.
#[derive(Clone, Copy)]
pub struct Layout {
    /// Whether `top` counts from the frame pointer, or else from the stack pointer.
    pub uses_fp: bool,
    pub top: i64,
    /// Where the caller's frame pointer is, from the top. `None` if it is still in its register.
    pub saved_fp: Option<i64>,
    /// Where the return address is, likewise. Only a link register can still have it.
    pub saved_return: Option<i64>,
    /// The bytes that the return address and the saved registers take.
    pub saved_bytes: u64,
}

impl Table {
    pub fn of(elf: &Elf) -> Option<Self> {
        Self::linked(elf).or_else(|| Some(Self::built(&elf.section(".eh_frame")?)))
    }

    fn linked(elf: &Elf) -> Option<Self> {
        let header = elf.eh_frame_hdr()?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(header.address);
        let index = EhFrameHdr::new(header.bytes, LittleEndian).parse(&bases, 8).ok()?;
        index.table()?;
        let section = elf.loaded_at(index.eh_frame_ptr().direct().ok()?)?;
        let entries = entries(&section);
        let bases = bases.set_eh_frame(section.address);
        Some(Self { entries, bases, index: Index::Linked(index) })
    }

    fn built(section: &Section) -> Self {
        let entries = entries(section);
        let bases = BaseAddresses::default().set_eh_frame(section.address);
        let (mut index, mut rest) = (Vec::new(), entries.entries(&bases));
        while let Ok(Some(entry)) = rest.next() {
            if let CieOrFde::Fde(entry) = entry
                && let Ok(entry) = entry.parse(EhFrame::cie_from_offset)
            {
                index.push((entry.initial_address(), entry.offset()));
            }
        }
        index.sort_unstable();
        Self { entries, bases, index: Index::Built(index) }
    }

    pub fn function(&self, address: u64) -> Option<Function> {
        let offset = match &self.index {
            Index::Linked(index) => {
                let entry = index.table()?.lookup(address, &self.bases).ok()?.direct().ok()?;
                usize::try_from(entry.checked_sub(index.eh_frame_ptr().direct().ok()?)?).ok()?
            }
            Index::Built(index) => index[..index.partition_point(|it| it.0 <= address)].last()?.1,
        };
        let entry =
            self.entries.fde_from_offset(&self.bases, offset.into(), EhFrame::cie_from_offset);
        let entry = entry.ok().filter(|it| it.contains(address))?;
        let layout = self.layout(&entry, address);
        Some(Function { start: entry.initial_address(), length: entry.len(), layout })
    }

    fn layout(&self, entry: &FrameDescriptionEntry<Bytes>, address: u64) -> Option<Layout> {
        let mut context = UnwindContext::new();
        let row = entry
            .unwind_info_for_address(&self.entries, &self.bases, &mut context, address)
            .ok()?;
        let CfaRule::RegisterAndOffset { register, offset: top } = *row.cfa() else { return None };
        let uses_fp = register == HOST.dwarf.fp;
        let slot_of = |register| match row.register(register) {
            None | Some(RegisterRule::SameValue) => Some(None),
            Some(RegisterRule::Offset(offset)) => Some(Some(offset)),
            Some(_) => None,
        };
        let (saved_fp, saved_return) =
            (slot_of(HOST.dwarf.fp)?, slot_of(HOST.dwarf.return_address)?);
        let saved = row.registers().filter_map(|(_, rule)| match rule {
            RegisterRule::Offset(offset) => Some(offset.unsigned_abs()),
            _ => None,
        });
        let saved_bytes = saved.max().unwrap_or(0);
        let is_known = (uses_fp || register == HOST.dwarf.sp)
            && (HOST.has_link_register || saved_return == Some(-8));
        is_known.then_some(Layout { uses_fp, top, saved_fp, saved_return, saved_bytes })
    }
}

fn entries(section: &Section) -> EhFrame<Bytes> {
    let mut entries = EhFrame::new(section.bytes, LittleEndian);
    entries.set_vendor(HOST.dwarf.vendor);
    entries
}
