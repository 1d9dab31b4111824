//! Finds member offsets in the kernel's BTF.
//!
//! The crates that parse BTF build every type, which takes longer than the rest of start-up. This
//! only indexes where each begins.

use anyhow::{Context as _, Result, bail, ensure};
use foldhash::HashMap;
use signal_trace_ebpf::layout::{ABSENT, Layout, SocketLayout};

const MAGIC: u16 = 0xeb9f;

const STRUCT: u32 = 4;
const UNION: u32 = 5;
const ENUM: u32 = 6;
const TYPEDEF: u32 = 8;
const RESTRICT: u32 = 11;
const TYPE_TAG: u32 = 18;

/// The structs that a kernel without the memory controller lacks.
const OPTIONAL: [&str; 2] = ["mem_cgroup.", "page_counter."];

pub struct Layouts {
    pub processes: Layout,
    /// The error says what this kernel lacks.
    pub sockets: Result<SocketLayout>,
}

/// `jiffy` is the kernel's tick, in nanoseconds.
pub fn layouts(btf: &[u8], jiffy: u32) -> Result<Layouts> {
    let btf = Btf::index(btf).context("the kernel's BTF is malformed")?;
    let controller = btf.enumerator("cgroup_subsys_id", "memory_cgrp_id");
    let offset = |path: &str| match btf.offset(path) {
        Some(offset) => Ok(offset),
        None if controller.is_none() && OPTIONAL.iter().any(|name| path.starts_with(name)) => {
            Ok(ABSENT)
        }
        None if path.contains("_v6_") => Ok(ABSENT),
        None => bail!("this kernel has no {path}"),
    };
    let no_socket = btf.enumerator("skb_drop_reason", "SKB_DROP_REASON_NO_SOCKET");
    Ok(Layouts {
        processes: Layout::resolve(controller.unwrap_or(ABSENT), offset)?,
        sockets: SocketLayout::resolve(no_socket.unwrap_or(ABSENT), jiffy, offset),
    })
}

type Word = [u8; 4];

/// A type's three words of header, and the words that follow them.
#[derive(Clone, Copy)]
struct Type<'a>(&'a [Word]);

impl Type<'_> {
    fn word(self, index: usize) -> u32 {
        self.0.get(index).map_or(0, |word| u32::from_ne_bytes(*word))
    }

    fn kind(self) -> u32 {
        self.word(1) >> 24 & 0x1f
    }

    fn items(self) -> usize {
        (self.word(1) & 0xffff) as usize
    }

    fn words(self) -> Result<usize> {
        Ok(3 + match self.kind() {
            2 | 7..=12 | 16 | 18 => 0,
            1 | 14 | 17 => 1,
            3 => 3,
            6 | 13 => 2 * self.items(),
            4 | 5 | 15 | 19 => 3 * self.items(),
            kind => bail!("unknown kind of type {kind}"),
        })
    }
}

struct Btf<'a> {
    /// The types, each at the index of its id less one.
    types: Vec<Type<'a>>,
    /// The first struct or enum of each name.
    named: HashMap<&'a [u8], Type<'a>>,
    strings: &'a [u8],
}

impl<'a> Btf<'a> {
    fn index(bytes: &'a [u8]) -> Result<Self> {
        ensure!(bytes.starts_with(&MAGIC.to_ne_bytes()), "wrong magic number");
        let header = Type(bytes.as_chunks().0);
        let section = |field: usize| {
            let start = header.word(1) as usize + header.word(field) as usize;
            bytes.get(start..start + header.word(field + 1) as usize).context("cut short")
        };
        let mut btf = Self { types: Vec::new(), named: HashMap::default(), strings: section(4)? };
        let mut rest = section(2)?.as_chunks().0;
        while !rest.is_empty() {
            let (words, after) = rest.split_at_checked(Type(rest).words()?).context("cut short")?;
            let found = Type(words);
            if matches!(found.kind(), STRUCT | ENUM) {
                btf.named.entry(btf.string(found.word(0))).or_insert(found);
            }
            btf.types.push(found);
            rest = after;
        }
        Ok(btf)
    }

    fn string(&self, offset: u32) -> &'a [u8] {
        let rest = self.strings.get(offset as usize..).unwrap_or_default();
        rest.split(|byte| *byte == 0).next().unwrap_or_default()
    }

    /// The type with this id, under any typedefs and qualifiers.
    fn concrete(&self, id: u32) -> Option<Type<'a>> {
        let found = *self.types.get((id as usize).checked_sub(1)?)?;
        match found.kind() {
            TYPEDEF..=RESTRICT | TYPE_TAG => self.concrete(found.word(2)),
            _ => Some(found),
        }
    }

    /// A member's offset in bits and its type, looking inside anonymous structs and unions.
    fn member(&self, parent: Type<'a>, name: &str) -> Option<(u32, Type<'a>)> {
        let members = if matches!(parent.kind(), STRUCT | UNION) { parent.items() } else { 0 };
        (1..=members).find_map(|index| {
            let [member_name, id, offset] = [0, 1, 2].map(|field| parent.word(3 * index + field));
            // The top byte may hold a bitfield's width.
            let offset = offset & 0x00ff_ffff;
            match self.string(member_name) {
                b"" => self
                    .member(self.concrete(id)?, name)
                    .map(|(inner, found)| (offset + inner, found)),
                found if found == name.as_bytes() => Some((offset, self.concrete(id)?)),
                _ => None,
            }
        })
    }

    /// The offset in bytes of `struct.member.member`.
    fn offset(&self, path: &str) -> Option<u32> {
        let mut names = path.split('.');
        let root = *self.named.get(names.next()?.as_bytes())?;
        let (bits, _) = names.try_fold((0, root), |(bits, parent), name| {
            self.member(parent, name).map(|(offset, member)| (bits + offset, member))
        })?;
        Some(bits / 8)
    }

    fn enumerator(&self, enumeration: &str, name: &str) -> Option<u32> {
        let found = self.named.get(enumeration.as_bytes())?;
        let mut values =
            (0..found.items()).map(|index| (found.word(3 + 2 * index), found.word(4 + 2 * index)));
        values
            .find(|(value_name, _)| self.string(*value_name) == name.as_bytes())
            .map(|(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use btfparse::{Offset, Readable, TypeInformation};

    use super::*;

    struct Bytes<'a>(&'a [u8]);

    impl Readable for Bytes<'_> {
        fn read(&self, offset: u64, buffer: &mut [u8]) -> btfparse::Result<()> {
            let start = usize::try_from(offset).unwrap();
            buffer.copy_from_slice(&self.0[start..start + buffer.len()]);
            Ok(())
        }
    }

    #[test]
    fn agrees_with_a_full_parser_on_the_running_kernel() {
        let bytes = std::fs::read(crate::observe::kernel::BTF_PATH).unwrap();
        let oracle = TypeInformation::new(&Bytes(&bytes)).unwrap();
        let btf = Btf::index(&bytes).unwrap();
        let offset = |path: &str| {
            let (root, members) = path.split_once('.').unwrap();
            let id = (1..u32::MAX).find(|id| {
                let found = oracle.from_id(*id).unwrap();
                matches!(found, btfparse::TypeVariant::Struct(found) if found.name().as_deref() == Some(root))
            });
            match oracle.offset_of(id.unwrap(), members) {
                Ok((_, Offset::ByteOffset(offset))) => Ok(offset),
                other => Err(format!("{path}: {other:?}")),
            }
        };
        let Layouts { processes, sockets } = layouts(&bytes, 1).unwrap();
        let sockets = sockets.unwrap();
        let expected = (
            Layout::resolve(btf.enumerator("cgroup_subsys_id", "memory_cgrp_id").unwrap(), offset),
            SocketLayout::resolve(sockets.no_socket, 1, offset),
        );
        assert_eq!(
            format!("{processes:?} {sockets:?}"),
            format!("{:?} {:?}", expected.0.unwrap(), expected.1.unwrap())
        );
    }

    #[test]
    fn refuses_what_is_not_whole() {
        let bytes = std::fs::read(crate::observe::kernel::BTF_PATH).unwrap();
        for length in [0, 1, 7, 24, 1000, bytes.len() / 2] {
            assert!(layouts(&bytes[..length], 1).is_err(), "{length}");
        }
    }
}
