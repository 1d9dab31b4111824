//! Creates the files that the tool writes: private, the caller's, and never over another unasked.

use std::{
    fs::{
        File, {self},
    },
    io::{
        ErrorKind, {self},
    },
    os::{
        fd::AsFd as _,
        unix::fs::{OpenOptionsExt as _, fchown},
    },
    path::PathBuf,
};

use anyhow::{Context as _, Result, bail};
use nix::unistd::{AccessFlags, eaccess};

/// The user and group that new files are given to: whoever called sudo.
#[derive(Clone, Copy, Default)]
pub struct Owner(Option<u32>, Option<u32>);

impl Owner {
    pub fn caller() -> Self {
        let (uid, gid) = crate::observe::host::sudo_caller();
        Self(uid, gid)
    }

    pub(super) fn receive(self, file: &File) -> io::Result<()> {
        match fchown(file, self.0, self.1) {
            // Some filesystems have no owners, and the capture matters more.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
            result => result,
        }
    }
}

pub struct OutputFile {
    /// `-` is stdout.
    pub path: PathBuf,
    pub force: bool,
    pub owner: Owner,
}

impl OutputFile {
    pub fn is_stdout(&self) -> bool {
        self.path.as_os_str() == "-"
    }

    /// Says now what [`Self::create`] would refuse, before any long work.
    pub fn check(&self) -> Result<()> {
        let path = self.path.display();
        match fs::metadata(&self.path) {
            _ if self.is_stdout() => Ok(()),
            Ok(found) if found.is_dir() => bail!("{path} is a directory"),
            Ok(found) if found.is_file() && !self.force => {
                bail!("{path} exists; --force overwrites it")
            }
            Ok(found) if !found.is_file() => Ok(()),
            _ => {
                let folder = self
                    .path
                    .parent()
                    .filter(|folder| !folder.as_os_str().is_empty())
                    .unwrap_or(".".as_ref());
                eaccess(folder, AccessFlags::W_OK)
                    .map_err(io::Error::from)
                    .with_context(|| format!("cannot create {path}"))
            }
        }
    }

    /// For its owner's eyes alone.
    pub fn create(&self) -> Result<File> {
        self.create_with(0o600)
    }

    /// For a CI server to collect, as whatever user.
    pub fn create_readable(&self) -> Result<File> {
        self.create_with(0o666)
    }

    fn create_with(&self, mode: u32) -> Result<File> {
        self.check()?;
        self.open(mode).with_context(|| format!("cannot create {}", self.path.display()))
    }

    fn open(&self, mode: u32) -> io::Result<File> {
        if self.is_stdout() {
            return Ok(io::stdout().as_fd().try_clone_to_owned()?.into());
        }
        // A pipe or a device is written to, not replaced.
        if fs::metadata(&self.path).is_ok_and(|found| !found.is_file()) {
            return File::options().write(true).open(&self.path);
        }
        // A new file has our mode, and root follows no link that someone else has planted.
        if self.force && self.path.symlink_metadata().is_ok() {
            fs::remove_file(&self.path)?;
        }
        let file = File::options().write(true).create_new(true).mode(mode).open(&self.path)?;
        self.owner.receive(&file)?;
        Ok(file)
    }
}
