//! The grace period, and the SIGKILL that ends it.

use std::time::Duration;

use super::raise;
use crate::{
    judge::{
        case::{Case, Killer},
        stop::{Basis, Life},
        timeline::Entry,
    },
    model::{
        Cause, Ending, Finding, FindingKind, Grace, GraceSource, Severity, Signal, Source,
        Supervisor, ThreadState, time::Brief,
    },
};

pub(in crate::judge) const MOST_OF_THE_GRACE: f64 = 0.8;
pub(in crate::judge) const UNKILLABLE_AFTER: Duration = Duration::from_secs(5);

/// The time that a busy runtime may take to send its SIGKILL.
const KILL_TIME: Duration = Duration::from_secs(2);

/// One SIGKILL gives one finding.
pub(super) fn killed(case: Case<'_>, _: Ending) -> Option<Finding> {
    let (kill, killer) = case.killer().filter(|_| case.stop.basis != Basis::Watchdog)?;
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
    let is_late = case.deadline().is_some_and(|deadline| kill.at >= deadline);
    if kill.from.is(case.stop.id()) && !is_late {
        let message = format!("It sent itself SIGKILL {} after {first}.", Brief(elapsed));
        return Some(raise(FindingKind::DrainCutShort, message).at(Severity::Note));
    }
    let hasty = elapsed < case.policy.react;
    let draining = case.stop.timeline.taken().is_some();
    // It was only told that its parent had gone, as `(sd-pam)` is just before systemd's sweep.
    let is_leftover = matches!(first.from, Source::Kernel(Cause::ParentDeath));
    Some(match killer {
        _ if hasty && grace.period == Some(Duration::ZERO) => {
            without_warning(case, format!("{timing}; it is given no grace."))
        }
        Killer::Timeout => raise(FindingKind::GraceOverrun, timed_out(case, kill)),
        _ if killer == Killer::Deadline || is_late || grace.source == GraceSource::Observed => {
            raise(FindingKind::GraceOverrun, format!("{timing}; {}.", allowed(grace)))
        }
        _ if hasty && (killer == Killer::Asker || !draining || is_leftover) => {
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

/// `SIGKILLed by the kubelet 25.1s after SIGTERM; grace 30s.`
fn timed_out(case: Case<'_>, kill: &Entry) -> String {
    let (first, grace) = (case.first(), case.grace());
    let supervisor = case.service().map_or(Supervisor::Systemd, |service| service.supervisor);
    let ended = match kill.signal {
        Signal::KILL => "SIGKILLed".into(),
        signal => format!("Sent {signal}"),
    };
    let early = match supervisor {
        _ if grace.killed_after.is_none() => "",
        _ if grace.source == GraceSource::Flag => " Its supervisor waited less than that.",
        Supervisor::Kubernetes if case.terms().is_some_and(|terms| terms.stop_command) => {
            " Its preStop hook counts against that."
        }
        Supervisor::Kubernetes => {
            " This stop was given less, as by --grace-period or a probe's own."
        }
        _ => " This stop was given less, as by `stop -t`, or was ended with `kill`.",
    };
    let period = grace.period.map_or("unlimited".into(), |period| Brief(period).to_string());
    let (agent, elapsed) = (supervisor.agent(), Brief(kill.at - first.at));
    format!("{ended} by {agent} {elapsed} after {}; grace {period}.{early}", first.signal)
}

/// What is known of a grace that has run out.
fn allowed(grace: Grace) -> String {
    let period = Brief(grace.period.unwrap_or_default());
    match grace.source {
        GraceSource::Flag => format!("the grace is {period}"),
        GraceSource::Set(supervisor) => format!("{} gives it {period}", supervisor.agent()),
        GraceSource::Observed => "whoever asked gave up waiting".into(),
        GraceSource::Assumed => format!("no grace is known, and {period} is assumed"),
    }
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
    let reported = case.killer().is_some_and(|(_, killer)| killer != Killer::Oom);
    let is_late = case.stop.running_until(case.now) >= case.deadline()?;
    if case.stop.basis != Basis::Firm || reported || !is_late {
        return None;
    }
    let state = match case.stop.exit() {
        Some((_, exit)) => format!("It {exit},"),
        None => "It was still running".into(),
    };
    let message =
        format!("{state} {} after {first}; {}.", Brief(case.ran_after(first)), allowed(grace));
    let finding = raise(FindingKind::GraceOverrun, message);
    Some(match grace.source {
        GraceSource::Flag => finding,
        // No container can put off its SIGKILL, so this stop was given longer, as by `stop -t`.
        GraceSource::Set(Supervisor::Docker | Supervisor::Podman | Supervisor::Kubernetes)
            if case
                .stop
                .exit()
                .is_some_and(|(at, _)| Some(at) > case.deadline().map(|it| it + KILL_TIME)) =>
        {
            finding.at(Severity::Note)
        }
        // A unit can extend its timeout, and that cannot be seen.
        _ => finding.at(Severity::Warning),
    })
}

pub(super) fn near_miss(case: Case<'_>, ending: Ending) -> Option<Finding> {
    let (grace, drain) = (case.grace().known()?, case.drain());
    let used = drain.min(case.stop.alive_until(case.now) - case.allowance().0);
    let share = used.div_duration_f64(grace);
    let in_time = matches!(ending, Ending::Drained | Ending::Failed | Ending::Aborted)
        && case.stop.alive_until(case.now) < case.deadline()?;
    (case.stop.basis == Basis::Firm && in_time && share >= MOST_OF_THE_GRACE).then(|| {
        let percent = (share * 100.0).floor();
        let message = format!(
            "It took {} to stop after {}, {percent}% of its {} grace.",
            Brief(drain),
            case.first(),
            Brief(grace)
        );
        raise(FindingKind::NearMiss, message)
    })
}

pub(super) fn still_accepting(case: Case<'_>, _: Ending) -> Option<Finding> {
    let taken = case.stop.timeline.taken()?;
    let snapshot = case.stop.snapshot.as_ref()?;
    let address = snapshot.sample.listening.first()?;
    let age = snapshot.at - case.stop.began();
    (age >= case.grace().period?.mul_f64(MOST_OF_THE_GRACE)).then(|| {
        let message = format!(
            "It was still listening on {address} {} after it took {}.",
            Brief(age),
            taken.signal
        );
        raise(FindingKind::StillAccepting, message)
    })
}

pub(super) fn unkillable(case: Case<'_>, _: Ending) -> Option<Finding> {
    let kill = case.stop.timeline.kill().filter(|kill| kill.signal == Signal::KILL)?;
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
