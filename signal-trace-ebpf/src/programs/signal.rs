//! The two signal tracepoints. Both run under the receiver's signal lock.

use aya_ebpf::{macros::btf_tracepoint, programs::BtfTracePointContext};
use signal_trace_ebpf::{
    config::{Mark, Priority, signal_bit},
    record::{Asked, Delivered, Generated, Header, fate},
};

use crate::{
    SECOND, cgroups,
    kernel::{
        FAULTS, IGNORED_BY_DEFAULT, Pointer, Probed, SA_RESETHAND, SI_KERNEL, SI_QUEUE, SI_TKILL,
        SI_USER, SIG_DFL, SIG_IGN, SIGCONT, SIGHUP, SIGINT, SIGKILL, Typed,
    },
    lineage, loaded, marks, now,
    parties::{describe_receiver, describe_self, describe_sender},
    program,
    relay::{self, Road},
    ring,
    task::{Process, Task},
    verifier::hide,
    victim,
};

// The `result` of `signal_generate`. Its other values mean queued.
const IGNORED: u32 = 1;
const ALREADY_PENDING: u32 = 2;
const OVERFLOW_FAIL: u32 = 3;

/// Requests to one process within a second that count as critical. The rest are a flood.
const BURST: u64 = 8;

#[btf_tracepoint(function = "signal_generate")]
fn signal_generate(ctx: BtfTracePointContext) -> i32 {
    generate(&ctx);
    0
}

#[inline(always)]
fn generate(ctx: &BtfTracePointContext) -> Option<()> {
    let signal: u32 = ctx.arg(0);
    let bit = signal_bit(signal);
    let task = Task::at(ctx.arg(2));
    let is_request = loaded!(CONFIG.requests) & bit != 0 || cgroups::declares(task, bit);
    if loaded!(CONFIG.recorded) & bit == 0 && !is_request {
        return None;
    }
    let to = task.process()?;
    let pid = to.pid()?;
    let is_target = |flags| flags & Mark::VIA_CONTAINER == 0;
    let in_own_right = (marks::watched_anyway(pid) && !task.is_kernel_thread())
        || marks::flags(to, pid).is_some_and(is_target);
    let watched = in_own_right || (cgroups::is_watched(task) && pid != loaded!(CONFIG.own_pid));
    // Of an unwatched process, only the requests that others send it are noted.
    let current = (watched || is_request).then(Task::current)?;
    if !watched && current.tgid() == task.tgid() {
        return None;
    }
    let (is_request, watched, in_own_right) = *hide((is_request, watched, in_own_right))?;

    let code = code(ctx)?;
    if FAULTS & bit != 0
        && code > 0
        && loaded!(CONFIG.handled_faults) == 0
        && task.handler(signal) > SIG_IGN
    {
        return None;
    }
    let from = if matches!(code, SI_USER | SI_QUEUE | SI_TKILL)
        && !current.is_exiting()
        && !current.is_kernel_thread()
    {
        current.process()
    } else {
        // A timer or a terminal fires on whichever task happens to be running.
        None
    };
    let at = now();
    let road = if is_request { relay::note(at, signal, from, to, pid) } else { Road::default() };
    if !watched {
        return None;
    }

    let flags = flag(from.is_some(), Generated::FROM_PROCESS)
        | flag(current.is_exiting(), Generated::FROM_EXIT)
        | flag(ctx.arg::<u32>(3) == 0, Generated::TO_THREAD)
        | flag(!in_own_right, Generated::VIA_CONTAINER)
        | flag(road.hangup, Generated::HANGUP);
    let fate = fate_when_sent(signal, ctx.arg(4), task, to);
    let (sender_asked, code, mut flags, fate, is_request) =
        *hide((road.sender_asked, code, flags, fate, is_request))?;
    // A process that is already leaving may be past its exit, and nothing would remove a new mark.
    let mut mark = if fate == fate::TOO_LATE {
        marks::get(pid)
    } else {
        marks::obtain(pid, u64::from(flags & Generated::VIA_CONTAINER != 0) * Mark::VIA_CONTAINER)
    };
    let mut priority = Priority::Ordinary;
    let mut is_news = 0;
    if let Some(mark) = &mut mark {
        let (before, last_burst) = (mark.flags, mark.burst_began);
        priority = follow(mark, at, signal, fate, is_request);
        is_news = ((before ^ mark.flags) & (Mark::FOLLOWED | Mark::ASKED)).try_into().unwrap_or(0);
        // The tool forgets a process that survives a request, such as one to reload.
        if priority == Priority::Critical && at.wrapping_sub(last_burst) > SECOND {
            marks::set(mark, Mark::PROGRAM_RECORDED, false);
            is_news = 1;
        }
        flags |= flag(mark.flags & Mark::MAIN != 0, Generated::TO_MAIN);
    }

    let draft = Draft {
        header: header(at, Generated::KIND, signal, fate, flags),
        sender_asked,
        task: task.0.address(),
        code,
        pid,
        is_news,
        critical: (priority == Priority::Critical).into(),
    };
    let draft = hide(draft)?;
    if draft.is_news != 0 {
        lineage::place(draft.task, draft.pid, draft.critical);
    }
    let sent = record(draft, task, to, current);
    let (bit, fate) = (signal_bit(draft.header.signal.into()), draft.header.fate);
    let mark = mark?;
    if sent && (fate == fate::QUEUED || fate == fate::MERGED) {
        mark.deliveries |= bit;
    } else if fate == fate::QUEUED {
        mark.deliveries &= !bit;
    }
    Some(())
}

/// What has been decided about a signal.
#[derive(Clone, Copy)]
#[repr(C)]
struct Draft {
    header: Header,
    sender_asked: Asked,
    /// The address of the receiver's task.
    task: u64,
    code: i32,
    pid: u32,
    /// Non-zero if the receiver is new to the tool, or may begin a stop with this signal.
    is_news: u32,
    critical: u32,
}

#[inline(always)]
fn record(draft: &Draft, task: Task, to: Process, current: Task) -> bool {
    let priority = if draft.critical == 0 { Priority::Ordinary } else { Priority::Critical };
    ring::send(priority, |record: &mut Generated| {
        record.header = draft.header;
        record.code = draft.code;
        record.from.asked = draft.sender_asked;
        record.limit_reached = 0;
        let signal = draft.header.signal.into();
        if draft.critical != 0 && matches!(signal, SIGKILL | SIGHUP) {
            record.header.flags |= victim::network(draft.task);
        }
        if signal == SIGKILL && draft.code == SI_KERNEL {
            record.limit_reached = victim::memory_limit_reached(draft.task);
        }
        if draft.header.fate == fate::DEFAULT {
            record.header.flags |= flag(task.handler(SIGINT) <= SIG_IGN, Generated::TO_BARE);
        }
        record.header.flags |= describe_receiver(&mut record.to, task, to, draft.pid);
        if current.tgid() == task.tgid() {
            describe_self(&mut record.from, &record.to);
        } else if draft.header.flags & Generated::FROM_PROCESS != 0
            && let Some(from) = current.process()
        {
            describe_sender(&mut record.from, from, draft.header.at);
        }
    })
}

/// The `si_code` behind `info`, which is a pointer or one of two sentinels.
#[inline(always)]
fn code(ctx: &BtfTracePointContext) -> Option<i32> {
    // Some verifiers take the argument for a valid pointer and drop any test of it as dead code.
    Some(match *hide::<u64>(ctx.arg(1))? {
        0 => SI_USER,
        1 => SI_KERNEL,
        info => Probed::new(info).read(loaded!(LAYOUT.siginfo_code)),
    })
}

#[inline(always)]
fn fate_when_sent(signal: u32, result: u32, task: Task, to: Process) -> u8 {
    let queued = !matches!(result, IGNORED | ALREADY_PENDING | OVERFLOW_FAIL);
    if to.is_dying() {
        // The tracepoint fires after a fatal signal has started the group's exit.
        let fatal = queued && to.group_exit() == Some(signal) && !to.is_dead();
        return if fatal { fate::DEFAULT } else { fate::TOO_LATE };
    }
    match result {
        IGNORED => fate_under(task.handler(signal), signal, to),
        ALREADY_PENDING => fate::MERGED,
        OVERFLOW_FAIL => fate::OVERFLOW,
        _ if signal == SIGKILL => fate::DEFAULT,
        _ => fate::QUEUED,
    }
}

/// What `handler` makes of a signal.
#[inline(always)]
fn fate_under(handler: u64, signal: u32, to: Process) -> u8 {
    match handler {
        SIG_IGN => fate::IGNORED,
        SIG_DFL if IGNORED_BY_DEFAULT & signal_bit(signal) != 0 => fate::IGNORED,
        SIG_DFL if signal != SIGCONT && to.is_shielded() => fate::SHIELDED,
        SIG_DFL => fate::DEFAULT,
        _ => fate::HANDLED,
    }
}

/// Arranges to see the receiver's exit, and says how much this signal's record matters.
#[inline(always)]
fn follow(mark: &mut Mark, at: u64, signal: u32, fate: u8, is_request: bool) -> Priority {
    marks::set(mark, Mark::FOLLOWED, true);
    if is_request || signal == SIGKILL {
        marks::set(mark, Mark::ASKED, true);
    }
    // A fault that nothing handles is queued, unlike other fatal signals.
    let is_fault = FAULTS & signal_bit(signal) != 0 && fate == fate::QUEUED;
    if fate == fate::DEFAULT && signal != SIGCONT {
        return Priority::Critical;
    }
    if !(is_request || is_fault) || fate == fate::TOO_LATE {
        return Priority::Ordinary;
    }
    if at.wrapping_sub(mark.burst_began) > SECOND {
        mark.burst_began = at;
        mark.burst = 0;
    }
    mark.burst += 1;
    if mark.burst <= BURST { Priority::Critical } else { Priority::Ordinary }
}

#[btf_tracepoint(function = "signal_deliver")]
fn signal_deliver(ctx: BtfTracePointContext) -> i32 {
    deliver(&ctx);
    0
}

#[inline(always)]
fn deliver(ctx: &BtfTracePointContext) -> Option<()> {
    let signal: u32 = ctx.arg(0);
    let bit = signal_bit(signal);
    if loaded!(CONFIG.recorded) & bit == 0 && !cgroups::is_declared_anywhere(bit) {
        return None;
    }
    let task = Task::current();
    let to = task.process()?;
    let pid = to.pid()?;
    let mark = marks::get(pid)?;
    if mark.flags & (Mark::ASKED | Mark::PROGRAM_RECORDED) == Mark::ASKED {
        marks::set(mark, Mark::PROGRAM_RECORDED, true);
        program::record(task, to.id(pid));
    }
    // This also drops the SIGKILL that shows here for every thread of a dying process: a real one
    // is never queued.
    if mark.deliveries & bit == 0 {
        return None;
    }
    let action = Typed::new(ctx.arg(2));
    let fate = fate_under(action.read(loaded!(LAYOUT.action_handler)), signal, to);
    let one_shot = action.read::<u64>(loaded!(LAYOUT.action_flags)) & SA_RESETHAND != 0;
    // Critical, or a handled signal would look waited for. Each follows a larger record that had room.
    ring::send(Priority::Critical, |record: &mut Delivered| {
        let flags = flag(one_shot, Delivered::ONE_SHOT);
        record.header = header(now(), Delivered::KIND, signal, fate, flags);
        record.to = to.id(pid);
    });
    Some(())
}

#[inline(always)]
fn header(at: u64, kind: u16, signal: u32, fate: u8, flags: u32) -> Header {
    Header { at, kind, signal: signal.to_le_bytes()[0], fate, flags }
}

#[inline(always)]
fn flag(set: bool, flag: u32) -> u32 {
    if set { flag } else { 0 }
}
