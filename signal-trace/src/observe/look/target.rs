//! The process that is looked into: its memory, its files and its threads.

use std::{
    fs::{self, File},
    ops::Range,
    os::fd::AsRawFd as _,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use nix::{
    fcntl::{OFlag, OpenHow, ResolveFlag, openat2},
    unistd::Pid,
};
use procfs::process::{MMPermissions, MMapPath, Process};

use super::{
    memory::Memory,
    registers::{self, Registers},
};
use crate::model::Name;

/// Several times the largest writable segment of a real interpreter.
const LARGEST_SEGMENT: u64 = 16 << 20;
const MOST_SEGMENTS: usize = 4;

pub struct Target {
    /// The id of a thread that is alive, which is the process's unless its first thread has exited.
    pub pid: u32,
    pub memory: Box<dyn Memory>,
    /// As its own root has it.
    pub exe: PathBuf,
    /// In order of address.
    pub mappings: Vec<Mapping>,
    /// The main thread first, if it is alive.
    pub tasks: Vec<Task>,
}

#[derive(Clone, Debug)]
pub struct Mapping {
    pub addresses: Range<u64>,
    /// Where in its file it begins.
    pub offset: u64,
    pub permissions: MMPermissions,
    /// As the process's own root has it. That of a deleted file ends in ` (deleted)`.
    pub path: Option<PathBuf>,
}

/// A thread, as the kernel knows it.
#[derive(Clone, Debug)]
pub struct Task {
    pub tid: u32,
    /// Its id in its own pid namespace, which is what its runtime has stored.
    pub inner_tid: u32,
    pub name: Name,
    pub is_running: bool,
    /// The system call that it is blocked in.
    pub call: Option<Call>,
    pub registers: Option<Registers>,
}

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub number: i64,
    pub arguments: [u64; 6],
}

impl Target {
    pub fn open(pid: u32) -> Result<Self> {
        let process = Process::new(pid.cast_signed())?;
        let mut tasks: Vec<_> =
            process.tasks()?.flatten().filter_map(|it| task(pid, it.tid.cast_unsigned())).collect();
        let running: Vec<_> = tasks.iter_mut().filter(|task| task.is_running).collect();
        let tids: Vec<_> = running.iter().map(|task| task.tid).collect();
        for (task, registers) in running.into_iter().zip(registers::of_running(&tids)) {
            task.registers = registers;
        }
        let pid = tasks.first().context("it has exited")?.tid;
        let process = Process::new(pid.cast_signed())?;
        let mappings = process.maps()?.into_iter().map(|it| Mapping {
            addresses: it.address.0..it.address.1,
            offset: it.offset,
            permissions: it.perms,
            path: if let MMapPath::Path(path) = it.pathname { Some(path) } else { None },
        });
        let memory = Box::new(Pid::from_raw(pid.cast_signed()));
        Ok(Self { pid, memory, exe: process.exe()?, mappings: mappings.collect(), tasks })
    }

    /// A thread that dies gives up its memory first, and then its descriptors and namespaces. The
    /// process may live on for long after that, and what is read of it meanwhile is incomplete.
    pub fn is_gone(&self) -> bool {
        fs::read_link(format!("/proc/{}/exe", self.pid)).is_err()
    }

    pub fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        let index = self.mappings.partition_point(|it| it.addresses.end <= address);
        self.mappings.get(index).filter(|it| it.addresses.contains(&address))
    }

    pub fn task(&self, inner_tid: u32) -> Option<&Task> {
        self.tasks.iter().find(|task| task.inner_tid == inner_tid)
    }

    pub fn writable(&self) -> impl Iterator<Item = &Mapping> {
        self.mappings.iter().filter(|it| it.permissions.contains(MMPermissions::WRITE))
    }

    /// Where the variables of a file are: its writable mappings, the last with the nameless one that holds the rest of `.bss`.
    pub fn statics(&self, image: &Path) -> Vec<Range<u64>> {
        let mut ranges: Vec<Range<u64>> = Vec::new();
        let mut follows_image = false;
        for mapping in self.writable() {
            let Range { start, end } = mapping.addresses;
            let is_image = mapping.path.as_deref() == Some(image);
            let is_rest = follows_image && mapping.path.is_none();
            match ranges.last_mut() {
                Some(last) if last.end == start && (is_image || is_rest) => last.end = end,
                _ if is_image => ranges.push(start..end),
                _ => {}
            }
            follows_image = is_image;
        }
        ranges.truncate(MOST_SEGMENTS);
        for range in &mut ranges {
            range.end = range.end.min(range.start.saturating_add(LARGEST_SEGMENT));
        }
        ranges
    }

    /// Opens a regular file under the process's own root, which no link can lead out of. Its
    /// executable opens even if it has been deleted.
    pub fn file(&self, path: &Path) -> Result<File> {
        if path == self.exe {
            return Ok(File::open(format!("/proc/{}/exe", self.pid))?);
        }
        let root = File::open(format!("/proc/{}/root", self.pid))?;
        let how = OpenHow::new().flags(OFlag::O_PATH).resolve(ResolveFlag::RESOLVE_IN_ROOT);
        let found = File::from(openat2(root, path, how)?);
        // Opening a device or a FIFO would be more than looking.
        ensure!(found.metadata()?.is_file(), "{} is no regular file", path.display());
        Ok(File::open(format!("/proc/self/fd/{}", found.as_raw_fd()))?)
    }
}

/// `None` for a thread that has exited.
pub fn task(pid: u32, tid: u32) -> Option<Task> {
    let read = |file| fs::read(format!("/proc/{pid}/task/{tid}/{file}")).ok();
    let status = String::from_utf8_lossy(&read("status")?).into_owned();
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    if field("State:\t").starts_with(['Z', 'X']) {
        return None;
    }
    let call = String::from_utf8(read("syscall").unwrap_or_default()).ok()?;
    let mut words = call.split_whitespace();
    let number = words.next().and_then(|number| number.parse().ok());
    let values: Vec<_> =
        words.filter_map(|it| u64::from_str_radix(it.get(2..)?, 16).ok()).collect();
    Some(Task {
        tid,
        inner_tid: field("NSpid:")
            .rsplit('\t')
            .next()
            .and_then(|it| it.parse().ok())
            .unwrap_or(tid),
        name: Name::from_bytes(read("comm")?.trim_ascii_end()),
        is_running: call.starts_with("running"),
        call: number
            .zip(values.first_chunk())
            .map(|(number, &arguments)| Call { number, arguments }),
        registers: values.last_chunk().map(|&[sp, pc]| Registers {
            pc,
            sp,
            ..Registers::default()
        }),
    })
}
