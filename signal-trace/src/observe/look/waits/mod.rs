//! What threads wait for, in any language: the sockets, locks and processes behind their calls.

mod calls;
mod connections;
mod diag;
mod libuv;
mod owners;
mod sockets;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use nix::unistd::Pid;
use procfs::process::{FDInfo, FDTarget, Process};

pub use self::calls::Blocked;
use self::{
    libuv::Holders,
    owners::{End, Owners, party},
    sockets::{Socket, Sockets},
};
use super::target::{self, Task};
use crate::{
    model::{Connections, Name, Party, Resource, Wait},
    observe::host,
};

/// How many processes a chain of waits is followed through.
const CHAIN: u8 = 3;
/// The children, and the resources of each kind, that one wait lists.
const LISTED: usize = 4;

pub struct Waits {
    pid: u32,
    descriptors: BTreeMap<i32, FDInfo>,
    sockets: Sockets,
    owners: Owners,
    /// How many more processes may be followed from this one.
    chain: u8,
}

impl Waits {
    pub fn of(pid: u32) -> Self {
        let open = Process::new(pid.cast_signed()).and_then(|process| process.fd());
        let descriptors = open.into_iter().flatten().flatten().map(|it| (it.fd, it));
        Self {
            pid,
            descriptors: descriptors.collect(),
            sockets: Sockets::of(pid),
            owners: Owners::around(pid),
            chain: CHAIN,
        }
    }

    pub fn blocked(&self, task: &Task) -> Blocked {
        let function = || {
            let name =
                fs::read(format!("/proc/{}/wchan", task.tid)).ok().filter(|it| it != b"0")?;
            name.split(|byte| *byte == b'.').next().map(Name::from_bytes)
        };
        Blocked::of(task, &Pid::from_raw(self.pid.cast_signed()), function)
    }

    pub fn describe(&mut self, blocked: Blocked) -> Wait {
        match blocked {
            Blocked::Known(wait) => wait,
            Blocked::Io(descriptors) => Wait::Io { on: self.resources(descriptors, false) },
            Blocked::Epoll { descriptors, timer } => {
                let loops: BTreeSet<_> = descriptors.into_iter().collect();
                let polled = loops.into_iter().flat_map(|it| self.registered(it)).collect();
                Wait::EventLoop { on: self.resources(polled, true), timer, exact: false }
            }
            Blocked::KeptAlive(Holders { descriptors, timer, children, others }) => {
                let mut on = self.resources(descriptors, false);
                let children = self.children_where(|it| children.contains(&it)).into_iter();
                on.extend(children.map(|process| Resource::Child { process }));
                on.extend(others.into_iter().map(|it| Resource::Handle { what: it.into() }));
                Wait::EventLoop { on, timer, exact: true }
            }
            Blocked::FileLock(descriptor) => self.file_lock(descriptor).unwrap_or_default(),
            Blocked::Child(inner_pid) => self.children(inner_pid).unwrap_or_default(),
            // That is how some shells and inits wait for a child.
            Blocked::Signal => self.children(None).unwrap_or(Wait::Signal),
        }
    }

    /// All that it has open.
    pub fn connections(&mut self) -> Vec<Connections> {
        let inodes: BTreeSet<_> = self.descriptors.values().filter_map(socket_inode).collect();
        connections::group(inodes, &mut self.sockets, &mut self.owners)
    }

    /// An event loop's own pipes and counters are no reason for it to wait, and are left out.
    fn resources(&mut self, descriptors: Vec<i32>, is_a_loop: bool) -> Vec<Resource> {
        let descriptors: BTreeSet<_> = descriptors.into_iter().collect();
        let targets: Vec<_> =
            descriptors.iter().filter_map(|it| self.descriptors.get(it).cloned()).collect();
        let inodes = targets.iter().filter_map(socket_inode).collect();
        let connections = connections::group(inodes, &mut self.sockets, &mut self.owners);
        let mut others = Vec::new();
        for descriptor in &targets {
            if others.len() < LISTED {
                others
                    .extend(self.resource(descriptor, is_a_loop).filter(|it| !others.contains(it)));
            }
        }
        connections.into_iter().map(Resource::Connections).chain(others).collect()
    }

    /// `None` for a connection, since those are told of in groups.
    fn resource(&mut self, descriptor: &FDInfo, is_a_loop: bool) -> Option<Resource> {
        let other_end = match &descriptor.target {
            FDTarget::Path(path) => return Some(Resource::File { path: name_of(path) }),
            FDTarget::Pipe(_) => End::of(descriptor).map(End::opposite),
            FDTarget::Socket(inode) => match self.sockets.get(*inode)? {
                Socket::Listener(address) => return Some(Resource::Listener { address }),
                Socket::Pair { peer } => peer.map(End::Socket),
                Socket::Connection(_) => return None,
            },
            _ => return (!is_a_loop).then_some(Resource::Other),
        };
        let is_its_own = |end: &End| self.descriptors.values().any(|it| End::of(it) == Some(*end));
        match other_end.filter(|end| !is_its_own(end)) {
            Some(end) => {
                Some(Resource::Pipe { process: self.owners.of(end).and_then(|it| self.follow(it)) })
            }
            None => (!is_a_loop).then_some(Resource::Pipe { process: None }),
        }
    }

    fn registered(&self, epoll: i32) -> Vec<i32> {
        let info = self.info(epoll);
        let entries = info.lines().filter_map(|line| line.strip_prefix("tfd:"));
        entries.filter_map(|entry| entry.split_whitespace().next()?.parse().ok()).collect()
    }

    fn info(&self, descriptor: i32) -> String {
        fs::read_to_string(format!("/proc/{}/fdinfo/{descriptor}", self.pid)).unwrap_or_default()
    }

    fn file_lock(&self, descriptor: i32) -> Option<Wait> {
        let FDTarget::Path(path) = &self.descriptors.get(&descriptor)?.target else { return None };
        let info = self.info(descriptor);
        let inode = info.lines().find_map(|line| line.strip_prefix("ino:")).unwrap_or_default();
        let locks = fs::read_to_string("/proc/locks").unwrap_or_default();
        Some(Wait::FileLock {
            path: name_of(path),
            holder: lock_holder(&locks, self.pid, inode.trim()).and_then(|pid| self.follow(pid)),
        })
    }

    fn children(&self, inner_pid: Option<u32>) -> Option<Wait> {
        let children = self.children_where(|it| inner_pid.is_none_or(|inner| it == inner));
        (!children.is_empty()).then_some(Wait::Child { children })
    }

    /// The live ones, chosen by their pids in its own namespace.
    fn children_where(&self, is_wanted: impl Fn(u32) -> bool) -> Vec<Party> {
        let is_listed =
            |pid: &u32| target::task(*pid, *pid).is_some_and(|it| is_wanted(it.inner_tid));
        let pids = host::children_of(self.pid).into_iter().filter(is_listed);
        pids.filter_map(|pid| self.follow(pid)).take(LISTED).collect()
    }

    /// Another process, with its main thread's wait where that says something.
    fn follow(&self, pid: u32) -> Option<Party> {
        let wait = self.chain.checked_sub(1).zip(target::task(pid, pid)).map(|(chain, task)| {
            let mut waits = Self { chain, owners: self.owners.for_another(pid), ..Self::of(pid) };
            waits.describe(waits.blocked(&task))
        });
        let wait = wait.filter(|wait| wait.weight() > 0 || *wait == Wait::Time).map(Box::new);
        Some(Party { wait, ..party(pid)? })
    }
}

fn socket_inode(descriptor: &FDInfo) -> Option<u64> {
    if let FDTarget::Socket(inode) = descriptor.target { Some(inode) } else { None }
}

fn name_of(path: &std::path::Path) -> Name {
    Name::from_bytes(path.as_os_str().as_encoded_bytes())
}

/// In `/proc/locks`, the requests that a lock blocks follow it, marked `->` and with its number.
fn lock_holder(locks: &str, waiter: u32, inode: &str) -> Option<u32> {
    let entries = || locks.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let is_the_file = |file: &str| file.rsplit(':').next() == Some(inode);
    // The lock of an open file has no pid.
    let is_the_waiter = |pid: &str| pid == "-1" || pid.parse() == Ok(waiter);
    let number = entries().find_map(|entry| match entry[..] {
        [number, "->", _, _, _, pid, file, ..] if is_the_waiter(pid) && is_the_file(file) => {
            Some(number)
        }
        _ => None,
    })?;
    entries().find(|entry| entry.first() == Some(&number))?.get(4)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_locks_holder_is_the_one_that_the_waiter_is_queued_behind() {
        let locks = "1: POSIX  ADVISORY  WRITE 30 fe:00:77 0 9\n\
                     2: POSIX  ADVISORY  WRITE 31 fe:00:77 10 19\n\
                     2: -> POSIX  ADVISORY  WRITE 40 fe:00:77 10 19\n";
        assert_eq!(lock_holder(locks, 40, "77"), Some(31));
        assert_eq!([lock_holder(locks, 41, "77"), lock_holder(locks, 40, "7")], [None, None]);
    }
}
