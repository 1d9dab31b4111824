//! The last request that each process was sent, watched or not.
//!
//! A wrapper such as `sudo` or `tini` is often no target itself, yet only its own request tells
//! whether what it sends is news.

use aya_ebpf::{macros::map, maps::Array};
use signal_trace_ebpf::{
    config::{LastRequest, SLOTS, slot},
    record::Asked,
};

use crate::{SECOND, kernel::SIGHUP, task::Process};

/// A later request to a pid in the same slot takes the place.
#[map]
static LAST_REQUEST: Array<LastRequest> = Array::with_max_entries(SLOTS, 0);

/// What is known of a request from the road it came by.
#[derive(Clone, Copy, Default)]
pub struct Road {
    /// The last request that its sender was sent.
    pub sender_asked: Asked,
    /// The request is a SIGHUP that means a closed terminal.
    pub hangup: bool,
}

/// Notes a request on its receiver, whose pid is `pid`. `sender` is `None` for the kernel.
#[inline(always)]
pub fn note(at: u64, signal: u32, sender: Option<Process>, receiver: Process, pid: u32) -> Road {
    let sender_pid = sender.and_then(Process::pid).unwrap_or(0);
    let last = sender.and_then(|sender| last(sender, sender_pid)).unwrap_or_default();
    let relayed = at.wrapping_sub(last.asked.at) < SECOND;
    let hangup = signal == SIGHUP
        && (sender.is_none() || receiver.leads_terminal_session() || (relayed && last.hangup != 0));
    // What a process sends itself is no request from anyone.
    if sender_pid != pid
        && let Some(place) = LAST_REQUEST.get_ptr_mut(slot(pid))
    {
        let origin = if relayed { last.asked.origin } else { at };
        let noted = LastRequest {
            started: receiver.started(),
            asked: Asked { at, origin },
            sender: sender_pid,
            hangup: hangup.into(),
        };
        // SAFETY: the place is valid for the whole run.
        unsafe { place.write(noted) };
    }
    Road { sender_asked: last.asked, hangup }
}

/// The last request that a process was sent.
#[inline(always)]
pub fn last(process: Process, pid: u32) -> Option<LastRequest> {
    let last = *LAST_REQUEST.get(slot(pid))?;
    (last.started == process.started()).then_some(last)
}
