//! The kernel's TCP socket.

use aya_ebpf::helpers::generated::bpf_jiffies64;

use crate::{
    SECOND,
    kernel::{Pointer, Probed},
    loaded,
};

pub const IPPROTO_TCP: u8 = 6;
const AF_INET: u16 = 2;

/// An IPv6 address, or an IPv4 one mapped to that, as it lies in memory.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Address(u64, u64);

impl Address {
    pub const ANY: Self = Self(0, 0);
    pub const ANY_V4: Self = Self::v4(0);

    #[inline(always)]
    pub const fn v4(address: u32) -> Self {
        Self(0, (address as u64) << 32 | 0xffff_0000)
    }

    #[inline(always)]
    pub fn is_v4(self) -> bool {
        self.0 == 0 && self.1 & 0xffff_ffff == Self::ANY_V4.1
    }

    /// Whether it means another place in each network namespace: a loopback address, or any.
    #[inline(always)]
    pub fn is_relative(self) -> bool {
        if self.is_v4() {
            matches!(self.1 >> 32 & 0xff, 0 | 127)
        } else {
            self.0 == 0 && matches!(u64::from_be(self.1), 0 | 1)
        }
    }
}

/// One end of a connection, or what a listener is bound to.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Endpoint {
    /// The cookie of the network namespace, which unlike its address is never reused.
    pub network: u64,
    pub address: Address,
    pub port: u64,
}

#[derive(Clone, Copy)]
pub struct Socket(Probed);

impl Socket {
    /// The tracepoint also fires for SCTP, and for the socket that MPTCP keeps above its TCP ones.
    #[inline(always)]
    pub fn tcp(address: u64) -> Option<Self> {
        let socket = Self(Probed::new(address));
        (socket.0.read::<u16>(loaded!(SOCKETS.protocol)) == IPPROTO_TCP.into()).then_some(socket)
    }

    #[inline(always)]
    fn word(self, offset: u32) -> u32 {
        self.0.read(offset)
    }

    #[inline(always)]
    fn endpoint(self, v4: u32, v6: u32, port: u32) -> Endpoint {
        let is_v4 = self.0.read::<u16>(loaded!(LAYOUT.sock_family)) == AF_INET;
        Endpoint {
            network: self.0.member(loaded!(SOCKETS.net)).read(loaded!(SOCKETS.net_cookie)),
            address: if is_v4 { Address::v4(self.word(v4)) } else { self.0.read(v6) },
            port: u16::from_be(self.0.read(port)).into(),
        }
    }

    #[inline(always)]
    pub fn local(self) -> Endpoint {
        let port = loaded!(SOCKETS.local_port);
        self.endpoint(loaded!(SOCKETS.local_v4), loaded!(SOCKETS.local_v6), port)
    }

    #[inline(always)]
    pub fn peer(self) -> Endpoint {
        let port = loaded!(SOCKETS.peer_port);
        self.endpoint(loaded!(SOCKETS.peer_v4), loaded!(SOCKETS.peer_v6), port)
    }

    /// Whether its own process is closing it. A peer's reset shows in whichever task is running.
    #[inline(always)]
    pub fn is_shut_here(self) -> bool {
        const SEND_SHUTDOWN: u8 = 2;
        self.0.read::<u8>(loaded!(SOCKETS.shutdown)) & SEND_SHUTDOWN != 0
    }

    /// The connections that a closing listener resets. One that still belongs to its
    /// `SO_REUSEPORT` group hands them to another member.
    #[inline(always)]
    pub fn queued(self) -> u32 {
        let migrates = self.0.follow(loaded!(SOCKETS.reuse_group)).is_some();
        if migrates { 0 } else { self.word(loaded!(SOCKETS.queue)) }
    }

    /// The data in the peer's last segment. There is none if that only acknowledged an answer.
    #[inline(always)]
    pub fn last_heard(self) -> u32 {
        self.word(loaded!(SOCKETS.received)).wrapping_sub(self.word(loaded!(SOCKETS.last_segment)))
    }

    #[inline(always)]
    pub fn unread(self) -> u32 {
        self.word(loaded!(SOCKETS.received)).wrapping_sub(self.word(loaded!(SOCKETS.read)))
    }

    /// What has been written, and not acknowledged.
    #[inline(always)]
    pub fn unacknowledged(self) -> u32 {
        self.word(loaded!(SOCKETS.written)).wrapping_sub(self.word(loaded!(SOCKETS.acknowledged)))
    }

    /// The segments with data that came in.
    #[inline(always)]
    pub fn segments_in(self) -> u64 {
        self.word(loaded!(SOCKETS.segments_in)).into()
    }

    #[inline(always)]
    pub fn segments_out(self) -> u64 {
        self.word(loaded!(SOCKETS.segments_out)).into()
    }

    /// The nanoseconds since data last came in.
    #[inline(always)]
    pub fn silence(self) -> u64 {
        since(self.word(loaded!(SOCKETS.last_received)))
    }
}

/// The clock that TCP goes by.
#[inline(always)]
#[expect(clippy::cast_possible_truncation, reason = "as TCP keeps it")]
pub fn jiffies() -> u32 {
    // SAFETY: the helper takes nothing and cannot fail.
    unsafe { bpf_jiffies64() as u32 }
}

/// The nanoseconds since [`jiffies`] gave `then`.
#[inline(always)]
pub fn since(then: u32) -> u64 {
    u64::from(jiffies().wrapping_sub(then)) * u64::from(loaded!(SOCKETS.jiffy)).min(SECOND)
}
