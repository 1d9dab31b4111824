//! Turns the kernel's running counts of each stopping process's clients into news.
//!
//! The kernel sends a tally when it changes, but only so often. What came after is fetched from here.

use std::{
    os::fd::{AsFd as _, FromRawFd as _, OwnedFd},
    time::Duration,
};

use aya::maps::{HashMap as KernelMap, MapData};
use foldhash::HashMap;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use signal_trace_ebpf::{
    clients::{self, Count, NEWS_MILLISECONDS, REFUSALS_SECONDS, Tally},
    record::Id,
};

use super::decode;
use crate::model::{
    Attempts, ClientNews, Closed, Event, Missed, Moment, Observation, PortEvent, ProcessId,
};

/// By then the kernel would send a change itself.
const FETCH_AFTER: Duration = Duration::from_millis(NEWS_MILLISECONDS);
/// An exit that takes this long is news, which must reach the judge before it closes the stop.
const SLOW_EXIT: Duration = Duration::from_millis(10);
/// How often an exit is looked at until it is over.
const EXIT_POLL: Duration = Duration::from_millis(5);
/// An exit that takes this long is stuck, or the pid is another's by now.
const LONGEST_EXIT: Duration = Duration::from_secs(5);
/// A tally that has been still for this long is forgotten, here and in the kernel.
const KEPT: Duration = Duration::from_secs(2 * REFUSALS_SECONDS);

pub(super) type TallyMap = KernelMap<MapData, [u8; size_of::<Id>()], [u8; size_of::<Tally>()]>;

pub(super) struct Tallies {
    map: TallyMap,
    /// All that has been told of each process, and when that last changed.
    told: HashMap<ProcessId, (Id, Tally, Moment)>,
    /// When to fetch a tally that may have changed unannounced.
    fetches: HashMap<ProcessId, Moment>,
    exits: HashMap<ProcessId, Exit>,
    swept: Moment,
}

/// A process that has exited, and may still be closing its sockets.
struct Exit {
    key: Id,
    at: Moment,
    /// The judge has been told to wait for it.
    is_awaited: bool,
}

impl Tallies {
    pub fn new(map: TallyMap) -> Self {
        let (told, fetches, exits) = Default::default();
        Self { map, told, fetches, exits, swept: Moment::default() }
    }

    /// Takes a tally that the kernel has sent.
    pub fn sent(&mut self, at: Moment, key: Id, tally: &Tally) -> Option<Observation> {
        let process = decode::id(key);
        self.fetches.insert(process, at + FETCH_AFTER);
        let closing = self.exits.contains_key(&process);
        let news = self.news(at, key, tally)?;
        Some(observation(process, ClientNews { closing, ..news }))
    }

    pub fn exited(&mut self, at: Moment, key: Id, has_sockets: bool) {
        let process = decode::id(key);
        if has_sockets || self.told.contains_key(&process) {
            self.exits.insert(process, Exit { key, at, is_awaited: false });
        }
    }

    /// When [`Self::follow_up`] next has something to do, if it last ran at `last`.
    pub fn due(&self, last: Moment) -> Option<Moment> {
        let exit = (!self.exits.is_empty()).then(|| last + EXIT_POLL);
        self.fetches.values().copied().chain(exit).min()
    }

    /// Adds what the kernel has not sent to the `events` from between `since` and `now`.
    pub fn follow_up(&mut self, since: Moment, now: Moment, events: &mut Vec<Event>) {
        for (process, mut exit) in std::mem::take(&mut self.exits) {
            // In this order, so that the tally of a process that has gone is whole.
            let is_over = now - exit.at > LONGEST_EXIT || has_gone(process.pid);
            let tally = self.fetch(exit.key);
            if !exit.is_awaited && (tally.is_some() || (!is_over && now - exit.at >= SLOW_EXIT)) {
                exit.is_awaited = true;
                let at = exit.at.max(since);
                let what = observation(process, ClientNews { closing: true, ..Default::default() });
                events.insert(events.partition_point(|it| it.at <= at), Event { at, what });
            }
            if !is_over {
                self.exits.insert(process, exit);
            } else if exit.is_awaited {
                let news = tally.and_then(|tally| self.news(now, exit.key, &tally));
                events
                    .push(Event { at: now, what: observation(process, news.unwrap_or_default()) });
            }
        }
        let due: Vec<_> = self.fetches.extract_if(|_, at| *at <= now).collect();
        for (process, _) in due {
            let key = self.told.get(&process).map(|(key, ..)| *key);
            let what = key.and_then(|key| self.sent(now, key, &self.fetch(key)?));
            self.fetches.remove(&process);
            events.extend(what.map(|what| Event { at: now, what }));
        }
        if now - self.swept > KEPT {
            self.swept = now;
            for (_, (key, ..)) in self.told.extract_if(|_, (.., at)| now - *at > KEPT) {
                let _ = self.map.remove(&bytemuck::cast(key));
            }
        }
    }

    fn fetch(&self, key: Id) -> Option<Tally> {
        self.map.get(&bytemuck::cast(key), 0).ok().map(bytemuck::cast)
    }

    fn news(&mut self, at: Moment, key: Id, tally: &Tally) -> Option<ClientNews> {
        let (_, told, changed) =
            self.told.entry(decode::id(key)).or_insert((key, Tally::default(), at));
        *changed = at;
        Some(catch_up(told, tally)).filter(|news| *news != ClientNews::default())
    }
}

fn observation(process: ProcessId, news: ClientNews) -> Observation {
    Observation::Clients { process, news: Box::new(news) }
}

/// Brings `told` up to `tally`, and returns the difference. A tally that was sent can be older than
/// one that was fetched.
fn catch_up(told: &mut Tally, tally: &Tally) -> ClientNews {
    let mut more = |count: Count| {
        let (old, new) = (&mut told.counts[count as usize], tally.counts[count as usize]);
        new.saturating_sub(std::mem::replace(old, new.max(*old)))
    };
    let closed = Closed {
        idle: more(Count::Idle),
        unanswered: more(Count::Unanswered),
        unread: more(Count::Unread),
        queued: more(Count::Queued),
        waiting: more(Count::Waiting),
        unclear: more(Count::Unclear),
    };
    let event = |it: clients::PortEvent| PortEvent {
        port: it.port.try_into().unwrap_or_default(),
        at: Moment::from_nanos(it.at),
    };
    let attempts = |count, last| (count > 0).then(|| Attempts { count, last: event(last) });
    let refused = attempts(more(Count::Refused), tally.refused);
    let missed = attempts(more(Count::Missed), tally.missed);
    let is_later = |old: &mut u64, new: u64| std::mem::replace(old, new.max(*old)) < new;
    ClientNews {
        closed,
        listener: is_later(&mut told.closed.at, tally.closed.at).then(|| event(tally.closed)),
        busy: is_later(&mut told.busy, tally.busy).then(|| Moment::from_nanos(tally.busy)),
        refused,
        reopened: is_later(&mut told.reopened.at, tally.reopened.at).then(|| event(tally.reopened)),
        missed: missed
            .map(|attempts| Missed { dependency: decode::id(tally.dependency), attempts }),
        closing: false,
    }
}

/// Whether every thread of a process is a zombie or less, and so has closed its files.
fn has_gone(pid: u32) -> bool {
    // SAFETY: the call takes two integers.
    let opened = unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) };
    let Some(descriptor) = i32::try_from(opened).ok().filter(|it| *it >= 0) else { return true };
    // SAFETY: the descriptor is new, and nothing else owns it.
    let process = unsafe { OwnedFd::from_raw_fd(descriptor) };
    poll(&mut [PollFd::new(process.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) != Ok(0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn everything_is_told_once_in_whatever_order_the_tallies_are_read(seen in prop::collection::vec(0..50_000_u32, 1..20)) {
            let (mut told, mut sum, mut listeners) = (Tally::default(), Closed::default(), 0);
            for count in &seen {
                let closed = clients::PortEvent { at: 5_000, port: 80 };
                let news = catch_up(&mut told, &Tally { counts: [*count; 8], closed, ..Tally::default() });
                sum.add(news.closed);
                listeners += usize::from(news.listener.is_some());
            }
            prop_assert_eq!((Some(sum.unanswered), listeners), (seen.iter().copied().max(), 1));
        }
    }
}
