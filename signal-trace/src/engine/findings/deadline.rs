//! The grace period, and the SIGKILL that ends it.

use std::time::Duration;

use super::raise;
use crate::{
    engine::{
        case::{Case, Killer},
        stop::{Basis, Life},
        timeline::Entry,
    },
    model::{
        Cause, Ending, Finding, FindingKind, GraceSource, Severity, Source, ThreadState,
        time::Brief,
    },
};

pub(in crate::engine) const MOST_OF_THE_GRACE: f64 = 0.8;
pub(in crate::engine) const UNKILLABLE_AFTER: Duration = Duration::from_secs(5);

/// One SIGKILL gives one finding.
pub(super) fn killed(case: Case<'_>, _: Ending) -> Option<Finding> {
    let (kill, killer) = case.killer()?;
    if killer == Killer::Oom {
        return Some(oom_killed(case, kill));
    }
    if case.stop.basis == Basis::Kill {
        return Some(without_warning(
            case,
            format!("{kill}, with no request to stop seen before it."),
        ));
    }
    let (first, grace) = (case.first(), case.grace());
    let elapsed = kill.at - first.at;
    let timing = format!("{kill} came {} after {first}", Brief(elapsed));
    if kill.from.is(case.stop.id()) && elapsed < grace.period {
        let message = format!("It sent itself SIGKILL {} after {first}.", Brief(elapsed));
        return Some(raise(FindingKind::DrainCutShort, message).at(Severity::Note));
    }
    let hasty = elapsed < case.rules.react;
    let draining = case.stop.timeline.taken().is_some();
    Some(match killer {
        _ if killer == Killer::Deadline || elapsed >= grace.period => {
            let why = match grace.source {
                GraceSource::Flag => format!("the grace is {}", Brief(grace.period)),
                GraceSource::Observed => "whoever asked gave up waiting".into(),
                GraceSource::Assumed => {
                    format!("the grace is assumed to be {}", Brief(grace.period))
                }
            };
            raise(FindingKind::GraceOverrun, format!("{timing}; {why}."))
        }
        _ if hasty && (killer == Killer::Asker || !draining) => {
            without_warning(case, format!("{timing}, which left no time to drain."))
        }
        // The request never landed, which is a finding of its own; there was no drain to cut short.
        _ if !draining => return None,
        Killer::Wrapper if kill.from.sender().is_some() => raise(
            FindingKind::DrainCutShort,
            format!("{timing}, mid-drain; the sender had itself been asked to stop."),
        ),
        _ => raise(
            FindingKind::DrainCutShort,
            format!("{timing}, mid-drain and before its deadline."),
        ),
    })
}

fn without_warning(case: Case<'_>, message: String) -> Finding {
    let finding = raise(FindingKind::KilledWithoutWarning, message);
    if case.stop.process.main { finding.at(Severity::Warning) } else { finding }
}

fn oom_killed(case: Case<'_>, kill: &Entry) -> Finding {
    let short = match kill.from {
        Source::Kernel(Cause::Oom(Some(limit))) => {
            format!("its cgroup was at its limit of {} MiB", limit >> 20)
        }
        _ => "the host was out of memory".into(),
    };
    let when = match case.stop.timeline.taken() {
        Some(_) => format!("{} into its drain", Brief(kill.at - case.stop.began())),
        None => "with no drain under way".into(),
    };
    raise(FindingKind::OomKilled, format!("The OOM killer chose it {when}: {short}."))
}

/// Past the deadline with no SIGKILL, or with one that is reported as something else.
pub(super) fn overrun(case: Case<'_>, _: Ending) -> Option<Finding> {
    let (first, grace) = (case.first(), case.grace());
    let ran = case.ran_after(first);
    let reported = case.killer().is_some_and(|(_, killer)| killer != Killer::Oom);
    if case.stop.basis != Basis::Firm || reported || ran < grace.period {
        return None;
    }
    let state = match case.stop.exit() {
        Some((_, exit)) => format!("It {exit},"),
        None => "It was still running".into(),
    };
    let (ran, period) = (Brief(ran), Brief(grace.period));
    Some(if grace.source == GraceSource::Assumed {
        let message =
            format!("{state} {ran} after {first}; no grace is known, and {period} is assumed.");
        raise(FindingKind::GraceOverrun, message).at(Severity::Warning)
    } else {
        raise(
            FindingKind::GraceOverrun,
            format!("{state} {ran} after {first}; the grace is {period}."),
        )
    })
}

pub(super) fn near_miss(case: Case<'_>, ending: Ending) -> Option<Finding> {
    let (grace, drain) = (case.rules.grace?, case.drain());
    let share = drain.div_duration_f64(grace);
    let in_time = matches!(ending, Ending::Drained | Ending::Failed | Ending::Aborted);
    (case.stop.basis == Basis::Firm && in_time && (MOST_OF_THE_GRACE..1.0).contains(&share)).then(
        || {
            let percent = (share * 100.0).floor();
            let message = format!(
                "It took {} to stop after {}, {percent}% of its {} grace.",
                Brief(drain),
                case.first(),
                Brief(grace)
            );
            raise(FindingKind::NearMiss, message)
        },
    )
}

pub(super) fn still_accepting(case: Case<'_>, _: Ending) -> Option<Finding> {
    let taken = case.stop.timeline.taken()?;
    let snapshot = case.stop.snapshot.as_ref()?;
    let address = snapshot.sample.listening.first()?;
    let age = snapshot.at - case.stop.began();
    (age >= case.grace().period.mul_f64(MOST_OF_THE_GRACE)).then(|| {
        let message = format!(
            "It was still listening on {address} {} after it took {}.",
            Brief(age),
            taken.signal
        );
        raise(FindingKind::StillAccepting, message)
    })
}

pub(super) fn unkillable(case: Case<'_>, _: Ending) -> Option<Finding> {
    let kill = case.stop.timeline.kill()?;
    let snapshot =
        case.stop.snapshot.as_ref().filter(|snapshot| snapshot.at - kill.at >= UNKILLABLE_AFTER)?;
    // Releasing a great deal of memory takes its time, and is not being stuck.
    let threads =
        snapshot.sample.threads.iter().find(|threads| threads.state != ThreadState::Exiting)?;
    let state = match (threads.state, &threads.wait) {
        (ThreadState::Frozen, _) => ": its cgroup is frozen".into(),
        (_, Some(wait)) => format!(", waiting in {wait}"),
        (_, None) => String::new(),
    };
    let until =
        if case.stop.life == Life::Alive { snapshot.at } else { case.stop.alive_until(case.now) };
    let message = format!("It was still there {} after {kill}{state}.", Brief(until - kill.at));
    Some(raise(FindingKind::Unkillable, message))
}
