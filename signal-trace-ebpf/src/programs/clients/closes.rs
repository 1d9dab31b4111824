//! What a stopping process's sockets were as it closed them, by hand or by exiting.
//!
//! These are [global functions](crate::verifier).

use signal_trace_ebpf::{
    clients::{Count, PortEvent},
    record::Id,
};

use super::{
    arrivals, ports,
    socket::Socket,
    tally::{self, AT_ONCE, SOME_TIME, SOON},
};
use crate::{SECOND, now};

/// Control frames, acknowledgements and farewells are shorter than this, with TLS too.
pub const REQUEST_BYTES: u32 = 64;
/// The same for what opens a connection, which is none of those.
const OPENING_BYTES: u32 = 16;
/// A client that had waited this long when the stop began may be waiting by design.
const PATIENCE: u64 = 2 * SECOND;
/// A connection that is used again and again, and was this lately, has a client who will be back.
const JUST_NOW: u64 = SECOND / 4;

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn close_connection(socket: u64, start: u64, pid: u64, asked: u64) -> u32 {
    let socket = Socket::tcp(socket).filter(|it| it.is_shut_here());
    let Some(socket) = socket else { return 0 };
    let (id, now) = (Id { start, pid }, now());
    let count = classify(socket, now.wrapping_sub(asked));
    let is_busy = socket.segments_in() > 2 && socket.silence() < JUST_NOW;
    ports::close_address(&socket.local(), id);
    tally::change(id, if count == Count::Idle { SOME_TIME } else { SOON }, |tally| {
        tally::add(tally, count, 1);
        if is_busy {
            tally.busy = now;
        }
    });
    0
}

/// `draining` is for how long the process has been.
#[inline(always)]
fn classify(socket: Socket, draining: u64) -> Count {
    // An answer may be on its way. TLS's own farewell is none, and its size gives it away.
    let is_answered = !matches!(socket.unacknowledged(), 0 | 23 | 24 | 31);
    let (heard, unread) = (socket.last_heard(), socket.unread());
    if heard == 0 || is_answered {
        return Count::Idle;
    }
    let answers = socket.segments_out();
    let least = if answers == 0 { OPENING_BYTES } else { REQUEST_BYTES };
    // A request may take a segment for its head and one for its body, and so may a handshake.
    let is_a_stream = socket.segments_in() > 2 * answers + 2;
    if heard.max(unread) < least || is_a_stream {
        Count::Unclear
    } else if unread != 0 {
        Count::Unread
    } else if socket.silence() > draining + PATIENCE {
        Count::Waiting
    } else {
        Count::Unanswered
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn close_listener(socket: u64, start: u64, pid: u64) -> u32 {
    let Some(socket) = Socket::tcp(socket) else { return 0 };
    let (id, at, local) = (Id { start, pid }, now(), socket.local());
    let (queued, is_busy) = (socket.queued(), arrivals::are_frequent(&local));
    ports::close(&local, id);
    tally::change(id, AT_ONCE, |tally| {
        tally::add(tally, Count::Queued, queued);
        tally.closed = PortEvent { at, port: local.port };
        if is_busy {
            tally.busy = at;
        }
    });
    0
}
