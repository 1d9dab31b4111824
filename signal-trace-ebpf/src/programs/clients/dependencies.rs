//! A stopping process's attempts to use a server that has stopped before it. Merely holding a
//! connection to that is none.
//!
//! These are [global functions](crate::verifier).

use aya_ebpf::{macros::map, maps::LruHashMap};
use signal_trace_ebpf::{
    clients::{Count, PortEvent},
    record::Id,
};

use super::{
    closes::REQUEST_BYTES,
    ports,
    socket::Socket,
    tally::{self, SOON},
};
use crate::now;

#[derive(Clone, Copy)]
#[repr(C)]
struct Attempt {
    client: Id,
    server: Id,
    port: u64,
}

/// By socket. A connection's outcome shows in whichever task is running.
#[map]
static DIALS: LruHashMap<u64, Attempt> = LruHashMap::with_max_entries(1 << 10, 0);

#[inline(always)]
fn attempt(socket: Socket, client: Id) -> Option<Attempt> {
    let peer = socket.peer();
    let server = ports::server_at(&peer).filter(|server| server.pid != client.pid)?;
    Some(Attempt { client, server, port: peer.port })
}

#[inline(always)]
fn fail(attempt: Attempt) {
    tally::change(attempt.client, SOON, |tally| {
        tally::add(tally, Count::Missed, 1);
        tally.missed = PortEvent { at: now(), port: attempt.port };
        tally.dependency = attempt.server;
    });
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn begin_dial(socket: u64, start: u64, pid: u64) -> u32 {
    if let Some(attempt) = Socket::tcp(socket).and_then(|it| attempt(it, Id { start, pid })) {
        let _ = DIALS.insert(socket, attempt, 0);
    }
    0
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn end_dial(socket: u64, has_failed: u32) -> u32 {
    // SAFETY: map entries are preallocated, so the memory stays valid.
    let Some(attempt) = DIALS.get_ptr(socket).map(|it| unsafe { *it }) else { return 0 };
    let _ = DIALS.remove(socket);
    if has_failed != 0 {
        fail(attempt);
    }
    0
}

/// A connection that its peer had closed has ended. What was written to it since has gone nowhere.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn give_up_connection(socket: u64, start: u64, pid: u64) -> u32 {
    let was_used = |it: &Socket| it.unacknowledged() >= REQUEST_BYTES;
    let socket = Socket::tcp(socket).filter(was_used);
    if let Some(attempt) = socket.and_then(|it| attempt(it, Id { start, pid })) {
        fail(attempt);
    }
    0
}
