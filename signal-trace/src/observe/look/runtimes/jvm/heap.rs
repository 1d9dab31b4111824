//! Reads fields of the JDK's own objects, for what the JVM knows of a thread only through them.

use std::cell::RefCell;

use anyhow::{Context as _, Result, bail, ensure};
use bytemuck::Pod;
use foldhash::HashMap;

use super::{
    machine::HOST,
    stream::{Field, Stream},
    vm::{STATIC, Vm, checked},
};

const DEEPEST_CLASS: usize = 32;
const LARGEST_ARRAY: u64 = 1 << 20;
const LONGEST_STRING: u64 = 512;

/// The class that declares a field, and its name. A subclass's field of that name is another,
/// and may hold anything.
pub type Member = (&'static str, &'static str);

pub struct Heap<'a> {
    vm: &'a Vm<'a>,
    references: Option<Compression>,
    classes: Option<Compression>,
    /// An object's class is in the upper bits of its first word.
    has_compact_headers: bool,
    /// Generational ZGC keeps its marks in the lower bits of a reference.
    has_colours: bool,
    /// By an object's class.
    offsets: RefCell<HashMap<(u64, Member), Option<u64>>>,
}

#[derive(Clone, Copy)]
struct Compression {
    base: u64,
    shift: u64,
}

impl Compression {
    fn expand(self, narrow: u32) -> Result<u64> {
        ensure!(narrow != 0, "null");
        Ok(self.base + (u64::from(narrow) << self.shift))
    }
}

impl<'a> Heap<'a> {
    pub fn new(vm: &'a Vm<'a>) -> Result<Self> {
        let on = vm.flags_on()?;
        let is_on = |flag: &str| on.iter().any(|it| it == flag);
        let compression = |flag, owner: &str| -> Result<_> {
            if !is_on(flag) {
                return Ok(None);
            }
            let base = vm.pointer(STATIC, &format!("{owner}::_base"))?;
            let shift = vm.int(STATIC, &format!("{owner}::_shift"))?.min(16);
            Ok(Some(Compression { base, shift }))
        };
        Ok(Self {
            vm,
            references: compression("UseCompressedOops", "CompressedOops")?,
            classes: compression("UseCompressedClassPointers", "CompressedKlassPointers")?,
            has_compact_headers: is_on("UseCompactObjectHeaders"),
            has_colours: is_on("UseZGC") && (vm.version >= 24 || is_on("ZGenerational")),
            offsets: RefCell::default(),
        })
    }

    /// The object that a field of one of the JVM's structures stands for.
    pub fn handle(&self, base: u64, field: &str) -> Result<u64> {
        let value = self.vm.pointer(base, field)?;
        if self.vm.version == 11 { Ok(value) } else { self.wide_reference(value) }
    }

    pub fn get<T: Pod>(&self, object: u64, member: Member) -> Result<T> {
        Ok(self.vm.memory.get(self.address(object, member)?)?)
    }

    /// The object that a field refers to. Null is an error.
    pub fn object(&self, object: u64, member: Member) -> Result<u64> {
        self.reference(self.address(object, member)?)
    }

    /// The objects in an array.
    pub fn elements(&self, array: u64, most: u64) -> Result<Vec<u64>> {
        let size = if self.references.is_some() { 4 } else { 8 };
        let (first, length) = self.array(array, size)?;
        Ok((0..length.min(most)).flat_map(|index| self.reference(first + index * size)).collect())
    }

    pub fn string(&self, string: u64) -> Result<String> {
        let (first, length) = self.array(self.object(string, ("java/lang/String", "value"))?, 1)?;
        let bytes = self.vm.bytes(first, length, LONGEST_STRING)?;
        if self.get::<u8>(string, ("java/lang/String", "coder"))? == 0 {
            return Ok(bytes.into_iter().map(char::from).collect());
        }
        let units: Vec<_> = bytes.as_chunks().0.iter().map(|&it| u16::from_ne_bytes(it)).collect();
        Ok(String::from_utf16_lossy(&units))
    }

    /// The address of an array's first element, and its length.
    fn array(&self, array: u64, element_size: u64) -> Result<(u64, u64)> {
        let header = match self.classes {
            _ if self.has_compact_headers => 8,
            Some(_) => 12,
            None => 16,
        };
        let alignment = if self.vm.version >= 23 { element_size } else { 8 };
        let length = self.vm.memory.get::<u32>(array + header)?;
        Ok((array + (header + 4).next_multiple_of(alignment), length.into()))
    }

    fn reference(&self, address: u64) -> Result<u64> {
        match self.references {
            Some(compression) => compression.expand(self.vm.memory.get(address)?),
            None => self.wide_reference(address),
        }
    }

    fn wide_reference(&self, address: u64) -> Result<u64> {
        let mut word: u64 = self.vm.memory.get(address)?;
        if self.has_colours {
            word >>= (HOST.colour_bits)(word);
        }
        ensure!(word != 0, "null");
        checked(word)
    }

    fn address(&self, object: u64, member: Member) -> Result<u64> {
        let [mark, second]: [u32; 2] = self.vm.memory.get(checked(object)? + 4)?;
        let class = match self.classes {
            Some(classes) if self.has_compact_headers => classes.expand(mark >> 10)?,
            Some(classes) => classes.expand(second)?,
            None => self.vm.pointer_at(object + 8)?,
        };
        let mut offsets = self.offsets.borrow_mut();
        let offset =
            offsets.entry((class, member)).or_insert_with(|| self.find(class, member).ok());
        Ok(object + offset.context("no such field")?)
    }

    fn find(&self, mut class: u64, (owner, name): Member) -> Result<u64> {
        for _ in 0..DEEPEST_CLASS {
            if self.vm.class_name(class)? == owner {
                let pool = self.vm.pointer(class, "InstanceKlass::_constants")?;
                let is_it =
                    |it: &Field| self.vm.constant(pool, it.name.into()).is_ok_and(|it| it == name);
                let field = self.fields(class)?.into_iter().find(is_it);
                return Ok(field.context("no such field")?.offset.into());
            }
            class = self.vm.pointer(class, "Klass::_super")?;
        }
        bail!("no such class")
    }

    fn fields(&self, class: u64) -> Result<Vec<Field>> {
        let vm = self.vm;
        if let Ok(array) = vm.pointer(class, "InstanceKlass::_fieldinfo_stream") {
            let length = vm.int(array, "Array<int>::_length")?;
            let bytes = vm.bytes(vm.field(array, "Array<u1>::_data")?, length, LARGEST_ARRAY)?;
            return Stream::new(&bytes, vm.version).fields().context("a class is damaged");
        }
        let first = vm.field(vm.pointer(class, "InstanceKlass::_fields")?, "Array<u2>::_data")?;
        let count = vm.get::<u16>(class, "InstanceKlass::_java_fields_count")?;
        // The offset's two lowest bits are a tag.
        let field = |[_, name, _, _, low, high]: [u16; 6]| Field {
            name: name.into(),
            offset: (u32::from(high) << 16 | u32::from(low)) >> 2,
        };
        Ok(vm.memory.array(first, count.into())?.into_iter().map(field).collect())
    }
}
