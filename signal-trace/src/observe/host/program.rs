//! What a process runs: its program, its script and its runtime.

use std::{
    fs::File,
    os::unix::{ffi::OsStrExt as _, fs::MetadataExt as _},
};

use foldhash::HashMap;
use object::{Object as _, ObjectSection as _, ReadCache};
use procfs::process::Process;

use super::read;
use crate::model::{Program, Runtime, interpreter};

/// The executables whose runtime is remembered.
const CACHE: usize = 1024;
/// The most read-only data that is searched for a runtime's traces.
const SEARCHED: u64 = 32 << 20;

pub(super) struct Programs {
    keep_arguments: bool,
    /// By device and inode.
    runtimes: HashMap<(u64, u64), Option<Runtime>>,
}

impl Programs {
    pub fn new(keep_arguments: bool) -> Self {
        Self { keep_arguments, runtimes: HashMap::default() }
    }

    pub fn of(&mut self, process: &Process, comm: &str) -> Program {
        let exe = process.exe().ok();
        let name = exe
            .as_ref()
            .and_then(|exe| exe.file_name())
            .map_or(comm.as_bytes(), |name| name.as_bytes());
        let name = name.strip_suffix(b" (deleted)").unwrap_or(name);
        let command_line = read(process, "cmdline").unwrap_or_default();
        let mut program = interpreter::program(name, &command_line, self.keep_arguments);
        if !interpreter::is_interpreter(program.name.raw()) {
            program.runtime = self.compiled(process);
            program.packaged =
                exe.is_some_and(|exe| interpreter::is_packaged(exe.as_os_str().as_bytes()));
        }
        program
    }

    fn compiled(&mut self, process: &Process) -> Option<Runtime> {
        let exe = process.open_relative("exe").ok()?;
        let metadata = exe.metadata().ok()?;
        if self.runtimes.len() >= CACHE {
            self.runtimes.clear();
        }
        *self.runtimes.entry((metadata.dev(), metadata.ino())).or_insert_with(|| inspect(exe))
    }
}

fn inspect(exe: File) -> Option<Runtime> {
    let cache = ReadCache::new(exe);
    let elf = object::File::parse(&cache).ok()?;
    if elf.section_by_name(".go.buildinfo").is_some() {
        return Some(Runtime::Go);
    }
    // Stripping removes the compiler's name, but not the standard library's messages.
    let constants = elf.section_by_name(".rodata").filter(|section| section.size() <= SEARCHED)?;
    let is_rust = memchr::memmem::find(constants.data().ok()?, b"RUST_BACKTRACE").is_some();
    Some(if is_rust { Runtime::Rust } else { Runtime::C })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_rust_from_c() {
        let runtime = |path| inspect(File::open(path).unwrap());
        assert_eq!(runtime("/proc/self/exe"), Some(Runtime::Rust));
        assert_eq!(runtime("/bin/sh"), Some(Runtime::C));
        assert_eq!(runtime("/proc/self/status"), None);
    }
}
