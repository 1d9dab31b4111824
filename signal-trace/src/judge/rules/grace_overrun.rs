//! `grace-overrun`: the drain outlasted the grace period.

use std::time::Duration;

use super::{
    InterruptDiffers, NotForwarded, Rule, SlowStopCommand, StopBlocked, StopIgnored, Unkillable,
    Wake, WorkersCutOff,
};
use crate::{
    judge::{
        advice::{Software, recipes, recipes::Recipe, stock, stock::Topic},
        facts::{Blow, Facts, Hold, Kill, Killer, SpentTimeout},
    },
    model::{
        Exit, FindingKind, Fix, Grace, GraceSource, Severity, Signal, Step, Supervisor, time::Brief,
    },
};

pub struct GraceOverrun {
    request: Step,
    grace: Grace,
    end: End,
    hold: Hold,
}

enum End {
    /// Its supervisor's timeout ended it.
    TimedOut { kill: Step, supervisor: Supervisor, has_stop_command: bool },
    /// With the name of the setting that a process manager killed it by.
    Killed { kill: Step, setting: Option<&'static str> },
    /// Nothing killed it.
    Late { ran: Duration, exit: Option<Exit> },
    /// systemd aborted it, with no request, when a stop command timed out.
    Aborted(SpentTimeout),
}

impl GraceOverrun {
    /// Where the grace comes from, if no kill has enforced it.
    pub fn unenforced(&self) -> Option<GraceSource> {
        matches!(self.end, End::Late { .. }).then_some(self.grace.source)
    }

    /// What is known of a grace that has run out.
    fn allowance(&self) -> String {
        let period = Brief(self.grace.period.unwrap_or_default());
        match self.grace.source {
            GraceSource::Flag if self.grace.killed_after.is_some() => {
                format!("the grace is {period}, and whoever asked gave up sooner")
            }
            GraceSource::Flag => format!("the grace is {period}"),
            GraceSource::Set(supervisor) => format!("{} gives it {period}", supervisor.agent()),
            GraceSource::Observed => "whoever asked gave up waiting".into(),
            GraceSource::Assumed => format!("no grace is known, and {period} is assumed"),
        }
    }

    /// `SIGKILLed by the kubelet 25.1s after SIGTERM; grace 30s.`
    fn timed_out(&self, kill: &Step, supervisor: Supervisor, has_stop_command: bool) -> String {
        let ended = match kill.signal {
            Signal::KILL => "SIGKILLed".into(),
            signal => format!("Sent {signal}"),
        };
        let why_early = match (self.grace.source, supervisor) {
            (GraceSource::Flag, _) => " Its supervisor waited less than that.",
            (_, Supervisor::Kubernetes) if has_stop_command => {
                " Its preStop hook counts against that."
            }
            (_, Supervisor::Kubernetes) => {
                " This stop was given less, as by --grace-period or a probe's own."
            }
            _ => " This stop was given less, as by `stop -t`, or was ended with `kill`.",
        };
        let early = self.grace.killed_after.map_or("", |_| why_early);
        let period =
            self.grace.period.map_or("unlimited".into(), |period| Brief(period).to_string());
        let (agent, elapsed) = (supervisor.agent(), Brief(kill.at - self.request.at));
        format!(
            "{ended} by {agent} {elapsed} after {}; grace {period}.{early}",
            self.request.signal
        )
    }
}

impl Rule for GraceOverrun {
    const KIND: FindingKind = FindingKind {
        name: "grace-overrun",
        severity: Severity::Error,
        title: "the drain outlasted the grace period",
        meaning: "The process was alive past its grace, or whoever asked it to stop gave up and killed it. \
            Whatever it was still doing at a SIGKILL is lost. With no grace known, 30 s is assumed.",
    };
    const ADVICE: &str = "Give the whole drain a time limit shorter than the grace, and exit non-zero when it runs \
        out; or raise the grace.";
    const RECIPES: &[Recipe] = &[
        recipes::BUDGET,
        recipes::DEFERRED_TRAP,
        recipes::FREE_MAIN_THREAD,
        recipes::FORKED_CHILD,
    ];
    const CAUSES: &[&FindingKind] = &[
        &Unkillable::KIND,
        &StopIgnored::KIND,
        &StopBlocked::KIND,
        &NotForwarded::KIND,
        &WorkersCutOff::KIND,
        &InterruptDiffers::KIND,
    ];

    fn check(facts: &Facts<'_>) -> Option<Self> {
        let end = match facts.kill.map(|kill| (kill, kill.blow)) {
            Some((kill, Blow::Overrun)) => killed(facts, kill),
            Some((_, Blow::Watchdog)) => End::Aborted(facts.family.spent_unsignalled()?),
            None | Some((_, Blow::OutOfMemory))
                if facts.is_firm() && !facts.is_in_time(facts.running_until()) =>
            {
                End::Late { ran: facts.ran_after(facts.first), exit: facts.exit() }
            }
            _ => return None,
        };
        Some(Self {
            request: facts.first.step.clone(),
            grace: facts.grace,
            end,
            hold: Hold::of(facts),
        })
    }

    fn wakes(facts: &Facts<'_>) -> Vec<Wake> {
        facts.timer.deadline().map(Wake::Review).into_iter().collect()
    }

    fn message(&self) -> String {
        let (request, allowance) = (&self.request, self.allowance());
        let told = match &self.end {
            End::TimedOut { kill, supervisor, has_stop_command } => {
                self.timed_out(kill, *supervisor, *has_stop_command)
            }
            End::Killed { kill, setting } => {
                let setting = setting.map(|it| format!(" ({it})")).unwrap_or_default();
                format!(
                    "{kill} came {} after {request}; {allowance}{setting}.",
                    Brief(kill.at - request.at)
                )
            }
            End::Late { ran, exit } => {
                let state = exit.map_or("was still running".into(), |exit| format!("{exit},"));
                format!("It {state} {} after {request}; {allowance}.", Brief(*ran))
            }
            End::Aborted(SpentTimeout { spent, timeout }) => format!(
                "{request} came {} after the unit began to stop, with no request before it; the timeout is {}.",
                Brief(*spent),
                Brief(*timeout)
            ),
        };
        told + &self.hold.sentence()
    }

    fn fix(&self, software: &Software) -> Option<Fix> {
        if matches!(self.end, End::Aborted(_)) {
            return Some(Fix::saying(SlowStopCommand::ADVICE));
        }
        let edit = match &self.hold {
            // There was no drain to shorten.
            Hold::NeverAsked => return None,
            Hold::Replacement { .. } => return Some(Fix::saying(NotForwarded::NO_REPLACEMENTS)),
            Hold::UnaskedServer { launch, .. } => return Some(launch.fix(software)),
            Hold::Child(child) => software.setting(Topic::Deadline).or_else(|| {
                Some(Fix::saying(format!("Mend the stop of {child}, which it was waiting for.")))
            }),
            Hold::DeferredTrap(_) => software.edit(Self::ADVICE, recipes::DEFERRED_TRAP),
            Hold::InheritedHandler => software.edit(
                "Give the child a handler of its own, or the default action, straight after the fork.",
                recipes::FORKED_CHILD,
            ),
            Hold::HandlerMayNotHaveRun => software.edit(Self::ADVICE, recipes::FREE_MAIN_THREAD),
            Hold::Unknown => software.edit(Self::ADVICE, recipes::BUDGET),
        };
        edit.or_else(|| software.setting(Topic::Deadline)).or_else(|| {
            let name = &software.name;
            Some(Fix::saying(format!("Look for a shutdown timeout or a faster stop signal in the manual of {name}; or raise the grace.")))
        })
    }
}

fn killed(facts: &Facts<'_>, Kill { entry, killer, .. }: Kill<'_>) -> End {
    let kill = entry.step.clone();
    if let Some(service) = facts.stop.process.service.as_ref().filter(|_| killer == Killer::Timeout)
    {
        let has_stop_command = facts.terms().is_some_and(|terms| terms.stop_command);
        return End::TimedOut { kill, supervisor: service.supervisor, has_stop_command };
    }
    let manager = entry.from.sender().filter(|_| matches!(killer, Killer::Manager { .. }));
    let setting = manager.and_then(|it| stock::find(&it.name)?.setting(Topic::Timeout));
    End::Killed { kill, setting }
}
