//! Finds the file that holds an address, and the one that holds its debug information.
//!
//! What is loaded is never freed. The process that looks is short-lived, and this spares every
//! parser's state a borrow of its neighbour.

use std::{
    cell::RefCell,
    ffi::OsStr,
    fmt::Write as _,
    os::unix::ffi::OsStrExt as _,
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::Result;
use foldhash::HashMap;
use memmap2::Mmap;
use procfs::process::MMPermissions;

use super::{Target, cfi::Table, elf::Elf};
use crate::observe::look::target::Mapping;

const DEBUG_FILES: &str = "/usr/lib/debug";
/// The most that is copied of a library whose file is gone.
const LARGEST_COPY: u64 = 64 << 20;
/// A file's headers, and as a rule its build id.
const HEAD_BYTES: usize = 1024;

pub struct Binary {
    pub path: PathBuf,
    pub elf: Elf,
    pub cfi: Option<Table>,
}

pub struct Files<'a> {
    target: &'a Target,
    /// By the start of a mapping of code.
    loaded: RefCell<HashMap<u64, Option<Rc<Binary>>>>,
}

impl<'a> Files<'a> {
    pub fn new(target: &'a Target) -> Self {
        Self { target, loaded: RefCell::default() }
    }

    pub fn code_at(&self, pc: u64) -> Option<&'a Mapping> {
        self.target.mapping_at(pc).filter(|it| it.permissions.contains(MMPermissions::EXECUTE))
    }

    /// The file that the code at `pc` is from, and the address that it has there.
    pub fn locate(&self, pc: u64) -> Option<(Rc<Binary>, u64)> {
        let mapping = self.code_at(pc)?;
        let start = mapping.addresses.start;
        let mut loaded = self.loaded.borrow_mut();
        let binary = loaded.entry(start).or_insert_with(|| self.load(mapping)).clone()?;
        let address = binary.elf.address_of(mapping.offset.checked_add(pc - start)?)?;
        Some((binary, address))
    }

    fn load(&self, code: &Mapping) -> Option<Rc<Binary>> {
        let (path, bytes) = match &code.path {
            Some(path) => {
                let parts = self.target.mappings.iter().filter(|it| it.path == code.path);
                let parts: Vec<_> = parts.collect();
                let head = parts.iter().find(|it| it.offset == 0)?.addresses.start;
                let head: Vec<u8> = self.target.memory.array(head, HEAD_BYTES).ok()?;
                // A mount can put another file at the same path.
                let file = map(self.target, path).ok().filter(|it| it.starts_with(&head));
                (path.clone(), file.or_else(|| self.copy(&parts))?)
            }
            // Other code that has no file is from a JIT, and does not parse.
            None if self.target.memory.get(code.addresses.start).ok() == Some(*b"\x7fELF") => {
                ("linux-vdso.so".into(), self.copy(&[code])?)
            }
            None => return None,
        };
        let elf = Elf::parse(bytes)?;
        Some(Rc::new(Binary { path, cfi: Table::of(&elf), elf }))
    }

    /// Puts a file together from memory. An upgrade of libc leaves every process in need of this.
    fn copy(&self, parts: &[&Mapping]) -> Option<&'static [u8]> {
        let mut bytes = Vec::new();
        for part in parts.iter().filter(|it| !it.permissions.contains(MMPermissions::WRITE)) {
            let end = part.offset.checked_add(part.addresses.end - part.addresses.start)?;
            // What overlaps an earlier part holds relocated data, and no code.
            let start = part.offset.max(bytes.len() as u64);
            if start < end && end <= LARGEST_COPY && part.permissions.contains(MMPermissions::READ)
            {
                bytes.resize(usize::try_from(end).ok()?, 0);
                let room = &mut bytes[usize::try_from(start).ok()?..];
                self.target.memory.fill(part.addresses.start + (start - part.offset), room).ok()?;
            }
        }
        Some(bytes.leak())
    }
}

pub fn map(target: &Target, path: &Path) -> Result<&'static [u8]> {
    let file = target.file(path)?;
    // SAFETY: the bytes are only parsed, with checked bounds. If their owner cuts the file short,
    // SIGBUS ends the process that looks, which is apart from the tracer for such reasons.
    Ok(Box::leak(Box::new(unsafe { Mmap::map(&file) }?)))
}

/// The name that a file has, or had before it was deleted.
pub fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().trim_end_matches(" (deleted)").into()
}

/// The file that a binary's debug information was moved to, if it is of the same build.
pub fn debug_file(target: &Target, binary: &Binary) -> Option<Elf> {
    let id = binary.elf.build_id()?;
    let mut paths = vec![by_build_id(id)?];
    if let Some((name, _)) = link(&binary.elf, ".gnu_debuglink") {
        let beside = binary.path.parent()?;
        let mirror = Path::new(DEBUG_FILES).join(beside.strip_prefix("/").ok()?);
        paths.extend([beside.join(name), beside.join(".debug").join(name), mirror.join(name)]);
    }
    first_of_build(target, &paths, id)
}

/// The file in which `dwz` has put what several debug files have in common.
pub fn common_file(target: &Target, debug: &Elf) -> Option<Elf> {
    let (path, id) = link(debug, ".gnu_debugaltlink")?;
    first_of_build(target, &[path.into(), by_build_id(id)?], id)
}

fn first_of_build(target: &Target, paths: &[PathBuf], id: &[u8]) -> Option<Elf> {
    let mut found = paths.iter().filter_map(|path| Elf::parse(map(target, path).ok()?));
    found.find(|it| it.build_id() == Some(id))
}

fn by_build_id(id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_first()?;
    let mut path = format!("{DEBUG_FILES}/.build-id/{first:02x}/");
    rest.iter().take(64).try_for_each(|byte| write!(path, "{byte:02x}")).ok()?;
    Some((path + ".debug").into())
}

/// The path that a section begins with, and what follows it.
fn link(elf: &Elf, section: &str) -> Option<(&'static Path, &'static [u8])> {
    let mut parts = elf.section(section)?.bytes.splitn(2, |byte| *byte == 0);
    Some((Path::new(OsStr::from_bytes(parts.next()?)), parts.next()?))
}
