//! Tells the clients that a stop failed from health checks, long polls and clients that never give up.

use std::time::Duration;

use crate::{
    judge::{
        advice::stock,
        stops::{ClientLog, Stop},
    },
    model::{Attempts, Clients, ClosedListener, Moment, Refused},
};

/// The kernel counts a port's refusals for this long.
const WATCHED: Duration = Duration::from_secs(signal_trace_ebpf::clients::REFUSALS_SECONDS);
/// A busy server's next client comes within this long.
const NEXT_CLIENT: Duration = Duration::from_millis(500);
/// A stretch this long with no more than health checks is a lull.
const LULL: Duration = Duration::from_secs(1);
/// Health checks come at no more than this many a second, unless they are seen to.
const CHECK_RATE: f64 = 2.0;
/// Refusals are no surge unless they come at this rate, and take this long.
const LEAST_RATE: f64 = 3.0;
const LEAST_SPAN: Duration = Duration::from_millis(300);
/// A surge has ended once this many more would have come, and no more than this share of them has.
const MISSING: f64 = 15.0;
const LEFT_OVER: f64 = 0.12;
/// Clients that back off would be back within twice the time that they have been trying, up to this.
const LONGEST_BACK_OFF: Duration = Duration::from_secs(4);
/// A balancer's eager checks of a port that has just closed can look like a small surge.
const BY_THEMSELVES: Least = Least { count: 12.0, later_share: 0.35 };
/// Requests that were cut show that there was traffic.
const AFTER_A_CUT: Least = Least { count: 5.0, later_share: 0.15 };
/// Refusals that go on until the port is open again are traffic at this rate.
const BEYOND_ANY_CHECK: f64 = 10.0;

/// The fewest refusals that make a surge, and the least share of them in its later half.
#[derive(Clone, Copy)]
struct Least {
    count: f64,
    later_share: f64,
}

#[derive(Clone, Copy)]
pub struct Traffic<'a> {
    pub log: &'a ClientLog,
    stop: &'a Stop,
    now: Moment,
}

/// The requests that were cut, by how far each had come.
#[derive(Clone, Copy)]
pub struct Cut {
    pub unanswered: u32,
    pub unread: u32,
    pub queued: u32,
}

impl Cut {
    pub fn total(self) -> u64 {
        [self.unanswered, self.unread, self.queued].into_iter().map(u64::from).sum()
    }
}

/// Clients that went on arriving at a closed port, and then ceased to.
#[derive(Clone, Copy)]
pub struct Surge {
    pub port: u16,
    /// Beyond the steady rate of health checks.
    pub count: u64,
    /// From the closing of the listener to the last of them.
    pub lasted: Duration,
    /// They ceased only because something listened there again.
    pub until_reopened: bool,
}

impl<'a> Traffic<'a> {
    pub fn of(stop: &'a Stop, now: Moment) -> Option<Self> {
        Some(Self { log: stop.clients.as_deref()?, stop, now })
    }

    pub fn cut(self) -> Option<Cut> {
        let closed = self.log.closed;
        // Where many have waited long, the rest are likely the youngest of the same long polls.
        let is_by_design =
            closed.unanswered <= closed.waiting || stock::holds_clients(self.stop.title());
        let unanswered = if is_by_design { 0 } else { closed.unanswered };
        // Health checks queue up for as long as a listener is open and nobody accepts.
        let open = self.log.listeners.last().map_or(Duration::ZERO, |it| it.at - self.stop.began());
        let untaken = f64::from(closed.unread) + f64::from(closed.queued);
        (unanswered > 0 || untaken > 1.0 + (CHECK_RATE * open.as_secs_f64()).ceil())
            .then_some(Cut { unanswered, unread: closed.unread, queued: closed.queued })
    }

    pub fn surge(self) -> Option<Surge> {
        self.aftermaths().filter_map(Aftermath::surge).max_by_key(|surge| surge.count)
    }

    /// Whether waiting could yet show a surge.
    pub fn is_undecided(self) -> bool {
        let Some(last) = self.log.listeners.last() else { return false };
        if self.log.reopened >= Some(last.at) || self.now >= last.at + WATCHED {
            return false;
        }
        if self.log.refusals.is_empty() {
            let was_busy = self.log.busy.is_some_and(|at| last.at - at <= LULL);
            return was_busy && self.now < last.at + NEXT_CLIENT;
        }
        self.surge().is_none() && self.aftermaths().any(Aftermath::is_undecided)
    }

    /// When it is worth looking again at a stop that lasts.
    pub fn next_look(self) -> Option<Moment> {
        (!self.log.refusals.is_empty() && self.is_undecided()).then(|| self.now + LULL)
    }

    pub fn account(self) -> Option<Clients> {
        let listener = self.log.listeners.first().copied();
        let refused = listener.zip(self.log.refusals.last()).map(|(listener, last)| Refused {
            count: self.log.refusals.iter().map(|it| u64::from(it.count)).sum(),
            over: last.last.at - listener.at,
        });
        let clients = Clients {
            requests_cut: self.cut().map_or(0, Cut::total),
            connections_refused: self.surge().map_or(0, |surge| surge.count),
            closed: self.log.closed,
            listener,
            refused,
        };
        (clients != Clients::default()).then_some(clients)
    }

    fn aftermaths(self) -> impl Iterator<Item = Aftermath<'a>> {
        let least = if self.cut().is_some() { AFTER_A_CUT } else { BY_THEMSELVES };
        self.log.listeners.iter().map(move |listener: &ClosedListener| {
            let began = listener.at;
            let reopened = self.log.reopened.filter(|at| *at >= began);
            let until = reopened.unwrap_or(self.now).min(began + WATCHED);
            let earlier = self.log.refusals.partition_point(|it| it.last.at < began);
            let refusals = &self.log.refusals[earlier..];
            Aftermath { began, until, is_reopened: reopened == Some(until), least, refusals }
        })
    }
}

/// The refusals since one listener closed.
#[derive(Clone, Copy)]
struct Aftermath<'a> {
    began: Moment,
    until: Moment,
    is_reopened: bool,
    least: Least,
    refusals: &'a [Attempts],
}

/// So many refusals in so many seconds.
#[derive(Clone, Copy)]
struct Stretch {
    count: f64,
    seconds: f64,
}

impl Stretch {
    fn rate(self) -> f64 {
        if self.seconds > 0.0 { self.count / self.seconds } else { 0.0 }
    }
}

impl Aftermath<'_> {
    /// Those after `from`, up to `to`.
    fn between(self, from: Moment, to: Moment) -> Stretch {
        let within = self.refusals.iter().filter(|it| from < it.last.at && it.last.at <= to);
        Stretch {
            count: within.map(|it| f64::from(it.count)).sum(),
            seconds: (to - from).as_secs_f64(),
        }
    }

    fn later_half(self, end: Moment) -> Stretch {
        self.between(self.began + (end - self.began) / 2, end)
    }

    /// The refusal at which the count was furthest ahead of an even rate, where the first came in time.
    fn turn(self) -> Option<Attempts> {
        self.refusals.first().filter(|first| first.last.at - self.began <= LULL)?;
        // It lies between the rate of a surge and that of what goes on after one.
        let (all, lately) = (self.between(self.began, self.until), self.later_half(self.until));
        let even = all.rate().midpoint(lately.rate()).max(CHECK_RATE);
        let leads = self.refusals.iter().scan(0.0, |count, it| {
            *count += f64::from(it.count);
            Some((*count - even * (it.last.at - self.began).as_secs_f64(), *it))
        });
        leads.max_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, it)| it)
    }

    /// Whether those up to `end` kept coming, as traffic does. Clients that reconnect come ever more rarely.
    fn is_traffic(self, end: Moment) -> bool {
        let (all, span) = (self.between(self.began, end), end - self.began);
        all.count >= self.least.count
            && all.rate() >= LEAST_RATE
            && span >= LEAST_SPAN
            && self.later_half(end).count >= all.count * self.least.later_share
    }

    /// Whether enough time has passed since `end` to tell that traffic has ceased.
    fn is_long_past(self, end: Moment) -> bool {
        let rest = self.until - end;
        rest >= ((end - self.began) * 2).clamp(LULL, LONGEST_BACK_OFF)
            && self.between(self.began, end).rate() * rest.as_secs_f64() >= MISSING
    }

    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it is a count")]
    fn surge(self) -> Option<Surge> {
        let surge = |end: Attempts, count: f64, until_reopened| {
            (count >= self.least.count && self.is_traffic(end.last.at)).then(|| Surge {
                port: end.last.port,
                count: count.round() as u64,
                lasted: end.last.at - self.began,
                until_reopened,
            })
        };
        let turn = self.turn()?;
        let (during, after) =
            (self.between(self.began, turn.last.at), self.between(turn.last.at, self.until));
        let has_ceased = self.is_long_past(turn.last.at)
            || (self.is_reopened && self.until - turn.last.at >= LULL);
        if has_ceased && after.rate() <= during.rate() * LEFT_OVER {
            return surge(turn, during.count - after.rate() * during.seconds, false);
        }
        let last = *self.refusals.iter().rfind(|it| it.last.at <= self.until)?;
        let all = self.between(self.began, last.last.at);
        surge(last, all.count, true).filter(|_| self.is_reopened && all.rate() >= BEYOND_ANY_CHECK)
    }

    fn is_undecided(self) -> bool {
        let lately = Moment::default() + (self.until - Moment::default()).saturating_sub(LULL);
        let is_arriving = || self.between(lately, self.until).rate() > CHECK_RATE;
        let may_have_ended = |end| self.is_traffic(end) && !self.is_long_past(end);
        self.until - self.began < LULL
            || self.turn().is_some_and(|turn| is_arriving() || may_have_ended(turn.last.at))
    }
}
