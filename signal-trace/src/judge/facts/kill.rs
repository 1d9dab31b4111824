//! Who is answerable for a SIGKILL, and what it did to the stop. One SIGKILL gives one finding.

use std::time::Duration;

use super::{DEADLINE_TOLERANCE, Family, Timer};
use crate::{
    judge::stops::{Basis, Entry},
    model::{Cause, GraceSource, Moment, Source},
};

/// The time in which a container's processes follow its init.
const TEARDOWN: Duration = Duration::from_secs(1);

/// A SIGKILL, or the abort that a supervisor sends in its place.
#[derive(Clone, Copy)]
pub struct Kill<'a> {
    pub entry: &'a Entry,
    pub killer: Killer,
    pub effect: KillEffect,
}

/// In the order of blame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Killer {
    Oom,
    /// Its supervisor, which had waited as long as it meant to.
    Timeout,
    /// Whoever it was, a known grace had run out.
    Deadline,
    /// A process manager, or a worker's master, which asked at this moment and then waited.
    Manager {
        asked: Moment,
    },
    /// A wrapper that was itself stopping, or whose exit took the process along.
    Wrapper,
    /// Whoever asked it to stop, having waited at least `--react` or not.
    Asker {
        has_waited: bool,
    },
    Stranger,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KillEffect {
    OutOfMemory,
    /// A unit's watchdog signal, outside any stop.
    Watchdog,
    /// No request came before it.
    Unasked,
    /// The grace is zero.
    NoGrace,
    /// It came on the heels of the request.
    Hasty,
    Overrun,
    /// It came mid-drain, with time left.
    CutShort,
    /// The request never landed, so there was no drain to cut short.
    NoDrain,
}

impl<'a> Kill<'a> {
    pub(super) fn of(family: Family<'a>, timer: Timer, react: Duration) -> Option<Self> {
        let entry = family.stop.timeline.kill()?;
        let killer = killer(family, entry, timer, react);
        Some(Self { entry, killer, effect: effect(family, entry, killer, timer, react) })
    }
}

fn killer(family: Family<'_>, kill: &Entry, timer: Timer, react: Duration) -> Killer {
    let stop = family.stop;
    let asked =
        stop.timeline.requests().find(|it| it.from.is_same_party(&kill.from)).map(|it| it.at);
    let waited_out =
        asked.filter(|asked| kill.at + DEADLINE_TOLERANCE.min(react / 2) >= *asked + react);
    let is_taken_along =
        matches!(kill.from, Source::Kernel(Cause::NamespaceExit | Cause::ParentDeath));

    if matches!(kill.from, Source::Kernel(Cause::Oom(_))) {
        Killer::Oom
    } else if matches!(stop.basis, Basis::Kill | Basis::Watchdog) {
        Killer::Stranger
    } else if is_timeout(family, kill, react) {
        Killer::Timeout
    } else if timer.source != GraceSource::Assumed && timer.has_run_out(kill.at) {
        Killer::Deadline
    } else if let Some(asked) = waited_out.filter(|_| family.manages(&kill.from)) {
        Killer::Manager { asked }
    } else if is_taken_along || family.is_stopping(&kill.from) {
        Killer::Wrapper
    } else if asked.is_some() {
        Killer::Asker { has_waited: kill.at - stop.began() >= react }
    } else {
        Killer::Stranger
    }
}

/// Whether `kill` is its supervisor's timeout, or came with that of its container's init.
fn is_timeout(family: Family<'_>, kill: &Entry, react: Duration) -> bool {
    let service = family.stop.process.service.as_ref();
    let may_come_early = service.is_some_and(|it| it.supervisor.varies_the_grace());
    family.line().any(|relative| {
        relative.stop.timeline.kill().is_some_and(|theirs| {
            let has_waited = |timer: Timer| theirs.at + DEADLINE_TOLERANCE >= timer.began + react;
            relative.stop.process.is_supervised_by(&theirs.from)
                && theirs.at.distance(kill.at) <= TEARDOWN
                && (family.is_past_setting(theirs.at)
                    || (may_come_early && relative.supervisors_timer().is_some_and(has_waited)))
        })
    })
}

fn effect(
    family: Family<'_>,
    kill: &Entry,
    killer: Killer,
    timer: Timer,
    react: Duration,
) -> KillEffect {
    let (stop, first) = (family.stop, family.stop.timeline.first());
    let is_hasty = kill.at - first.at < react;
    let is_late = timer.deadline().is_some_and(|deadline| kill.at >= deadline);
    let is_draining = stop.timeline.accepted(react).is_some();
    let has_given_up = match killer {
        Killer::Timeout | Killer::Deadline | Killer::Manager { .. } => true,
        Killer::Asker { has_waited } => has_waited && timer.source == GraceSource::Assumed,
        Killer::Oom | Killer::Wrapper | Killer::Stranger => false,
    };
    // It was only told that its parent had gone, as `(sd-pam)` is just before systemd's sweep.
    let is_leftover = first.from == Source::Kernel(Cause::ParentDeath);
    let was_meant_to_drain = is_draining && !is_leftover && !matches!(killer, Killer::Asker { .. });

    if stop.basis == Basis::Watchdog {
        KillEffect::Watchdog
    } else if killer == Killer::Oom {
        KillEffect::OutOfMemory
    } else if stop.basis == Basis::Kill {
        KillEffect::Unasked
    } else if kill.from.is(stop.id()) && !is_late {
        KillEffect::CutShort
    } else if is_hasty && timer.period == Some(Duration::ZERO) {
        KillEffect::NoGrace
    } else if has_given_up || is_late {
        KillEffect::Overrun
    } else if is_hasty && !was_meant_to_drain {
        KillEffect::Hasty
    } else if is_draining {
        KillEffect::CutShort
    } else {
        KillEffect::NoDrain
    }
}
