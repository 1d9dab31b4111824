//! Every adjustment, in the order in which they apply. The manual's list is made from this.

use std::time::Duration;

use super::{
    Adjustment,
    Effect::{Accept, AtLeast, AtMost, Remind},
    Touches::{AllBut, Only},
};
use crate::{
    judge::{
        advice::stock,
        facts::{Facts, Kill, KillEffect, Killer, Work},
        rules::{
            AbortLooksClean, AbortedByDuplicate, ConnectionsRefused, CrashedInDrain,
            DependencyStoppedFirst, DiedOnReload, DirtyExit, DrainCutShort, GraceOverrun,
            KilledWithoutWarning, NearMiss, NoDrain, NotExercised, NotForwarded, OomKilled,
            RequestsCut, Rule as _, SlowStopCommand, StopBlocked, StopIgnored, SwallowedRepeat,
            Unkillable, WatchdogAbort, WorkersCutOff, not_forwarded::AtStake,
        },
        stops::Basis,
    },
    model::{
        Ending, Exit, FindingKind, GraceSource, Reason, Role, RoundName, Runtime,
        Severity::{Error, Note, Warning},
        Signal,
    },
};

/// These are faults whoever asked for the stop, and whatever they meant by it.
const ALWAYS_REAL: &[&FindingKind] = &[&OomKilled::KIND, &Unkillable::KIND, &SlowStopCommand::KIND];

/// What a stop costs clients.
const FOR_CLIENTS: &[&FindingKind] =
    &[&RequestsCut::KIND, &ConnectionsRefused::KIND, &DependencyStoppedFirst::KIND];

pub const ALL: &[Adjustment] = &[
    // How strong the evidence is, and how much harm it shows.
    Adjustment {
        name: "main-process",
        touches: Only(&[&KilledWithoutWarning::KIND]),
        when: |case| case.stop(|it| it.stop.process.main),
        effect: AtLeast(Warning),
        sentence: "It is a main process, and no helper.",
    },
    Adjustment {
        name: "asked-before-the-run",
        touches: Only(&[&KilledWithoutWarning::KIND]),
        when: |case| case.evidence(|it: &KilledWithoutWarning| it.earlier.is_some()),
        effect: AtMost(Note),
        sentence: "Its stop seems to have begun before tracing did, so the request could not be seen.",
    },
    Adjustment {
        name: "handler-not-seen",
        touches: Only(&[&SwallowedRepeat::KIND]),
        when: |case| case.evidence(|it: &SwallowedRepeat| it.may_have_armed_the_third),
        effect: AtMost(Warning),
        sentence: "No sample showed whether its handler was still in place, so a third signal might have ended it.",
    },
    Adjustment {
        name: "landed-later",
        touches: Only(&[&StopIgnored::KIND, &StopBlocked::KIND]),
        when: |case| {
            case.evidence(|it: &StopIgnored| it.landed_later)
                || case.evidence(|it: &StopBlocked| it.landed_later)
        },
        effect: AtMost(Note),
        sentence: "A request reached the program after all, before the deadline.",
    },
    Adjustment {
        name: "exits-with-its-parent",
        touches: Only(&[&StopIgnored::KIND, &StopBlocked::KIND]),
        when: |case| case.stop(|it| !is_given_up_on(it) && it.family.is_waiting_for_its_parent()),
        effect: AtMost(Note),
        sentence: "It is a helper that sits out its group's signal, to end with its parent.",
    },
    Adjustment {
        name: "reads-to-the-end",
        touches: Only(&[&StopIgnored::KIND]),
        when: |case| {
            case.stop(|it| {
                !is_given_up_on(it) && !it.stop.process.main && stock::is_filter(&it.subject.name)
            })
        },
        effect: AtMost(Note),
        sentence: "It is a reader such as tee, which does right to outlive the program that it reads.",
    },
    Adjustment {
        name: "exited-in-time",
        touches: Only(&[&StopIgnored::KIND, &StopBlocked::KIND]),
        when: |case| case.stop(|it| !it.is_overdue() && it.exit().is_some()),
        effect: AtMost(Note),
        sentence: "It exited before its deadline all the same.",
    },
    Adjustment {
        name: "not-yet-overdue",
        touches: Only(&[&StopIgnored::KIND, &StopBlocked::KIND]),
        when: |case| {
            case.stop(|it| !it.is_overdue() && (!it.is_final || it.ending == Ending::Unknown))
        },
        effect: AtMost(Warning),
        sentence: "It was not seen to reach its deadline, and may stop by other means.",
    },
    Adjustment {
        name: "grace-assumed",
        touches: Only(&[&GraceOverrun::KIND]),
        when: |case| {
            case.evidence(|it: &GraceOverrun| it.unenforced() == Some(GraceSource::Assumed))
        },
        effect: AtMost(Warning),
        sentence: "The grace is only assumed, and no kill has come.",
    },
    Adjustment {
        name: "not-killed",
        touches: Only(&[&GraceOverrun::KIND]),
        when: |case| {
            case.evidence(|it: &GraceOverrun| matches!(it.unenforced(), Some(GraceSource::Set(_))))
        },
        effect: AtMost(Warning),
        sentence: "Its supervisor has not killed it, so this stop may have been given longer.",
    },
    Adjustment {
        name: "given-longer",
        touches: Only(&[&GraceOverrun::KIND]),
        when: |case| case.stop(was_given_longer),
        effect: AtMost(Note),
        sentence: "No container can put off its SIGKILL, so this stop was given longer, as by `stop -t`.",
    },
    Adjustment {
        name: "killed-itself",
        touches: Only(&[&DrainCutShort::KIND]),
        when: |case| case.stop(|it| it.kill.is_some_and(|kill| kill.entry.from.is(it.stop.id()))),
        effect: AtMost(Note),
        sentence: "It chose to end that way.",
    },
    Adjustment {
        name: "timing-only",
        touches: Only(&[&AbortedByDuplicate::KIND]),
        when: |case| case.evidence(|it: &AbortedByDuplicate| !it.is_fatal()),
        effect: AtMost(Warning),
        sentence: "Only the timing links the exit to the duplicate.",
    },
    Adjustment {
        name: "python-was-exiting",
        touches: Only(&[&AbortedByDuplicate::KIND]),
        when: |case| case.evidence(|it: &AbortedByDuplicate| it.was_leaving),
        effect: AtMost(Warning),
        sentence: "Python removes its handlers as it exits, so the drain may have been over.",
    },
    Adjustment {
        name: "asked-in-a-loop",
        touches: Only(&[&AbortedByDuplicate::KIND]),
        when: |case| case.evidence(|it: &AbortedByDuplicate| it.is_retry),
        effect: AtMost(Note),
        sentence: "One sender asked again in a quick loop, so it meant to hurry the process.",
    },
    Adjustment {
        name: "child-is-a-utility",
        touches: Only(&[&NotForwarded::KIND]),
        when: |case| case.evidence(|it: &NotForwarded| it.stake == AtStake::Utility),
        effect: AtMost(Note),
        sentence: "The child is a utility such as sleep or tee, which holds no work.",
    },
    Adjustment {
        name: "child-has-no-socket",
        touches: Only(&[&NotForwarded::KIND]),
        when: |case| case.evidence(|it: &NotForwarded| it.stake == AtStake::NoSocket),
        effect: AtMost(Note),
        sentence: "The child held no network socket, so it may be only a helper.",
    },
    Adjustment {
        name: "meant-to-outlive",
        touches: Only(&[&NotForwarded::KIND]),
        when: |case| case.evidence(|it: &NotForwarded| it.stake == AtStake::MeantToOutlive),
        effect: AtMost(Note),
        sentence: "The unit's KillMode lets its children outlive it.",
    },
    Adjustment {
        name: "detached",
        touches: Only(&[&NotForwarded::KIND]),
        when: |case| case.evidence(|it: &NotForwarded| it.stake == AtStake::Detached),
        effect: AtMost(Note),
        sentence: "The child ignores SIGHUP, as one that nohup has detached does.",
    },
    Adjustment {
        name: "client-left-to-finish",
        touches: Only(&[&NotForwarded::KIND]),
        when: |case| case.evidence(|it: &NotForwarded| it.stake == AtStake::Client),
        effect: AtMost(Warning),
        sentence: "The child is only a client, and was left to finish.",
    },
    Adjustment {
        name: "status-passed-on",
        touches: Only(&[&DirtyExit::KIND]),
        when: |case| case.evidence(DirtyExit::is_passed_on),
        effect: AtMost(Note),
        sentence: "The status is its child's, and that child has a verdict of its own.",
    },
    Adjustment {
        name: "login-session",
        touches: Only(&[&DirtyExit::KIND]),
        when: |case| case.stop(is_logged_out),
        effect: AtMost(Note),
        sentence: "systemd was ending a login session, where nobody reads a status; sshd's is always 255.",
    },
    Adjustment {
        name: "not-the-main-process",
        touches: Only(&[&WatchdogAbort::KIND, &GraceOverrun::KIND]),
        when: |case| case.stop(|it| it.stop.basis == Basis::Watchdog && !it.stop.process.main),
        effect: AtMost(Note),
        sentence: "systemd aborts every process of the unit, and the main one answers for it.",
    },
    Adjustment {
        name: "asked-to-hurry",
        touches: Only(&[&RequestsCut::KIND]),
        when: |case| {
            case.stop(|it| {
                it.ending == Ending::Aborted
                    && it.stop.timeline.with_role(Role::Repeat).next().is_some()
            })
        },
        effect: AtMost(Note),
        sentence: "It was asked again, and giving up its requests is what that means.",
    },
    // Whether it was a stop that anyone need care about.
    Adjustment {
        name: "tentative",
        touches: AllBut(&[
            &OomKilled::KIND,
            &Unkillable::KIND,
            &SlowStopCommand::KIND,
            &WorkersCutOff::KIND,
        ]),
        when: |case| case.stop(is_in_doubt),
        effect: AtMost(Note),
        sentence: "The signal does not always mean stop. Pass --signal if it does for this program.",
    },
    Adjustment {
        name: "own-doing",
        touches: AllBut(ALWAYS_REAL),
        when: |case| case.stop(|it| it.first.from.is(it.stop.id())),
        effect: AtMost(Note),
        sentence: "The process sent the first signal itself.",
    },
    Adjustment {
        name: "terminal-closed",
        touches: AllBut(ALWAYS_REAL),
        when: |case| case.stop(|it| it.family.lost_its_terminal()),
        effect: AtMost(Note),
        sentence: "The SIGHUP meant that its terminal had closed.",
    },
    Adjustment {
        name: "helper-hung-up",
        touches: AllBut(ALWAYS_REAL),
        when: |case| case.stop(|it| it.family.is_dismissed_helper()),
        effect: AtMost(Note),
        sentence: "It is a helper that listens on nothing and has never reloaded, so the SIGHUP meant that it should go.",
    },
    Adjustment {
        name: "retired-worker",
        touches: AllBut(&[
            &OomKilled::KIND,
            &Unkillable::KIND,
            &SlowStopCommand::KIND,
            &GraceOverrun::KIND,
            &CrashedInDrain::KIND,
            &DrainCutShort::KIND,
            &RequestsCut::KIND,
            &ConnectionsRefused::KIND,
            &DependencyStoppedFirst::KIND,
        ]),
        when: |case| case.stop(|it| it.family.is_retired_worker() && !died_of_a_second_reload(it)),
        effect: AtMost(Note),
        sentence: "It is a worker, and its master answers for it.",
    },
    Adjustment {
        name: "dismissed-worker",
        touches: Only(&[&DrainCutShort::KIND]),
        when: |case| case.stop(is_dismissed_worker),
        effect: AtMost(Note),
        sentence: "It is a subshell, or a worker that its own master chose to kill.",
    },
    Adjustment {
        name: "events-lost",
        touches: Only(&[
            &NotForwarded::KIND,
            &KilledWithoutWarning::KIND,
            &DirtyExit::KIND,
            &DiedOnReload::KIND,
            &StopBlocked::KIND,
        ]),
        when: |case| case.stop(|it| it.stop.loss.is_some()),
        effect: AtMost(Note),
        sentence: "It rests on a signal that was not seen, and events were lost.",
    },
    // `audit`, which sees no stop.
    Adjustment {
        name: "may-poll",
        touches: Only(&[&StopBlocked::KIND]),
        when: |case| case.audit(|_| true),
        effect: AtMost(Warning),
        sentence: "A program that polls for the signal now and then looks the same.",
    },
    Adjustment {
        name: "stop-command-first",
        touches: Only(&[&StopIgnored::KIND, &StopBlocked::KIND, &NotForwarded::KIND]),
        when: |case| case.audit(|it| it.terms.stop_command),
        effect: AtMost(Note),
        sentence: "Its stop command runs first, and may stop it another way.",
    },
    Adjustment {
        name: "children-signalled-too",
        touches: Only(&[&StopIgnored::KIND, &StopBlocked::KIND, &NotForwarded::KIND]),
        when: |case| {
            case.audit(|it| it.is_signalled_as_a_group() && !it.sample.children.is_empty())
        },
        effect: AtMost(Note),
        sentence: "Its children get the signal too, and it may end with them.",
    },
    // `check`, where what is worth a note on a live host is a fault in the service under test.
    Adjustment {
        name: "does-the-work",
        touches: Only(&[&NoDrain::KIND, &DirtyExit::KIND]),
        when: |case| case.serves(),
        effect: AtLeast(Error),
        sentence: "In check, the process that does the work must drain and exit 0.",
    },
    Adjustment {
        name: "must-exit-cleanly",
        touches: Only(&[&DirtyExit::KIND]),
        when: |case| case.is_under_test() && case.finding.is_bad(),
        effect: AtLeast(Error),
        sentence: "In check, every process of the service must exit cleanly.",
    },
    Adjustment {
        name: "must-leave-nothing",
        touches: Only(&[&NotForwarded::KIND]),
        when: |case| {
            case.is_under_test() && case.evidence(|it: &NotForwarded| it.stake != AtStake::Utility)
        },
        effect: AtLeast(Warning),
        sentence: "In check, a service must stop all that it started.",
    },
    Adjustment {
        name: "must-tell-an-abort",
        touches: Only(&[&AbortLooksClean::KIND]),
        when: |case| case.is_under_test(),
        effect: AtLeast(Warning),
        sentence: "In check, each way of ending must have a status of its own.",
    },
    Adjustment {
        name: "work-was-given",
        touches: Only(&[&NotExercised::KIND]),
        when: |case| {
            case.trial(|it| {
                it.work != Work::NotGiven && it.baseline.is_some_and(|it| it.has_passed)
            })
        },
        effect: AtLeast(Warning),
        sentence: "--work was given, so a drain was expected.",
    },
    Adjustment {
        name: "client-failed",
        touches: Only(FOR_CLIENTS),
        when: |case| case.is_in(RoundName::Stop) && case.trial(|it| it.work.has_failed()),
        effect: AtLeast(Error),
        sentence: "In check, no client may fail, and --work did.",
    },
    Adjustment {
        name: "load-was-cut",
        touches: Only(&[&RequestsCut::KIND]),
        when: |case| case.trial(|it| it.load_at_stop().is_some_and(|load| load.cut > 0)),
        effect: AtLeast(Error),
        sentence: "In check, no client may fail, and requests of --load were cut.",
    },
    Adjustment {
        name: "load-was-refused",
        touches: Only(&[&ConnectionsRefused::KIND]),
        when: |case| case.evidence(|it| matches!(it, ConnectionsRefused::OfLoad(_))),
        effect: AtLeast(Error),
        sentence: "In check, no client may fail, and requests of --load were refused within --lag.",
    },
    Adjustment {
        name: "work-is-given-up",
        touches: Only(FOR_CLIENTS),
        when: |case| case.is_in(RoundName::Repeat) || case.is_in(RoundName::Budget),
        effect: AtMost(Note),
        sentence: "The rounds repeat and budget are meant to end with work unfinished.",
    },
    Adjustment {
        name: "only-sigint",
        touches: Only(&[
            &NoDrain::KIND,
            &DirtyExit::KIND,
            &StopIgnored::KIND,
            &StopBlocked::KIND,
            &NotForwarded::KIND,
        ]),
        when: |case| case.is_in(RoundName::Interrupt),
        effect: AtMost(Warning),
        sentence: "Supervisors send SIGTERM, so what only SIGINT gets wrong is a lesser fault.",
    },
    Adjustment {
        name: "not-yet-serving",
        touches: Only(&[&NoDrain::KIND, &DirtyExit::KIND]),
        when: |case| case.is_in(RoundName::Startup),
        effect: AtMost(Note),
        sentence: "In the round startup it has no work yet, so any prompt end will do.",
    },
    Adjustment {
        name: "hurried-round",
        touches: Only(&[
            &NotForwarded::KIND,
            &StopBlocked::KIND,
            &GraceOverrun::KIND,
            &NearMiss::KIND,
        ]),
        when: |case| case.is_in(RoundName::Repeat),
        effect: AtMost(Note),
        sentence: "The round repeat gives a service less time than usual, and judges only the second signal.",
    },
    Adjustment {
        name: "giving-up-is-wanted",
        touches: Only(&[&DirtyExit::KIND, &NearMiss::KIND]),
        when: |case| case.is_in(RoundName::Budget),
        effect: AtMost(Note),
        sentence: "In the round budget, giving up late with a failure is just what is wanted.",
    },
    // The user has the last word.
    Adjustment {
        name: Reason::ACCEPTED,
        touches: AllBut(&[]),
        when: |case| case.is_accepted_by_config(),
        effect: Accept,
        sentence: "The config file accepts it.",
    },
    Adjustment {
        name: "no-longer-accepted",
        touches: AllBut(&[]),
        when: |case| case.acceptance().is_some_and(|it| !it.holds_at(case.circumstances.time)),
        effect: Remind,
        sentence: "The config file accepted it, and that has run out.",
    },
    Adjustment {
        name: "allowed",
        touches: AllBut(&[]),
        when: |case| case.is_allowed(),
        effect: AtMost(Note),
        sentence: "--allow names it.",
    },
    Adjustment {
        name: "denied",
        touches: AllBut(&[]),
        when: |case| case.chosen() == Some(Error),
        effect: AtLeast(Error),
        sentence: "--deny names it.",
    },
];

/// Whether it is overdue, and was not merely swept away when what ran it had finished.
fn is_given_up_on(facts: &Facts<'_>) -> bool {
    let is_swept =
        |kill: Kill<'_>| kill.killer == Killer::Wrapper && kill.effect != KillEffect::Overrun;
    facts.is_overdue() && !facts.kill.is_some_and(is_swept)
}

fn was_given_longer(facts: &Facts<'_>) -> bool {
    /// The time that a busy runtime may take to send its SIGKILL.
    const KILL_TIME: Duration = Duration::from_secs(2);
    let is_strict =
        matches!(facts.timer.source, GraceSource::Set(it) if !it.lets_services_extend());
    let both = facts.stop.exit().zip(facts.timer.deadline());
    is_strict
        && facts.kill.is_none()
        && both.is_some_and(|((exited, _), deadline)| exited > deadline + KILL_TIME)
}

/// A session is a scope: systemd is not its processes' parent, and never learns their status.
fn is_logged_out(facts: &Facts<'_>) -> bool {
    let unit = facts.subject.within.unit.as_ref();
    unit.is_some_and(|unit| unit.raw().rsplit('.').next() == Some("scope"))
        && facts.terms().is_some_and(|terms| terms.hangs_up)
        && facts.family.supervisors_timer().is_some()
}

/// A manager that asks, waits and then kills has shown what it meant.
fn is_in_doubt(facts: &Facts<'_>) -> bool {
    let is_killed_by_its_manager =
        facts.kill.is_some_and(|kill| matches!(kill.killer, Killer::Manager { .. }));
    facts.stop.basis == Basis::Tentative && !is_killed_by_its_manager
}

fn died_of_a_second_reload(facts: &Facts<'_>) -> bool {
    facts.stop.basis == Basis::Reload
        && facts.stop.has_reloaded
        && facts.exit().and_then(Exit::signal) == Some(Signal::HUP)
}

fn is_dismissed_worker(facts: &Facts<'_>) -> bool {
    let by_master = facts.kill.is_some_and(|kill| kill.entry.from.is(facts.stop.process.parent));
    facts.family.is_retired_worker() && (by_master || facts.is_written_in(Runtime::Shell))
}
