//! The last request that each process was sent, watched or not.
//!
//! A wrapper such as `sudo` or `tini` is often no target itself, yet only its own request tells
//! whether what it sends is news.

use aya_ebpf::{bindings::BPF_ANY, macros::map, maps::LruHashMap};
use signal_trace_ebpf::record::Asked;

use crate::{SECOND, kernel::SIGHUP, task::Process};

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Last {
    /// Tells the process from an earlier owner of its pid.
    started: u64,
    asked: Asked,
    hangup: u64,
}

#[map]
static LAST_REQUEST: LruHashMap<u32, Last> = LruHashMap::with_max_entries(1 << 13, 0);

/// What is known of a request from the road it came by.
#[derive(Clone, Copy, Default)]
pub struct Road {
    /// The last request that its sender was sent.
    pub sender_asked: Asked,
    /// It is a SIGHUP that means a closed terminal.
    pub hangup: bool,
}

/// Notes a request on its receiver. `sender` is `None` for the kernel.
#[inline(always)]
pub fn note(at: u64, signal: u32, sender: Option<Process>, receiver: Process) -> Road {
    let last = sender.and_then(last).unwrap_or_default();
    let relayed = at.wrapping_sub(last.asked.at) < SECOND;
    let hangup = signal == SIGHUP
        && (sender.is_none() || receiver.leads_terminal_session() || (relayed && last.hangup != 0));
    let tgid = receiver.leader.tgid();
    // What a process sends itself is no request from anyone.
    if sender.is_none_or(|sender| sender.leader.tgid() != tgid) {
        let origin = if relayed { last.asked.origin } else { at };
        let noted = Last {
            started: receiver.started(),
            asked: Asked { at, origin },
            hangup: hangup.into(),
        };
        let _ = LAST_REQUEST.insert(tgid, noted, BPF_ANY.into());
    }
    Road {
        sender_asked: last.asked,
        hangup,
    }
}

#[inline(always)]
fn last(process: Process) -> Option<Last> {
    // SAFETY: map entries are preallocated, so the memory stays valid.
    let last = unsafe { *LAST_REQUEST.get_ptr(process.leader.tgid())? };
    (last.started == process.started()).then_some(last)
}
