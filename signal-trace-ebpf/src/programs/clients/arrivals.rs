//! When each port last had new connections. A server that dies at once may have none open, and only
//! this tells that the next client is about to be refused.

use aya_ebpf::{macros::map, maps::Array};

use super::socket::{Endpoint, jiffies, since};
use crate::{
    SECOND,
    kernel::{Pointer as _, Typed},
    loaded,
};

const SLOTS: u32 = 1 << 12;

/// The last three arrivals, the newest first. Ports that share a slot look busier than they are.
#[map]
static ARRIVALS: Array<[u32; 3]> = Array::with_max_entries(SLOTS, 0);

#[inline(always)]
fn slot(network: u64, port: u64) -> u32 {
    u32::try_from(network.wrapping_mul(61).wrapping_add(port) % u64::from(SLOTS)).unwrap_or(0)
}

#[inline(always)]
pub fn note(sock: Typed) -> Option<u32> {
    let network = sock.follow(loaded!(SOCKETS.net))?.read(loaded!(SOCKETS.net_cookie));
    let port: u16 = sock.read(loaded!(SOCKETS.bound_port));
    // SAFETY: an array's entries stay valid, and a race costs one arrival.
    let last = unsafe { &mut *ARRIVALS.get_ptr_mut(slot(network, port.into()))? };
    let now = jiffies();
    // A busy port's CPUs then mostly share the line that this is in.
    if last[2] != now {
        *last = [now, last[0], last[1]];
    }
    None
}

/// Whether more came in the last second than a health check or two would explain.
#[inline(always)]
pub fn are_frequent(listener: &Endpoint) -> bool {
    let last = ARRIVALS.get(slot(listener.network, listener.port));
    last.is_some_and(|last| last[2] != 0 && since(last[2]) < SECOND)
}
