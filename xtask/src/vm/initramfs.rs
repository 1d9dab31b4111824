//! The files that a guest boots with.

use std::{
    fs,
    io::Cursor,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use cpio::NewcBuilder;
use tempfile::NamedTempFile;

const DIRECTORY: u32 = 0o040_755;
const EXECUTABLE: u32 = 0o100_755;

/// Writes a new archive in `folder`, with the scripts `/init` and `/command`, and `files` in `/bin`.
pub fn write(folder: &Path, init: &str, files: &[(&str, &Path)], command: &str) -> Result<PathBuf> {
    let entry = |name: &str, mode, data| (NewcBuilder::new(name).mode(mode), Cursor::new(data));
    let mut entries = vec![
        entry("init", EXECUTABLE, init.as_bytes().to_vec()),
        entry("command", EXECUTABLE, command.into()),
        entry("bin", DIRECTORY, Vec::new()),
    ];
    for (name, source) in files {
        let data = fs::read(source).with_context(|| format!("cannot read {}", source.display()))?;
        entries.push(entry(&format!("bin/{name}"), EXECUTABLE, data));
    }
    let (archive, path) = NamedTempFile::new_in(folder)?.keep()?;
    cpio::write_cpio(entries.into_iter(), archive)?;
    Ok(path)
}
