//! The one way to open an output: private, the caller's, through links and devices, and never over
//! an input or, unasked, over any other file.

use std::{
    fs::{self, File, Metadata, Permissions},
    io::{self, ErrorKind},
    os::{
        fd::{AsFd as _, BorrowedFd},
        unix::fs::{MetadataExt as _, OpenOptionsExt as _, PermissionsExt as _, fchown},
    },
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, bail, ensure};
use nix::unistd::{AccessFlags, Uid, eaccess};

const PRIVATE: u32 = 0o600;

/// The user and group that new files are given to: whoever called sudo.
#[derive(Clone, Copy, Default)]
pub struct Owner {
    uid: Option<u32>,
    gid: Option<u32>,
}

impl Owner {
    pub fn caller() -> Self {
        let (uid, gid) = crate::observe::host::sudo_caller();
        Self { uid, gid }
    }

    pub(super) fn receive(self, file: &File) -> io::Result<()> {
        match fchown(file, self.uid, self.gid) {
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

    /// Refuses to be one of the files that the run reads or starts.
    pub fn refuse_inputs(&self, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
        let own = fs::metadata(&self.path).ok().filter(|own| own.is_file() && !self.is_stdout());
        let is_own = |input: &Path| {
            own.as_ref().zip(fs::metadata(input).ok()).is_some_and(|(own, it)| is_same(own, &it))
        };
        ensure!(
            !inputs.into_iter().any(|input| is_own(input.as_ref())),
            "{} is an input of this run, such as a capture or the command; the output needs a file of its own",
            self.path.display()
        );
        Ok(())
    }

    /// Says now what [`Self::create`] would refuse, before any long work.
    pub fn check(&self) -> Result<()> {
        let path = self.path.display();
        if self.own_stream().is_some() {
            return Ok(());
        }
        self.check_links()?;
        match fs::metadata(&self.path) {
            Ok(found) if found.is_dir() => bail!("{path} is a directory"),
            Ok(found) if found.is_file() && !self.force => {
                bail!("{path} exists; --force overwrites it")
            }
            Ok(found) if !found.is_file() || self.path.is_symlink() => Ok(()),
            _ => {
                let folder = self.path.parent().filter(|folder| !folder.as_os_str().is_empty());
                eaccess(folder.unwrap_or(".".as_ref()), AccessFlags::W_OK)
                    .map_err(io::Error::from)
                    .with_context(|| format!("cannot create {path}"))
            }
        }
    }

    /// Root must not write wherever another user's link points.
    fn check_links(&self) -> Result<()> {
        /// As many as the kernel follows.
        const LINKS: usize = 40;
        let next = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
        for link in std::iter::successors(Some(self.path.clone()), next).take(LINKS) {
            let maker =
                link.symlink_metadata().ok().filter(Metadata::is_symlink).map(|it| it.uid());
            let is_trusted = |uid| {
                [Some(0), Some(Uid::effective().as_raw()), self.owner.uid].contains(&Some(uid))
            };
            ensure!(
                maker.is_none_or(is_trusted),
                "{} is a link that another user made; name the file itself",
                link.display()
            );
        }
        Ok(())
    }

    /// The tool's stdout or stderr, if that is what the path leads to, as `/dev/stdout` does.
    fn own_stream(&self) -> Option<File> {
        let copy = |stream: BorrowedFd<'_>| stream.try_clone_to_owned().ok().map(File::from);
        if self.is_stdout() {
            return copy(io::stdout().as_fd());
        }
        let target = fs::metadata(&self.path).ok().filter(|_| self.path.is_symlink())?;
        let streams = [copy(io::stdout().as_fd()), copy(io::stderr().as_fd())];
        streams
            .into_iter()
            .flatten()
            .find(|stream| stream.metadata().is_ok_and(|it| is_same(&it, &target)))
    }

    /// For its owner's eyes alone.
    pub fn create(&self) -> Result<File> {
        self.create_with(PRIVATE)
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
        if let Some(stream) = self.own_stream() {
            return Ok(stream);
        }
        let found = fs::metadata(&self.path).ok();
        let mut options = File::options();
        options.write(true).mode(mode);
        // A pipe or a device is written to, not replaced.
        if found.as_ref().is_some_and(|found| !found.is_file()) {
            return options.open(&self.path);
        }
        let file = if self.path.is_symlink() {
            options.create(true).truncate(true).open(&self.path)?
        } else {
            // A new file has our mode, and shares nothing with the old one's other names.
            if self.force && found.is_some() {
                fs::remove_file(&self.path)?;
            }
            options.create_new(true).open(&self.path)?
        };
        if mode == PRIVATE {
            // Some filesystems have no modes.
            let _ = file.set_permissions(Permissions::from_mode(PRIVATE));
        }
        self.owner.receive(&file)?;
        Ok(file)
    }
}

pub(super) fn is_same(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}
