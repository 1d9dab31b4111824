//! Who may have written the file. The tool runs as root, and the file holds commands.

use std::{
    fs::Metadata,
    os::unix::fs::{FileTypeExt as _, MetadataExt as _},
};

use nix::unistd::{Gid, Uid};

use crate::observe::host;

/// Why the file may be the work of someone other than root and the user, and how to mend that.
pub fn objection(file: &Metadata) -> Option<String> {
    let (caller, callers_group) = host::sudo_caller();
    let owners = [Some(0), Some(Uid::effective().as_raw()), caller];
    // Where each user has a group, the usual umask lets that group write.
    let groups = [Some(0), Some(Gid::effective().as_raw()), callers_group];
    // Anyone can write to /dev/null, and nothing comes of it.
    if file.file_type().is_char_device() {
        None
    } else if !owners.contains(&Some(file.uid())) {
        Some(format!("it belongs to uid {}, who is neither root nor you; chown it", file.uid()))
    } else if file.mode() & 0o002 != 0 {
        Some("any user can write to it; chmod o-w it".into())
    } else if file.mode() & 0o020 != 0 && !groups.contains(&Some(file.gid())) {
        Some(format!("group {} can write to it; chmod g-w it", file.gid()))
    } else {
        None
    }
}
