//! What is worked out about a stop, once for each review. Rules and adjustments read it.

mod audit;
mod ending;
mod family;
mod hang;
mod holdup;
mod kill;
mod launch;
mod need;
mod repeat;
mod timer;
mod traffic;
mod trial;
mod unwatched;

use std::time::Duration;

pub use self::{
    audit::{AuditFacts, Fate},
    ending::{Abort, Ended},
    family::{Family, Relative},
    hang::{Hang, HangCause, whereabouts},
    holdup::Holdup,
    kill::{Kill, KillEffect, Killer},
    launch::Launch,
    repeat::ThirdSignal,
    timer::{DEADLINE_TOLERANCE, MOST_OF_THE_GRACE, SpentTimeout, Timer},
    traffic::{Cut, Surge, Traffic},
    trial::{Baseline, Leftover, Reload, RoundFacts, Trial, UnderTest, Work, WorkPosition},
    unwatched::{Beginning, EarlierRequest},
};
use super::{
    Policy,
    advice::Software,
    stops::{Basis, Entry, Stop, Stops},
};
use crate::model::{Ending, Exit, Grace, Moment, Name, Runtime, Subject, Terms};

/// Events this close to each other could have come in either order.
pub const TOGETHER: Duration = Duration::from_millis(100);

/// What all the stops of a run share.
#[derive(Clone, Copy)]
pub struct RunContext<'a> {
    pub stops: &'a Stops,
    /// In a stop's facts, that of its service.
    pub policy: &'a Policy,
    pub host: &'a Name,
    pub boot: &'a Name,
    pub began: Beginning,
    /// What the wall clock reads by now.
    pub time: jiff::Timestamp,
}

pub struct Facts<'a> {
    /// All that was seen of it.
    pub stop: &'a Stop,
    pub run: RunContext<'a>,
    pub family: Family<'a>,
    pub subject: Subject,
    pub now: Moment,
    /// Nothing more will be seen of it.
    pub is_final: bool,
    /// How long a process may take to respond to a signal.
    pub react: Duration,
    /// The signal that began it.
    pub first: &'a Entry,
    /// The first request that the program's own code got, or was just about to.
    pub accepted: Option<&'a Entry>,
    /// From the first signal to the exit, or to the last moment at which it was known to run.
    pub drain: Duration,
    /// The deadline as it was set or assumed. `grace` also knows how the stop ended.
    pub timer: Timer,
    pub grace: Grace,
    pub kill: Option<Kill<'a>>,
    pub ending: Ending,
    /// What ended the drain, where `ending` is `Aborted`.
    pub abort: Option<Abort<'a>>,
    /// What `check` knows, in one of its rounds.
    pub test: Option<UnderTest<'a>>,
}

impl<'a> Facts<'a> {
    pub fn of(
        stop: &'a Stop,
        run: RunContext<'a>,
        now: Moment,
        is_final: bool,
        test: Option<UnderTest<'a>>,
    ) -> Self {
        let run = RunContext { policy: stop.membership.policy_or(run.policy), ..run };
        let (family, policy) = (Family::of(stop, run.stops), run.policy);
        let first = stop.timeline.first();
        let with_service =
            family.stopping_since(first.at).is_some() || stop.process.is_supervised_by(&first.from);
        let subject = Subject::of(&stop.process, stop.program.as_ref(), with_service);
        let timer = Timer::of(family, policy);
        let kill = Kill::of(family, timer, policy.react);
        let mut facts = Self {
            stop,
            run,
            family,
            subject: stop.membership.name(subject),
            now,
            is_final,
            react: policy.react,
            first,
            accepted: stop.timeline.accepted(policy.react),
            drain: stop.alive_until(now) - first.at,
            timer,
            grace: timer.grace(kill, stop.alive_until(now)),
            kill,
            ending: Ending::Running,
            abort: None,
            test,
        };
        (facts.ending, facts.abort) = ending::of(&facts);
        facts
    }

    /// Whether it began with a request that can only mean "stop".
    pub fn is_firm(&self) -> bool {
        self.stop.basis == Basis::Firm
    }

    /// Whether it began with such a request, or with its unit's stop command and no signal.
    pub fn is_meant(&self) -> bool {
        self.stop.basis.is_meant()
    }

    pub fn exit(&self) -> Option<Exit> {
        self.stop.exit().map(|(_, exit)| exit)
    }

    pub fn terms(&self) -> Option<&'a Terms> {
        self.stop.process.terms()
    }

    pub fn traffic(&self) -> Option<Traffic<'a>> {
        Traffic::of(self.stop, self.now)
    }

    /// The program that would have to be mended.
    pub fn software(&self) -> Software {
        let stop = self.family.stock_master().unwrap_or(self.stop);
        Software::of(&stop.process, stop.program.as_ref())
    }

    pub fn is_written_in(&self, runtime: Runtime) -> bool {
        self.subject.runtime == Some(runtime)
    }

    /// The last moment at which it is known to have been alive, and not yet SIGKILLed.
    pub fn running_until(&self) -> Moment {
        self.stop.running_until(self.now)
    }

    /// How long it ran on after `entry` was sent.
    pub fn ran_after(&self, entry: &Entry) -> Duration {
        self.running_until() - entry.at
    }

    /// How long it had been running when the stop began.
    pub fn age(&self) -> Option<Duration> {
        let started = self.stop.moment_of(self.stop.id().start)?;
        (started <= self.first.at).then(|| self.first.at - started)
    }

    /// Whether it was killed, or was alive at its deadline.
    pub fn is_overdue(&self) -> bool {
        let alive_until = self.stop.alive_until(self.now);
        self.kill.is_some() || self.timer.deadline().is_some_and(|deadline| alive_until >= deadline)
    }

    /// Whether `at` was before its deadline.
    pub fn is_in_time(&self, at: Moment) -> bool {
        self.timer.deadline().is_none_or(|deadline| at < deadline)
    }
}
