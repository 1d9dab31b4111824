//! Finds the process at the other end of a pipe or a connection.

use std::{
    fs,
    net::SocketAddr,
    os::unix::fs::MetadataExt as _,
    time::{Duration, Instant},
};

use foldhash::{HashMap, HashSet};
use procfs::process::{FDInfo, FDPermissions, FDTarget, Process};

use super::sockets::Sockets;
use crate::{
    model::{Name, Party},
    observe::host,
};

/// The kernel keeps no index of who holds what, so a search on a large host is cut short.
const SEARCH_TIME: Duration = Duration::from_millis(100);

/// One end of a pipe or a connection, by its inode.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum End {
    Socket(u64),
    Reading(u64),
    Writing(u64),
}

impl End {
    pub fn of(descriptor: &FDInfo) -> Option<Self> {
        match descriptor.target {
            FDTarget::Socket(inode) => Some(Self::Socket(inode)),
            FDTarget::Pipe(inode) if descriptor.mode().contains(FDPermissions::WRITE) => {
                Some(Self::Writing(inode))
            }
            FDTarget::Pipe(inode) => Some(Self::Reading(inode)),
            _ => None,
        }
    }

    /// The two ends of a pipe share an inode.
    pub fn opposite(self) -> Self {
        match self {
            Self::Reading(inode) => Self::Writing(inode),
            Self::Writing(inode) => Self::Reading(inode),
            Self::Socket(_) => self,
        }
    }
}

pub struct Owners {
    pid: u32,
    /// The processes whose descriptors have not been read, the likeliest last.
    unread: Option<Vec<u32>>,
    found: HashMap<End, u32>,
    time_left: Duration,
}

impl Owners {
    /// For a search among the processes other than `pid`.
    pub fn around(pid: u32) -> Self {
        Self { pid, unread: None, found: HashMap::default(), time_left: SEARCH_TIME }
    }

    /// For a process further down a chain of waits, which is worth less time.
    pub fn for_another(&self, pid: u32) -> Self {
        Self { time_left: self.time_left / 8, ..Self::around(pid) }
    }

    /// Who else has a pipe or a socket open.
    pub fn of(&mut self, end: End) -> Option<u32> {
        let began = Instant::now();
        let unread = self.unread.get_or_insert_with(|| candidates(self.pid));
        while !self.found.contains_key(&end)
            && began.elapsed() < self.time_left
            && let Some(pid) = unread.pop()
        {
            let open = Process::new(pid.cast_signed()).and_then(|process| process.fd());
            let open = open.into_iter().flatten().flatten();
            for descriptor in open.take_while(|_| began.elapsed() < self.time_left) {
                if let Some(end) = End::of(&descriptor) {
                    self.found.entry(end).or_insert(pid);
                }
            }
        }
        self.time_left = self.time_left.saturating_sub(began.elapsed());
        self.found.get(&end).copied()
    }

    /// The inode of a connection's other end, in another network namespace of this host.
    pub fn elsewhere(&mut self, local: SocketAddr, peer: SocketAddr) -> Option<u64> {
        let began = Instant::now();
        let namespace = |pid: u32| Some(fs::metadata(format!("/proc/{pid}/ns/net")).ok()?.ino());
        let mut seen: HashSet<_> = namespace(self.pid).into_iter().collect();
        // The routes are far cheaper to read than the sockets, and list the namespace's addresses.
        let has_address = |pid: &u32| {
            let routes =
                fs::read_to_string(format!("/proc/{pid}/net/fib_trie")).unwrap_or_default();
            peer.is_ipv6() || routes.contains(&format!("|-- {}\n", peer.ip()))
        };
        let pids = candidates(self.pid).into_iter().rev();
        let inode = pids
            .take_while(|_| began.elapsed() < self.time_left / 2)
            .filter(|pid| namespace(*pid).is_some_and(|it| seen.insert(it)))
            .filter(has_address)
            .find_map(|pid| Sockets::of(pid).other_end(local, peer));
        self.time_left = self.time_left.saturating_sub(began.elapsed());
        inode
    }
}

/// Every other process, with the target's children last and before them those nearest to it in pid.
fn candidates(target: u32) -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut pids: Vec<u32> =
        entries.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
    pids.retain(|pid| ![target, std::process::id()].contains(pid));
    pids.sort_by_key(|pid| std::cmp::Reverse(pid.abs_diff(target)));
    pids.extend(host::children_of(target));
    pids
}

pub fn party(pid: u32) -> Option<Party> {
    let name = fs::read(format!("/proc/{pid}/comm")).ok()?;
    Some(Party { pid, name: Name::from_bytes(name.trim_ascii_end()), wait: None })
}
