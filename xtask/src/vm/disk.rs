//! The guests' disks, which are kept in the cache.

use std::{
    fs,
    hash::{DefaultHasher, Hash as _, Hasher as _},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use crate::host;

/// What a script takes from the caller's environment.
const KEPT: &[&str] = &["PATH", "http_proxy", "https_proxy"];

/// The folder in which `script` has been run as root with these arguments, now or before.
pub fn fetch(cache: &Path, script: &str, arguments: &[&str]) -> Result<PathBuf> {
    let mut recipe = DefaultHasher::new();
    script.hash(&mut recipe);
    let folder = cache.join(format!("{}-{:016x}", arguments.join("-"), recipe.finish()));
    if !folder.exists() {
        eprintln!("making {}", folder.display());
        // Beside the folder, so that a rename makes it appear whole.
        let scratch = tempfile::tempdir_in(cache)?;
        let mut sh = host::as_root("sh", KEPT);
        sh.args(["-c", script, "disk.sh"]).args(arguments).current_dir(&scratch);
        host::run(&mut sh, "making the guest")?;
        fs::rename(&scratch, &folder)?;
    }
    Ok(folder)
}

/// Copies the disk in such a folder, for a guest to write on.
pub fn copy(folder: &Path, to: &Path) -> Result<()> {
    host::run(Command::new("cp").arg(folder.join("disk")).arg(to), "copying the disk")
}
