//! The places at which stopping processes used to serve.

use aya_ebpf::{macros::map, maps::LruHashMap};
use signal_trace_ebpf::{
    clients::{PortEvent, REFUSALS_SECONDS},
    record::Id,
};

use super::{
    socket::{Address, Endpoint, Socket},
    tally::{self, AT_ONCE},
};
use crate::{SECOND, now};

/// Stands for every network namespace, since a container's address is the same from all of them.
const EVERYWHERE: u64 = 0;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Closed {
    pub by: Id,
    at: u64,
}

impl Closed {
    /// Whether its refusals are still counted.
    #[inline(always)]
    pub fn is_recent(&self) -> bool {
        now().wrapping_sub(self.at) < REFUSALS_SECONDS * SECOND
    }
}

#[map]
static CLOSED_PORTS: LruHashMap<Endpoint, Closed> = LruHashMap::with_max_entries(1 << 12, 0);

#[inline(always)]
fn get(place: &Endpoint) -> Option<&'static Closed> {
    // SAFETY: map entries are preallocated, so the memory stays valid.
    CLOSED_PORTS.get_ptr(place).map(|closed| unsafe { &*closed })
}

/// Notes that a listener has closed.
#[inline(always)]
pub fn close(listener: &Endpoint, by: Id) {
    let _ = CLOSED_PORTS.insert(listener, Closed { by, at: now() }, 0);
    close_address(listener, by);
}

/// Notes an address of a stopping server. A listener on all addresses does not tell them.
#[inline(always)]
pub fn close_address(local: &Endpoint, by: Id) {
    let place = Endpoint { network: EVERYWHERE, ..*local };
    if !local.address.is_relative() && get(&place).is_none_or(|it| it.by.pid != by.pid) {
        let _ = CLOSED_PORTS.insert(place, Closed { by, at: now() }, 0);
    }
}

/// The closed listener that would have taken a packet which has arrived at `place`.
#[inline(always)]
pub fn listener_for(place: &Endpoint) -> Option<&'static Closed> {
    let on = |address| get(&Endpoint { address, ..*place });
    get(place)
        .or_else(|| place.address.is_v4().then(|| on(Address::ANY_V4)).flatten())
        .or_else(|| on(Address::ANY))
}

/// The stopping server that was at the `peer` of an outbound connection.
#[inline(always)]
pub fn server_at(peer: &Endpoint) -> Option<Id> {
    let closed = if peer.address.is_relative() {
        listener_for(peer)
    } else {
        get(&Endpoint { network: EVERYWHERE, ..*peer })
    };
    closed.map(|closed| closed.by)
}

/// Someone has begun to listen. A [global function](crate::verifier).
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn reopen_port(socket: u64) -> u32 {
    let Some(local) = Socket::tcp(socket).map(Socket::local) else { return 0 };
    let Some(closed) = get(&local).copied() else { return 0 };
    let _ = CLOSED_PORTS.remove(local);
    if closed.is_recent() {
        let reopened = PortEvent { at: now(), port: local.port };
        tally::change(closed.by, AT_ONCE, |tally| tally.reopened = reopened);
    }
    0
}
