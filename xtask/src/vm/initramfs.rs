//! The guest's whole file system.

use std::{
    fs::{self, File},
    io::Cursor,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use cpio::NewcBuilder;

const DIRECTORY: u32 = 0o040_755;
const EXECUTABLE: u32 = 0o100_755;

/// Writes an archive with `programs` in `/bin`, whose init runs the shell `command`.
pub fn write(path: &Path, programs: &[(&str, PathBuf)], command: &str) -> Result<()> {
    let entry = |name: &str, mode, data| (NewcBuilder::new(name).mode(mode), Cursor::new(data));
    let mut entries = vec![
        entry("init", EXECUTABLE, include_bytes!("init.sh").to_vec()),
        entry("command", EXECUTABLE, command.into()),
        entry("bin", DIRECTORY, Vec::new()),
    ];
    for (name, source) in programs {
        let data = fs::read(source).with_context(|| format!("cannot read {}", source.display()))?;
        entries.push(entry(&format!("bin/{name}"), EXECUTABLE, data));
    }
    cpio::write_cpio(entries.into_iter(), File::create(path)?)?;
    Ok(())
}
