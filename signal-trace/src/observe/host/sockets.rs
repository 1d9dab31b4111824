//! The sockets that a process holds.

use std::{
    os::unix::fs::MetadataExt as _,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use procfs::{
    net::{TcpNetEntry, TcpState, UnixState},
    process::{FDTarget, Process},
};

use crate::model::{Name, Network};

/// A namespace's tables are costly to read, so processes that stop together share one reading.
const FRESH_FOR: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) enum Socket {
    Listening(Name),
    Connection,
    /// UDP with no peer.
    UdpServer,
    /// UDP or TCP that is none of the above.
    OtherNetwork,
    UnixListening(Name),
}

impl Socket {
    pub fn listening_on(self) -> Option<Name> {
        match self {
            Self::Listening(address) | Self::UnixListening(address) => Some(address),
            Self::Connection | Self::UdpServer | Self::OtherNetwork => None,
        }
    }

    pub fn network(&self) -> Network {
        match self {
            Self::Listening(_) | Self::UdpServer => Network::Server,
            Self::Connection | Self::OtherNetwork => Network::Client,
            Self::UnixListening(_) => Network::None,
        }
    }
}

/// Sockets by inode.
type Table = HashMap<u64, Socket>;

#[derive(Default)]
pub(super) struct Sockets {
    /// By network namespace.
    tables: HashMap<u64, (Instant, Table)>,
}

impl Sockets {
    /// `None` if its descriptors cannot be read.
    pub fn of(&mut self, process: &Process) -> Option<Vec<Socket>> {
        let descriptors = process.fd().ok()?.flatten();
        let inodes: Vec<_> =
            descriptors
                .filter_map(|fd| {
                    if let FDTarget::Socket(inode) = fd.target { Some(inode) } else { None }
                })
                .collect();
        if inodes.is_empty() {
            return Some(Vec::new());
        }
        let namespace = std::fs::metadata(format!("/proc/{}/ns/net", process.pid)).ok()?.ino();
        self.forget_stale();
        let (_, table) = self.tables.entry(namespace).or_insert_with(|| {
            let table = table(process);
            (Instant::now(), table)
        });
        Some(inodes.iter().filter_map(|inode| table.get(inode).cloned()).collect())
    }

    fn forget_stale(&mut self) {
        self.tables.retain(|_, (read, _)| read.elapsed() < FRESH_FOR);
    }
}

/// The connections that wait to be accepted at these TCP addresses, in the network namespace of `pid`.
pub fn unaccepted(pid: u32, addresses: &[Name]) -> u32 {
    let Ok(process) = Process::new(pid.cast_signed()) else { return 0 };
    let listeners = tcp(&process).filter(|entry| entry.state == TcpState::Listen);
    // A listener's receive queue is counted in connections.
    listeners.filter(|entry| addresses.contains(&address(entry))).map(|entry| entry.rx_queue).sum()
}

fn tcp(process: &Process) -> impl Iterator<Item = TcpNetEntry> {
    [process.tcp(), process.tcp6()].into_iter().flatten().flatten()
}

fn address(entry: &TcpNetEntry) -> Name {
    entry.local_address.to_string().as_str().into()
}

fn table(process: &Process) -> Table {
    let tcp = tcp(process).map(|entry| {
        let socket = match entry.state {
            TcpState::Listen => Socket::Listening(address(&entry)),
            TcpState::Established | TcpState::CloseWait => Socket::Connection,
            _ => Socket::OtherNetwork,
        };
        (entry.inode, socket)
    });
    let udp = [process.udp(), process.udp6()].into_iter().flatten().flatten().map(|entry| {
        (
            entry.inode,
            if entry.remote_address.port() == 0 { Socket::UdpServer } else { Socket::OtherNetwork },
        )
    });
    let unix = process.unix().into_iter().flatten().filter_map(|entry| {
        let listens = entry.state == UnixState::UNCONNECTED
            && i32::from(entry.socket_type) == libc::SOCK_STREAM;
        let path = entry.path.filter(|_| listens)?;
        Some((entry.inode, Socket::UnixListening(path.to_string_lossy().as_ref().into())))
    });
    tcp.chain(udp).chain(unix).collect()
}
