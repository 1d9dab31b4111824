//! The clients that come after a listener has closed. Only a packet's IP and TCP headers are read.

use aya_ebpf::{macros::btf_tracepoint, programs::BtfTracePointContext};
use signal_trace_ebpf::clients::{Count, PortEvent};

use super::{
    ports,
    socket::{Address, Endpoint, IPPROTO_TCP},
    tally::{self, SOON},
};
use crate::{
    kernel::{Pointer, Probed},
    loaded, now,
    verifier::untyped,
};

/// It runs only for packets that are dropped.
#[btf_tracepoint(function = "kfree_skb")]
fn kfree_skb(ctx: BtfTracePointContext) -> i32 {
    if ctx.arg::<u32>(2) == loaded!(SOCKETS.no_socket) {
        refuse(Probed::new(untyped(ctx.arg(0))));
    }
    0
}

#[inline(always)]
fn refuse(packet: Probed) -> Option<()> {
    let place = destination_of_a_syn(packet)?;
    let closed = ports::listener_for(&place).filter(|closed| closed.is_recent())?;
    tally::change(closed.by, SOON, |tally| {
        tally::add(tally, Count::Refused, 1);
        tally.refused = PortEvent { at: now(), port: place.port };
    })
}

#[inline(always)]
fn destination_of_a_syn(packet: Probed) -> Option<Endpoint> {
    const SYN: u8 = 0x02;
    const ACK: u8 = 0x10;
    let head = packet.member(loaded!(SOCKETS.packet_head));
    let header = |offset| head.skip(packet.read::<u16>(offset).into());
    let (ip, tcp) = (header(loaded!(SOCKETS.packet_ip)), header(loaded!(SOCKETS.packet_tcp)));
    let (protocol, address): (u8, _) = match ip.read::<u8>(0) >> 4 {
        4 => (ip.read(9), Address::v4(ip.read(16))),
        _ => (ip.read(6), ip.read(24)),
    };
    if protocol != IPPROTO_TCP || tcp.read::<u8>(13) & (SYN | ACK) != SYN {
        return None;
    }
    let net = packet.member(loaded!(SOCKETS.packet_device)).member(loaded!(SOCKETS.device_net));
    let port = u16::from_be(tcp.read(2)).into();
    Some(Endpoint { network: net.read(loaded!(SOCKETS.net_cookie)), address, port })
}
