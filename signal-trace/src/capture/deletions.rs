//! Tells at once when files leave a folder, so that an idle recorder need not keep looking.

use std::{io, path::Path, sync::Arc, thread, time::Duration};

use nix::sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify};

/// The time that a clean-up gets to remove the folder too, before a new file is in its way.
const CLEAN_UP: Duration = Duration::from_millis(300);

pub(super) struct Deletions(Arc<Inotify>);

impl Deletions {
    pub fn start(mut tell: impl FnMut() + Send + 'static) -> io::Result<Self> {
        let inotify = Arc::new(Inotify::init(InitFlags::IN_CLOEXEC)?);
        let theirs = Arc::clone(&inotify);
        thread::Builder::new().name("deletions".into()).spawn(move || {
            while matches!(theirs.read_events(), Ok(_) | Err(nix::Error::EINTR)) {
                thread::sleep(CLEAN_UP);
                tell();
            }
        })?;
        Ok(Self(inotify))
    }

    /// Where this fails, the next write or heartbeat notices instead.
    pub fn watch(&self, folder: &Path) {
        let _ =
            self.0.add_watch(folder, Flags::IN_DELETE | Flags::IN_MOVED_FROM | Flags::IN_MOVE_SELF);
    }
}
