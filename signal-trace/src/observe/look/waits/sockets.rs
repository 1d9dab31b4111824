//! What each socket of a network namespace is: for a connection, its direction, peer and state.

use std::{
    cell::OnceCell,
    net::{IpAddr, SocketAddr},
};

use foldhash::HashMap;
use netlink_packet_sock_diag::inet::nlas::TcpInfo;
use procfs::{
    net::{TcpNetEntry, TcpState, UnixNetEntry, UnixState},
    process::Process,
};

use super::diag::Diag;
use crate::model::{Connections, Direction, Flow, Name};

/// The lowest port that Linux gives, by default, to an outgoing connection.
const FIRST_EPHEMERAL: u16 = 32_768;
/// No client's port is below this, even behind NAT.
const FIRST_UNPRIVILEGED: u16 = 1024;

#[derive(Clone)]
pub enum Socket {
    Listener(Name),
    Connection(Connection),
    /// A Unix socket that has no name at either end, with the inode of the other.
    Pair {
        peer: Option<u64>,
    },
}

#[derive(Clone)]
pub struct Connection {
    /// As a group of one, with no process yet.
    pub told: Connections,
    pub other_end: OtherEnd,
}

#[derive(Clone, Copy)]
pub enum OtherEnd {
    Inode(u64),
    /// Not in this namespace, but at a private address, so perhaps in another on this host.
    Nearby {
        local: SocketAddr,
        peer: SocketAddr,
    },
    Away,
}

pub struct Sockets {
    pid: u32,
    tcp: OnceCell<TcpTable>,
    unix: OnceCell<HashMap<u64, UnixNetEntry>>,
    diag: OnceCell<Option<Diag>>,
    known: HashMap<u64, Option<Socket>>,
}

#[derive(Default)]
struct TcpTable {
    by_inode: HashMap<u64, TcpNetEntry>,
    /// Inodes, by local address and then by peer.
    connections: HashMap<(SocketAddr, SocketAddr), u64>,
    /// By port.
    listeners: HashMap<u16, u64>,
}

impl Sockets {
    /// Those in the namespace of a process. Nothing is read before it is needed.
    pub fn of(pid: u32) -> Self {
        let (tcp, unix, diag, known) = Default::default();
        Self { pid, tcp, unix, diag, known }
    }

    pub fn get(&mut self, inode: u64) -> Option<Socket> {
        if !self.known.contains_key(&inode) {
            let socket = self.tcp_socket(inode).or_else(|| self.unix_socket(inode));
            self.known.insert(inode, socket);
        }
        self.known[&inode].clone()
    }

    /// The inode of a connection's other end, if that is here. Until it is accepted, it is the listener's.
    pub fn other_end(&self, local: SocketAddr, peer: SocketAddr) -> Option<u64> {
        match self.tcp().connections.get(&(peer, local))? {
            0 => self.tcp().listeners.get(&peer.port()).copied(),
            inode => Some(*inode),
        }
    }

    fn tcp(&self) -> &TcpTable {
        self.tcp.get_or_init(|| {
            let (mut table, process) = (TcpTable::default(), Process::new(self.pid.cast_signed()));
            for entry in process.iter().flat_map(|it| [it.tcp(), it.tcp6()]).flatten().flatten() {
                if entry.state == TcpState::Listen {
                    table.listeners.insert(entry.local_address.port(), entry.inode);
                } else {
                    table.connections.insert(ends(&entry), entry.inode);
                }
                table.by_inode.insert(entry.inode, entry);
            }
            table
        })
    }

    fn diag(&self) -> Option<&Diag> {
        self.diag.get_or_init(|| Diag::open(self.pid)).as_ref()
    }

    fn tcp_socket(&self, inode: u64) -> Option<Socket> {
        let entry = self.tcp().by_inode.get(&inode)?;
        let (local, peer) = ends(entry);
        if entry.state == TcpState::Listen {
            return Some(Socket::Listener(name(local)));
        }
        let info = self.diag().and_then(|diag| diag.tcp(local, peer));
        let (here, is_private) = (self.other_end(local, peer), is_private(peer.ip()));
        let listens = |address: SocketAddr| self.tcp().listeners.contains_key(&address.port());
        let direction =
            info.as_ref().and_then(|info| by_counters(entry, info)).unwrap_or_else(|| {
                if entry.state == TcpState::SynSent || (here.is_some() && listens(peer)) {
                    Direction::Outbound
                } else if listens(local) {
                    Direction::Inbound
                } else {
                    by_ports(local.port(), peer.port(), is_private)
                }
            });
        let told = Connections {
            count: 1,
            direction,
            peer: match direction {
                Direction::Outbound => Some(name(peer)),
                Direction::Inbound => is_private.then(|| name(peer.ip())),
                Direction::Unknown => is_private.then(|| name(peer)),
            },
            local: (direction == Direction::Inbound)
                .then(|| name(format_args!("port {}", local.port()))),
            process: None,
            flow: flow(entry, info.as_ref(), direction),
            silent_ms: info.map(|info| info.last_data_sent.min(info.last_data_recv)),
        };
        let elsewhere = if is_private { OtherEnd::Nearby { local, peer } } else { OtherEnd::Away };
        Some(Socket::Connection(Connection {
            told,
            other_end: here.map_or(elsewhere, OtherEnd::Inode),
        }))
    }

    fn unix_socket(&self, inode: u64) -> Option<Socket> {
        let table = self.unix.get_or_init(|| {
            let entries = Process::new(self.pid.cast_signed()).and_then(|process| process.unix());
            entries.into_iter().flatten().map(|entry| (entry.inode, entry)).collect()
        });
        let path = |inode| {
            let path = table.get(&inode)?.path.as_ref()?;
            Some(Name::from_bytes(path.as_os_str().as_encoded_bytes()))
        };
        let entry = table.get(&inode).filter(|it| i32::from(it.socket_type) != libc::SOCK_DGRAM)?;
        if entry.state == UnixState::UNCONNECTED {
            return path(inode).map(Socket::Listener);
        }
        let peer = self.diag().and_then(|diag| diag.peer(inode));
        // An accepted socket has the name of its listener.
        let (direction, local, to) = match (path(inode), peer.and_then(path)) {
            (_, Some(to)) => (Direction::Outbound, None, Some(to)),
            (Some(local), None) => (Direction::Inbound, Some(local), None),
            (None, None) => return Some(Socket::Pair { peer }),
        };
        let told = Connections { count: 1, direction, local, peer: to, ..Connections::default() };
        Some(Socket::Connection(Connection {
            told,
            other_end: peer.map_or(OtherEnd::Away, OtherEnd::Inode),
        }))
    }
}

fn name(text: impl std::fmt::Display) -> Name {
    text.to_string().as_str().into()
}

/// Its local address and its peer's, with IPv4 ones as such.
fn ends(entry: &TcpNetEntry) -> (SocketAddr, SocketAddr) {
    let plain = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
    (plain(entry.local_address), plain(entry.remote_address))
}

fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(it) => it.is_loopback() || it.is_private() || it.is_link_local(),
        IpAddr::V6(it) => it.is_loopback() || it.is_unique_local() || it.is_unicast_link_local(),
    }
}

/// A draining server has closed its listener. But the kernel counts the SYN as a byte acknowledged
/// only at the end that opened the connection.
fn by_counters(entry: &TcpNetEntry, info: &TcpInfo) -> Option<Direction> {
    let is_settled =
        info.unacked == 0 && matches!(entry.state, TcpState::Established | TcpState::CloseWait);
    let sent = info.bytes_sent.checked_sub(info.bytes_retrans).filter(|_| is_settled)?;
    match info.bytes_acked.checked_sub(sent)? {
        0 => Some(Direction::Inbound),
        1 => Some(Direction::Outbound),
        _ => None,
    }
}

/// An outbound peer's address is kept, so a public one is taken for that only where it can be no client.
fn by_ports(local: u16, peer: u16, is_private: bool) -> Direction {
    match (local >= FIRST_EPHEMERAL, peer >= FIRST_EPHEMERAL) {
        (true, false) if is_private || peer < FIRST_UNPRIVILEGED => Direction::Outbound,
        (false, true) => Direction::Inbound,
        _ => Direction::Unknown,
    }
}

fn flow(entry: &TcpNetEntry, info: Option<&TcpInfo>, direction: Direction) -> Flow {
    // The times are ages, in milliseconds.
    let is_unanswered = |info: &TcpInfo| {
        let (sent, received) =
            ((info.last_data_sent, info.bytes_sent), (info.last_data_recv, info.bytes_received));
        let (opener, other) =
            if direction == Direction::Outbound { (sent, received) } else { (received, sent) };
        direction != Direction::Unknown && opener.1 > 0 && (other.1 == 0 || opener.0 < other.0)
    };
    match entry.state {
        TcpState::SynSent => Flow::Connecting,
        TcpState::CloseWait => Flow::ClosedByPeer,
        _ if info.is_some_and(|info| info.notsent_bytes > 0 && info.snd_wnd == 0) => Flow::Clogged,
        _ if info.is_some_and(is_unanswered) => Flow::Unanswered,
        _ => Flow::Open,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ports_alone_never_make_a_public_client_an_outbound_peer() {
        assert_eq!(by_ports(50_051, 4_242, false), Direction::Unknown);
        assert_eq!(by_ports(50_051, 443, false), Direction::Outbound);
        assert_eq!(by_ports(50_051, 5_432, true), Direction::Outbound);
        assert_eq!(by_ports(443, 50_000, false), Direction::Inbound);
    }
}
