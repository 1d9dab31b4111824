//! Reads the path given to `--cgroup`.

use std::path::{Component, Path, PathBuf};

use procfs::process::{MountInfo, Process};

use crate::observe::targets::CgroupTarget;

/// The inode that the kernel gives its first cgroup namespace.
const INITIAL_NAMESPACE: u64 = 0xEFFF_FFFB;

/// Takes a directory under a cgroup mount, or a path as `/proc/PID/cgroup` shows it.
pub fn cgroup_target(text: &str) -> Result<CgroupTarget, String> {
    if text.is_empty() {
        return Err("a path cannot be empty".into());
    }
    let given = Path::new(text);
    let path = within_hierarchy(given)
        .ok_or("it is not a cgroup: no cgroup filesystem is mounted there")?;
    let levels = path.components().filter_map(|component| match component {
        Component::Normal(level) => Some(crate::model::glob(&level.to_string_lossy())),
        _ => None,
    });
    let levels: Vec<_> = levels.collect::<Result<_, _>>()?;
    let path: Vec<_> = levels.iter().map(globset::Glob::glob).collect();
    Ok(CgroupTarget {
        label: format!("cgroup /{}", path.join("/")),
        levels,
        rooted: !super::has_left("cgroup", INITIAL_NAMESPACE),
    })
}

/// `None` for a file or directory that is something else.
fn within_hierarchy(given: &Path) -> Option<PathBuf> {
    let mounts = Process::myself().and_then(|process| process.mountinfo());
    let mounts: Vec<_> =
        mounts.into_iter().flatten().filter(|mount| mount.fs_type.starts_with("cgroup")).collect();
    let directory = given.canonicalize().unwrap_or_else(|_| given.into());
    let below = |mount: &MountInfo| {
        Some(Path::new(&mount.root).join(directory.strip_prefix(&mount.mount_point).ok()?))
    };
    mounts.iter().rev().find_map(below).or_else(|| {
        let relative = given.strip_prefix("/").unwrap_or(given);
        let is_cgroup = mounts.iter().any(|mount| mount.mount_point.join(relative).exists());
        (is_cgroup || !given.is_absolute() || !given.exists()).then(|| given.into())
    })
}
