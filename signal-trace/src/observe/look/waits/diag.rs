//! Asks the kernel about single sockets, for what procfs does not say.

use std::{
    fs::{self, File},
    net::SocketAddr,
    os::unix::fs::MetadataExt as _,
};

use netlink_packet_core::{NLM_F_REQUEST, NetlinkHeader, NetlinkMessage, NetlinkPayload};
use netlink_packet_sock_diag::{
    SockDiagMessage,
    constants::{AF_INET, AF_INET6, IPPROTO_TCP},
    inet::{
        self, ExtensionFlags, InetRequest, SocketId,
        nlas::{Nla, TcpInfo},
    },
    unix::{self, ShowFlags, UnixRequest},
};
use netlink_sys::{Socket, protocols::NETLINK_SOCK_DIAG};
use nix::sched::{CloneFlags, setns};

const NO_COOKIE: [u8; 8] = [0xff; 8];

pub struct Diag(Socket);

impl Diag {
    /// For the network namespace of a process. Entering another than the tool's takes `CAP_SYS_ADMIN`.
    pub fn open(pid: u32) -> Option<Self> {
        let theirs = File::open(format!("/proc/{pid}/ns/net")).ok()?;
        if theirs.metadata().ok()?.ino() != fs::metadata("/proc/thread-self/ns/net").ok()?.ino() {
            setns(theirs, CloneFlags::CLONE_NEWNET).ok()?;
        }
        Socket::new(NETLINK_SOCK_DIAG).ok().map(Self)
    }

    pub fn tcp(&self, local: SocketAddr, peer: SocketAddr) -> Option<TcpInfo> {
        let socket_id = SocketId {
            source_port: local.port(),
            destination_port: peer.port(),
            source_address: local.ip(),
            destination_address: peer.ip(),
            interface_id: 0,
            cookie: NO_COOKIE,
        };
        let request = InetRequest {
            family: if local.is_ipv4() { AF_INET } else { AF_INET6 },
            protocol: IPPROTO_TCP,
            extensions: ExtensionFlags::INFO,
            states: inet::StateFlags::all(),
            socket_id,
        };
        let SockDiagMessage::InetResponse(answer) =
            self.ask(SockDiagMessage::InetRequest(request))?
        else {
            return None;
        };
        // The answer is for the listener if the connection has just closed.
        let nlas = answer
            .nlas
            .into_iter()
            .filter(|_| answer.header.socket_id.destination_port == peer.port());
        nlas.into_iter()
            .find_map(|nla| if let Nla::TcpInfo(info) = nla { Some(info) } else { None })
    }

    /// The inode of a Unix socket's other end.
    pub fn peer(&self, inode: u64) -> Option<u64> {
        let request = UnixRequest {
            state_flags: unix::StateFlags::all(),
            inode: inode.try_into().ok()?,
            show_flags: ShowFlags::PEER,
            cookie: NO_COOKIE,
        };
        match self.ask(SockDiagMessage::UnixRequest(request))? {
            SockDiagMessage::UnixResponse(answer) => {
                answer.peer().filter(|it| *it != 0).map(u64::from)
            }
            _ => None,
        }
    }

    fn ask(&self, request: SockDiagMessage) -> Option<SockDiagMessage> {
        let mut header = NetlinkHeader::default();
        header.flags = NLM_F_REQUEST;
        let mut message = NetlinkMessage::new(header, request.into());
        message.finalize();
        let mut bytes = vec![0; message.buffer_len()];
        message.serialize(&mut bytes);
        self.0.send(&bytes, 0).ok()?;
        let (bytes, _) = self.0.recv_from_full().ok()?;
        match NetlinkMessage::deserialize(&bytes).ok()?.payload {
            NetlinkPayload::InnerMessage(answer) => Some(answer),
            _ => None,
        }
    }
}
