//! Reads the path given to `--cgroup`.

use std::{
    os::unix::fs::MetadataExt as _,
    path::{Component, Path, PathBuf},
};

use procfs::process::Process;

use crate::targets::{self, CgroupTarget};

/// The inode that the kernel gives its first cgroup namespace.
const INITIAL_NAMESPACE: u64 = 0xEFFF_FFFB;

/// Takes a directory under a cgroup mount, or a path as `/proc/PID/cgroup` shows it.
pub fn cgroup_target(text: &str) -> Result<CgroupTarget, String> {
    if text.is_empty() {
        return Err("a path cannot be empty".into());
    }
    let given = Path::new(text);
    let path = under_mount(&given.canonicalize().unwrap_or_else(|_| given.into()))
        .unwrap_or_else(|| given.into());
    let levels = path.components().filter_map(|component| match component {
        Component::Normal(level) => Some(targets::glob(&level.to_string_lossy())),
        _ => None,
    });
    let namespace = std::fs::metadata("/proc/self/ns/cgroup").map(|link| link.ino());
    Ok(CgroupTarget {
        levels: levels.collect::<Result<_, _>>()?,
        rooted: namespace.map_or(true, |inode| inode == INITIAL_NAMESPACE),
    })
}

/// The path within its hierarchy of a directory under a cgroup mount.
fn under_mount(directory: &Path) -> Option<PathBuf> {
    let mounts = Process::myself()
        .and_then(|process| process.mountinfo())
        .ok()?;
    mounts
        .into_iter()
        .filter(|mount| {
            mount.fs_type.starts_with("cgroup") && directory.starts_with(&mount.mount_point)
        })
        .max_by_key(|mount| mount.mount_point.as_os_str().len())
        .and_then(|mount| {
            Some(Path::new(&mount.root).join(directory.strip_prefix(&mount.mount_point).ok()?))
        })
}
