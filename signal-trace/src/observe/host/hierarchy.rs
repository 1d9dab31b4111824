//! Lists the cgroups that hold this pid namespace's processes.

use std::{
    fs,
    os::unix::fs::MetadataExt as _,
    path::{Path, PathBuf},
};

use foldhash::HashMap;
use procfs::process::{MountInfo, Process};
use signal_trace_ebpf::config::LEGACY;

use super::{ROOT, is_nested};

/// The unified hierarchy, and version 1's for memory.
pub struct Hierarchies {
    /// Each one's top, with the mark of its ids.
    tops: Vec<(PathBuf, u64)>,
    /// Their tops are their roots, so a path in them is the one that the kernel would give.
    pub are_whole: bool,
}

impl Hierarchies {
    /// They are seen as PID 1 sees them where that is allowed: a container's own mount shows only itself.
    pub fn find() -> Self {
        let (root, process) = match fs::read_dir(ROOT) {
            Ok(_) => (Path::new(ROOT), Process::new(1)),
            Err(_) => (Path::new("/"), Process::myself()),
        };
        let mounts: Vec<_> = process.and_then(|it| it.mountinfo()).into_iter().flatten().collect();
        let unified = mounts.iter().find(|mount| mount.fs_type == "cgroup2");
        let memory = mounts
            .iter()
            .find(|mount| mount.fs_type == "cgroup" && mount.super_options.contains_key("memory"));
        let tops = [(unified, 0), (memory, LEGACY)].into_iter().filter_map(|(mount, mark)| {
            let top = mount?.mount_point.join(own_part(mount?, mark).unwrap_or_default());
            Some((root.join(top.strip_prefix("/").ok()?), mark))
        });
        let are_whole = !is_nested() && [unified, memory].iter().flatten().all(|it| it.root == "/");
        Self { tops: tops.collect(), are_whole }
    }

    pub fn has_legacy_memory(&self) -> bool {
        self.tops.iter().any(|(_, mark)| *mark == LEGACY)
    }

    /// Each cgroup's path, by the id that the kernel's records give it.
    pub fn walk(&self) -> HashMap<u64, String> {
        let mut found = HashMap::default();
        for (top, mark) in &self.tops {
            let mut directories = vec![(top.clone(), String::new())];
            while let Some((directory, path)) = directories.pop() {
                let Ok(metadata) = fs::metadata(&directory) else { continue };
                // A leaf has two links, and listing its many files would be most of the work.
                let entries = (metadata.nlink() > 2).then(|| fs::read_dir(&directory).ok());
                for entry in entries.flatten().into_iter().flatten().flatten() {
                    if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                        let path = format!("{path}/{}", entry.file_name().display());
                        directories.push((entry.path(), path));
                    }
                }
                found.insert(metadata.ino() | mark, path);
            }
        }
        found
    }
}

/// Inside a pid namespace, the part of a mount that belongs to it. What lies above supervises the
/// namespace as a whole, from outside.
fn own_part(mount: &MountInfo, mark: u64) -> Option<PathBuf> {
    let cgroups = Process::new(1).ok().filter(|_| is_nested())?.cgroups().ok()?;
    let own = cgroups.into_iter().find(|cgroup| match mark {
        LEGACY => cgroup.controllers.iter().any(|controller| controller == "memory"),
        _ => cgroup.hierarchy == 0,
    })?;
    let path = own.pathname.strip_suffix("init.scope").unwrap_or(&own.pathname);
    Path::new(path).strip_prefix(&mount.root).ok().map(PathBuf::from)
}
