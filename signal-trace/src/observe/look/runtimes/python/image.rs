//! The file that has the interpreter in it: the executable, or a libpython.

use std::{fs::File, path::Path};

use object::{Object as _, ObjectSection as _, ReadCache};
use procfs::process::MMPermissions;

use crate::observe::look::target::Target;

/// `None` if the process is not Python.
pub fn find(target: &Target) -> Option<&Path> {
    let mut code = target
        .mappings
        .iter()
        .filter(|it| it.permissions.contains(MMPermissions::EXECUTE))
        .filter_map(|it| it.path.as_deref());
    let is_library = |path: &&Path| {
        let version = file_name(path).strip_prefix("libpython").unwrap_or_default();
        // `libpython3.so` only forwards to the real one.
        matches!(version.as_bytes(), [b'2'..=b'9', b'.', b'0'..=b'9', ..])
    };
    code.clone().find(is_library).or_else(|| {
        // Only its extension modules give away a program that has Python linked in.
        let is_inside =
            is_python(&target.exe) || code.any(|it| file_name(it).contains(".cpython-"));
        is_inside.then_some(&target.exe)
    })
}

pub fn is_python(exe: &Path) -> bool {
    let version = file_name(exe).trim_end_matches(" (deleted)").strip_prefix("python");
    version.is_some_and(|it| it.chars().next().is_none_or(|first| first.is_ascii_digit()))
}

pub fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// What its section headers say.
pub struct Sections {
    /// The size of the largest that holds variables.
    pub largest: u64,
    /// The address of `_PyRuntime`, in the versions that give it a section.
    pub runtime: Option<u64>,
}

pub fn sections(target: &Target, path: &Path, file: File) -> Option<Sections> {
    let file = ReadCache::new(file);
    let elf = object::File::parse(&file).ok()?;
    let has_variables = |name| matches!(name, ".bss" | ".PyRuntime");
    let variables = elf.sections().filter(|it| it.name().map_or(true, has_variables));
    let range = elf.section_by_name(".PyRuntime").and_then(|it| it.file_range());
    let runtime = range.and_then(|(offset, _)| {
        target.writable().filter(|it| it.path.as_deref() == Some(path)).find_map(|it| {
            let address = it.addresses.start.checked_add(offset.checked_sub(it.offset)?)?;
            it.addresses.contains(&address).then_some(address)
        })
    });
    Some(Sections { largest: variables.map(|it| it.size()).max().unwrap_or(0), runtime })
}
