//! Says which folder a process works in. One that dies of its signal is gone before procfs can be read.

use aya_ebpf::{helpers::generated::bpf_probe_read_kernel, macros::map, maps::PerCpuArray};
use signal_trace_ebpf::{
    config::{Priority, TEXT_BYTES},
    record::{Folder, Id},
};

use crate::{
    kernel::{Pointer, Probed, size},
    loaded,
    matcher::{OWNERS, Text},
    ring,
    task::Task,
};

/// The names and the mounts that a path may pass through.
const STEPS: usize = 32;
/// The room for most paths, in bytes.
const SHORT: usize = 64;

/// A walk from a folder up to its process's root.
#[repr(C)]
struct Walk {
    at: Path,
    root: Path,
    /// The length of the names so far.
    length: usize,
}

/// The addresses of a `vfsmount` and a `dentry`.
#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
struct Path {
    mount: u64,
    dentry: u64,
}

#[map]
static WALK: PerCpuArray<Walk> = PerCpuArray::with_max_entries(OWNERS, 0);

#[repr(C)]
struct WithNames<const BYTES: usize> {
    folder: Folder,
    names: [u8; BYTES],
}

/// Sends nothing for a path that is too deep or too long. A [global function](crate::verifier), so
/// it takes its caller's [`Owner`](crate::matcher::Owner) as a number.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn send_folder(owner: u32, task: u64, pid: u32) -> u32 {
    record(owner, Task(Probed::new(task)), pid).is_some().into()
}

#[inline(always)]
fn record(owner: u32, task: Task<Probed>, pid: u32) -> Option<()> {
    let id = task.process()?.id(pid);
    let fs = task.0.follow(loaded!(LAYOUT.task_fs))?;
    let path = |offset: u32| Path {
        mount: fs.skip(offset.into()).read(loaded!(LAYOUT.path_mount)),
        dentry: fs.skip(offset.into()).read(loaded!(LAYOUT.path_dentry)),
    };
    *walk(owner)? =
        Walk { at: path(loaded!(LAYOUT.fs_cwd)), root: path(loaded!(LAYOUT.fs_root)), length: 0 };
    (0..STEPS).find(|_| climb(owner) == 0)?;
    let (length, names) = (walk(owner)?.length, Text::numbered(owner)?);
    if length <= SHORT {
        send::<SHORT>(id, &names, length);
    } else if length <= TEXT_BYTES {
        send::<TEXT_BYTES>(id, &names, length);
    }
    Some(())
}

#[inline(always)]
fn walk(owner: u32) -> Option<&'static mut Walk> {
    // SAFETY: it is valid for the whole run, and belongs to this program on this CPU.
    WALK.get_ptr_mut(owner).map(|walk| unsafe { &mut *walk })
}

/// Takes one step up, and returns 0 at the top. Another global function.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn climb(owner: u32) -> u32 {
    let Some((walk, mut names)) = walk(owner).zip(Text::numbered(owner)) else {
        return 0;
    };
    if walk.at == walk.root {
        return 0;
    }
    let (inner, dentry) = (Probed::new(walk.at.mount), Probed::new(walk.at.dentry));
    if inner.read::<u64>(loaded!(LAYOUT.vfsmount_root)) == dentry.address() {
        let offset = u64::from(loaded!(LAYOUT.mount_inner));
        let mount = inner.skip(offset.wrapping_neg());
        let parent = mount.member(loaded!(LAYOUT.mount_parent));
        let dentry = mount.read(loaded!(LAYOUT.mount_point));
        walk.at = Path { mount: parent.skip(offset).address(), dentry };
        return (parent.address() != mount.address()).into();
    }
    names.length = walk.length;
    names.push(dentry.read(loaded!(LAYOUT.dentry_name)));
    (walk.length, walk.at.dentry) = (names.length, dentry.read(loaded!(LAYOUT.dentry_parent)));
    1
}

#[inline(always)]
fn send<const BYTES: usize>(id: Id, names: &Text, length: usize) {
    ring::send(Priority::Ordinary, |record: &mut WithNames<BYTES>| {
        record.folder.header = ring::header(Folder::KIND, length.try_into().unwrap_or(u32::MAX));
        record.folder.id = id;
        // SAFETY: the size is the field's, and the text's buffer is longer.
        unsafe {
            let field = record.names.as_mut_ptr().cast();
            bpf_probe_read_kernel(field, size::<[u8; BYTES]>(), names.as_ptr().cast());
        }
    });
}
