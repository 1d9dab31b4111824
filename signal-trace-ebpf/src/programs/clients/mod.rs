//! What a stop costs its clients: the connections that it closes, and those that it refuses.
//!
//! These programs share nothing with those for signals but the marks, which they only read.

mod arrivals;
mod closes;
mod dependencies;
mod ports;
mod refusals;
mod socket;
mod tally;

use aya_ebpf::{macros::btf_tracepoint, programs::BtfTracePointContext};
use signal_trace_ebpf::{config::Mark, record::Id};

use crate::{
    SECOND,
    kernel::{Pointer as _, Typed},
    loaded, marks, now, relay,
    task::{Process, Task},
    verifier::untyped,
};

const ESTABLISHED: u32 = 1;
const SYN_SENT: u32 = 2;
const SYN_RECV: u32 = 3;
const FIN_WAIT1: u32 = 4;
const CLOSE: u32 = 7;
const CLOSE_WAIT: u32 = 8;
const LAST_ACK: u32 = 9;
const LISTEN: u32 = 10;

/// A process that is alive this long after a request has survived it, as one survives a reload.
const LONGEST_DRAIN: u64 = 600 * SECOND;

/// It runs some ten times for each connection on the host, and never for traffic on an open one.
#[btf_tracepoint(function = "inet_sock_set_state")]
fn inet_sock_set_state(ctx: BtfTracePointContext) -> i32 {
    change(Typed::new(ctx.arg(0)), ctx.arg(1), ctx.arg(2));
    0
}

#[inline(always)]
fn change(sock: Typed, old: u32, new: u32) -> Option<u32> {
    let address = || untyped(sock.address());
    match (old, new) {
        (SYN_RECV, ESTABLISHED) => arrivals::note(sock),
        (CLOSE, LISTEN) => Some(ports::reopen_port(address())),
        (SYN_SENT, _) => Some(dependencies::end_dial(address(), (new == CLOSE).into())),
        // A server's own outbound connections are no requests, and a client may hang up first.
        (ESTABLISHED, FIN_WAIT1 | CLOSE) if !is_accepted(sock) => None,
        (CLOSE_WAIT, _) if is_accepted(sock) => None,
        (ESTABLISHED, FIN_WAIT1 | CLOSE)
        | (LISTEN, CLOSE)
        | (CLOSE, SYN_SENT)
        | (CLOSE_WAIT, LAST_ACK | CLOSE) => {
            let Stopping { id: Id { start, pid }, asked } = stopping()?;
            Some(match old {
                ESTABLISHED => closes::close_connection(address(), start, pid, asked),
                LISTEN => closes::close_listener(address(), start, pid),
                CLOSE => dependencies::begin_dial(address(), start, pid),
                _ => dependencies::give_up_connection(address(), start, pid),
            })
        }
        _ => None,
    }
}

/// An accepted socket is a copy of its listener, down to the limit of the queue.
#[inline(always)]
fn is_accepted(sock: Typed) -> bool {
    sock.read::<u32>(loaded!(SOCKETS.queue_limit)) != 0
}

/// A process that has been asked to stop, or killed.
struct Stopping {
    id: Id,
    /// When it was last asked, or else now.
    asked: u64,
}

/// The stopping process that the current task works for. A master may tell its workers to stop with
/// no signal, as nginx and Node's cluster do, and then answers for them.
#[inline(always)]
fn stopping() -> Option<Stopping> {
    let process = Task::current().process()?;
    if let Some(own) = as_stopping(process) {
        return Some(own);
    }
    let parent = process.parent()?;
    let master = as_stopping(parent)?;
    let ([own, _], [parents, _]) = (process.comm(), parent.comm());
    (process.is_fork_of(parent) || own == parents).then_some(master)
}

#[inline(always)]
fn as_stopping(process: Process) -> Option<Stopping> {
    let pid = process.pid()?;
    if marks::flags(process, pid)? & Mark::ASKED == 0 {
        return None;
    }
    let now = now();
    let asked = relay::last(process, pid).map_or(now, |last| last.asked.at);
    let is_recent = now.wrapping_sub(asked) < LONGEST_DRAIN;
    (is_recent || process.is_dying())
        .then(|| Stopping { id: process.id(pid), asked: if is_recent { asked } else { now } })
}
