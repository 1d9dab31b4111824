//! Finds the captures among the paths that were given.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Error, Result, bail, ensure};
use walkdir::WalkDir;

use crate::{
    capture::{self, Header, Text},
    model::Name,
    show::words,
};

/// The skipped files of one folder that are named, besides those with a capture's name.
const NAMED: usize = 10;

pub(super) struct Input {
    pub path: PathBuf,
    /// The first, if several captures are joined in it.
    pub header: Header,
    /// A pipe cannot be opened again. Files are, since a folder can hold more than may be open.
    pub pipe: Option<Text>,
}

impl Input {
    fn open(path: &Path) -> Result<Self> {
        let is_stdin = path.as_os_str() == "-";
        let (header, text) =
            if is_stdin { Text::open(io::stdin())? } else { Text::open(File::open(path)?)? };
        Ok(Self { path: path.into(), header, pipe: (is_stdin || !path.is_file()).then_some(text) })
    }
}

pub(super) fn find(paths: &[PathBuf], notices: &mut Vec<String>) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    for path in paths {
        let found = if path.is_dir() {
            folder(path, notices)
        } else {
            Input::open(path).map(|it| vec![it])
        };
        inputs.extend(found.with_context(|| name(path).to_string())?);
    }
    Ok(inputs)
}

/// Tries every file below a folder, whatever its name. One that is no capture costs the folder
/// nothing: a recorder that was killed as it began a segment leaves such a file.
fn folder(root: &Path, notices: &mut Vec<String>) -> Result<Vec<Input>> {
    let (mut inputs, mut likely, mut others) = (Vec::new(), Vec::new(), Vec::new());
    for entry in WalkDir::new(root).min_depth(1).sort_by_file_name() {
        let (path, found) = match entry {
            Ok(entry) if entry.file_type().is_dir() => continue,
            Ok(entry) => (entry.path().to_owned(), open_unasked(entry.path())),
            Err(error) => {
                let path = error.path().unwrap_or(root).to_owned();
                let cause = error.into_io_error().unwrap_or(io::ErrorKind::Other.into());
                (path, Err(Error::new(cause)))
            }
        };
        match found.with_context(|| name(&path).to_string()) {
            Ok(input) => inputs.push(input),
            Err(error) if capture::is_capture_name(&path) => likely.push(error),
            Err(error) => others.push(error),
        }
    }
    let unnamed = others.len().saturating_sub(NAMED);
    let mut errors = likely.into_iter().chain(others.into_iter().take(NAMED));
    if inputs.is_empty() {
        let none = "this folder holds no capture";
        return Err(errors.next().map_or(Error::msg(none), |error| error.context(none)));
    }
    notices.extend(errors.map(|error| format!("Skipped {error:#}.")));
    if unnamed > 0 {
        let more = words::count(unnamed, "more file");
        notices.push(format!("Skipped {more} in {}, in which no capture was found.", name(root)));
    }
    Ok(inputs)
}

/// Opens only what cannot block, loop or lead out into the rest of the host's folders.
fn open_unasked(path: &Path) -> Result<Input> {
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        let what = if metadata.is_dir() { "a link to a folder" } else { "not a regular file" };
        bail!("it is {what}, and is read only if it is given by name");
    }
    ensure!(metadata.len() > 0, "it is empty");
    Input::open(path)
}

pub(super) fn name(path: &Path) -> Name {
    Name::from_bytes(path.as_os_str().as_encoded_bytes())
}
