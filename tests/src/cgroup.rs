//! Control groups that a test makes, and that take their processes with them.

use std::{
    fs,
    os::unix::process::CommandExt as _,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
};

use crate::Lab;

/// Empties and removes the cgroup `$0` once its input closes, which it does even if the test is killed.
const JANITOR: &str = r#"
    read -r _
    [ -e "$0/freezer.state" ] && echo THAWED >"$0/freezer.state"
    for attempt in $(seq 1000); do
        rmdir "$0" && exit
        kill -KILL $(cat "$0/cgroup.procs")
        sleep 0.02
    done
    exit 1
"#;

/// A cgroup of the test's own. Dropping it thaws and kills its members, and removes it.
pub struct Cgroup {
    path: PathBuf,
    janitor: Child,
}

impl Cgroup {
    /// A new cgroup in the v2 hierarchy.
    pub fn unified() -> Self {
        Self::under(&unified_mount().expect("cgroup2 is mounted"))
    }

    /// A new cgroup in whichever hierarchy has `controller`, v1 or v2.
    pub fn controlling(controller: &str) -> Self {
        if let Some(mount) = Self::legacy_mount(controller) {
            return Self::under(&mount);
        }
        let mount = unified_mount().expect("a cgroup hierarchy is mounted");
        fs::write(mount.join("cgroup.subtree_control"), format!("+{controller}"))
            .unwrap_or_else(|error| panic!("no {controller} controller: {error}"));
        Self::under(&mount)
    }

    /// A new cgroup whose members share `bytes` of memory and no swap.
    pub fn with_memory_limit(bytes: u64) -> Self {
        let cgroup = Self::controlling("memory");
        let (limit, swap) = match Self::legacy_mount("memory") {
            Some(_) => ("memory.limit_in_bytes", "memory.swappiness"),
            None => ("memory.max", "memory.swap.max"),
        };
        cgroup.set(limit, &bytes.to_string());
        if cgroup.path.join(swap).exists() {
            cgroup.set(swap, "0");
        }
        cgroup
    }

    /// A new cgroup below `parent`, under a name that no other test has.
    pub fn under(parent: &Path) -> Self {
        Self::at(parent.join(Lab::unique("signal-trace-test")))
    }

    /// A new cgroup at exactly this path.
    pub fn at(path: PathBuf) -> Self {
        fs::create_dir(&path).unwrap_or_else(|error| {
            panic!("cannot make {} (the tests need root): {error}", path.display())
        });
        let janitor = Command::new("sh")
            .args(["-c", JANITOR])
            .arg(&path)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("a shell");
        Self { path, janitor }
    }

    /// A new cgroup that is only for keeping track of processes.
    pub(crate) fn anywhere() -> Self {
        unified_mount().map_or_else(|| Self::controlling("pids"), |mount| Self::under(&mount))
    }

    /// Where the v1 hierarchy with `controller` is mounted, if it is.
    fn legacy_mount(controller: &str) -> Option<PathBuf> {
        find_mount(|kind, options| {
            kind == "cgroup" && options.split(',').any(|option| option == controller)
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes one of its control files.
    pub fn set(&self, file: &str, value: &str) {
        fs::write(self.path.join(file), value)
            .unwrap_or_else(|error| panic!("cannot set {file} to {value}: {error}"));
    }

    /// Moves a process in.
    pub fn admit(&self, pid: i32) {
        self.set("cgroup.procs", &pid.to_string());
    }

    /// The cgroup's live processes.
    pub fn members(&self) -> Vec<i32> {
        let pids = fs::read_to_string(self.path.join("cgroup.procs")).unwrap_or_default();
        pids.lines().flat_map(str::parse).filter(|&pid| pid > 0).collect()
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // Waiting closes its input.
        let removed = self.janitor.wait().is_ok_and(|status| status.success());
        assert!(removed || thread::panicking(), "cannot remove {}", self.path.display());
    }
}

fn unified_mount() -> Option<PathBuf> {
    find_mount(|kind, _| kind == "cgroup2")
}

fn find_mount(wanted: impl Fn(&str, &str) -> bool) -> Option<PathBuf> {
    let mounts = fs::read_to_string("/proc/mounts").expect("procfs is mounted");
    mounts.lines().find_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, path, kind, options, ..] if wanted(kind, options) => Some(path.into()),
        _ => None,
    })
}
