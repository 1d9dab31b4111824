//! `grace-overrun`: the drain outlasted the grace period.

use std::time::Duration;

use super::{
    InterruptDiffers, NotForwarded, Rule, SlowStopCommand, StopBlocked, StopIgnored, Unkillable,
    Wake, WorkersCutOff,
};
use crate::{
    judge::{
        advice::{
            Software, hangs,
            recipes::{self, Recipe},
            stock::{self, Topic},
        },
        facts::{Facts, Hang, HangCause, Holdup, Kill, KillEffect, Killer, SpentTimeout},
    },
    model::{
        Exit, FindingKind, Fix, Grace, GraceSource, Severity, Signal, Step, Supervisor, Terms,
        time::Brief,
    },
};

pub struct GraceOverrun {
    request: Step,
    grace: Grace,
    end: End,
    holdup: Holdup,
    hang: Option<Hang>,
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
            GraceSource::Flag | GraceSource::Config if self.grace.killed_after.is_some() => {
                format!("the grace is {period}, and whoever asked gave up sooner")
            }
            GraceSource::Flag | GraceSource::Config => format!("the grace is {period}"),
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
            (GraceSource::Flag | GraceSource::Config, _) => {
                " Its supervisor waited less than that."
            }
            (_, Supervisor::Kubernetes) if has_stop_command && self.grace.lead.is_none() => {
                " Its preStop hook counts against that."
            }
            (_, Supervisor::Kubernetes) => {
                " This stop was given less, as by --grace-period or a probe's own."
            }
            _ => " This stop was given less, as by `stop -t`, or was ended with `kill`.",
        };
        // The kubelet's own measure of a hook includes the time that it takes to start.
        let slack = self.grace.lead.map_or(Duration::ZERO, |_| Terms::KUBELETS_LEAST);
        let is_early = |after| self.grace.period.is_none_or(|period| after + slack < period);
        let early = if self.grace.killed_after.is_some_and(is_early) { why_early } else { "" };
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
        let end = match facts.kill.map(|kill| (kill, kill.effect)) {
            Some((kill, KillEffect::Overrun)) => killed(facts, kill),
            Some((_, KillEffect::Watchdog)) => End::Aborted(facts.family.spent_unsignalled()?),
            None | Some((_, KillEffect::OutOfMemory))
                if facts.is_firm() && !facts.is_in_time(facts.running_until()) =>
            {
                End::Late { ran: facts.ran_after(facts.first), exit: facts.exit() }
            }
            _ => return None,
        };
        let holdup = Holdup::of(facts);
        // A look at a wrapper adds nothing unless it reaches into the child.
        let is_news = |it: &Hang| {
            it.is_in_a_child || !matches!(holdup, Holdup::Child(_)) || it.is_in_own_code
        };
        let hang = Hang::last(facts).filter(|it| !holdup.is_the_whole_story() && is_news(it));
        Some(Self { request: facts.first.step.clone(), grace: facts.grace, end, holdup, hang })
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
        let told = self.grace.lead.iter().fold(told, |told, lead| format!("{told} {lead}"));
        match (&self.holdup, &self.hang) {
            (Holdup::Child(_), Some(hang)) if hang.is_in_a_child => {
                format!("{told} {}", hang.sentence)
            }
            (holdup, Some(hang)) => format!("{told}{} {}", holdup.sentence(), hang.sentence),
            (holdup, None) => told + &holdup.sentence(),
        }
    }

    fn causes(&self) -> &'static [&'static FindingKind] {
        match self.holdup {
            Holdup::NeverAsked
            | Holdup::UnaskedServer { .. }
            | Holdup::Replacement { .. }
            | Holdup::Child(_) => Self::CAUSES,
            // It hung by itself, and a child that was killed with it is no reason for that.
            _ => &[&Unkillable::KIND, &WorkersCutOff::KIND, &InterruptDiffers::KIND],
        }
    }

    fn fix(&self, software: &Software) -> Option<Fix> {
        if matches!(self.end, End::Aborted(_)) {
            return Some(Fix::saying(SlowStopCommand::ADVICE));
        }
        let cause = self.hang.as_ref().map(|hang| hang.cause);
        let edit = match &self.holdup {
            // There was no drain to shorten.
            Holdup::NeverAsked => return None,
            Holdup::Replacement { .. } => return Some(Fix::saying(NotForwarded::NO_REPLACEMENTS)),
            Holdup::UnaskedServer { launch, .. } => return Some(launch.fix(software)),
            Holdup::Child(child) if software.setting(Topic::Deadline).is_none() => {
                return Some(Fix::saying(format!("Mend the stop of {child}, which it was waiting for.")));
            }
            Holdup::Child(_) => None,
            Holdup::DeferredTrap(_) => software.edit(Self::ADVICE, recipes::DEFERRED_TRAP),
            Holdup::InheritedHandler => return software.edit(
                "Give the child a handler of its own, or the default action, straight after the fork.",
                recipes::FORKED_CHILD,
            ),
            Holdup::Unknown if cause != Some(HangCause::HandlerNeverRan) => {
                software.edit(Self::ADVICE, recipes::BUDGET)
            }
            Holdup::HandlerMayNotHaveRun | Holdup::Unknown => {
                software.edit(Self::ADVICE, recipes::FREE_MAIN_THREAD)
            }
        };
        let mut fix = edit.or_else(|| software.setting(Topic::Deadline)).unwrap_or_else(|| {
            let name = &software.name;
            Fix::saying(format!("Look for a shutdown timeout or a faster stop signal in the manual of {name}; or raise the grace."))
        });
        if let Some(lead) = self.grace.lead {
            fix.text =
                format!("{} Only {} of the grace is the drain's.", fix.text, Brief(lead.left))
                    .into();
        }
        // A stock server can run the user's code, and only that code can be mended.
        let hang = self.hang.as_ref().filter(|hang| hang.is_in_own_code || !software.is_stock());
        if let Some(cure) = hang.and_then(|hang| hangs::cure(hang.cause, software.runtime)) {
            fix.text = format!("{cure} As a backstop: {}", fix.text).into();
        }
        Some(fix)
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

#[cfg(test)]
mod tests {
    use super::GraceOverrun;
    use crate::judge::{advice::recipes, tests::prelude::*};

    /// Asked, sampled twice, and still there.
    fn hung(process: &Process, first: Sample, last: Sample) -> Option<crate::model::Finding> {
        let script = Script::new().term(100, systemd(), process);
        found_under::<GraceOverrun>(
            grace(5),
            script.sample(110, process, first).sample(4_000, process, last),
        )
    }

    fn still(process: &Process, sample: Sample) -> Option<crate::model::Finding> {
        hung(process, sample.clone(), sample)
    }

    #[test]
    fn the_deadline_is_exact() {
        let exits = |at| {
            found_under::<GraceOverrun>(
                grace(5),
                Script::new().term(0, systemd(), &api()).exit(at, &api(), OK),
            )
        };
        assert_eq!(exits(4_999), None);
        assert_says(
            exits(5_000),
            "It exited 0, 5s after SIGTERM from systemd (1); the grace is 5s.",
            "time limit",
        );
    }

    #[test]
    fn it_is_raised_at_the_deadline() {
        let warned =
            |at| warned_by::<GraceOverrun>(at, Script::new().term(0, systemd(), &api())).is_some();
        assert_eq!([warned(29_999), warned(30_000)], [false, true]);
    }

    #[test]
    fn a_process_manager_is_no_wrapper_even_while_it_stops() {
        let manager = process(9, "supervisord");
        let program = child(&manager, 10, "api");
        let script =
            Script::new().term(0, systemd(), &manager).term(900, relayed(&manager, 0), &program);
        let script = script.kill(3_900, relayed(&manager, 0), &program).exit(4_000, &manager, OK);
        assert_eq!(
            usual(script.clone()),
            ["supervisord drained", "api killed error:grace-overrun"]
        );
        assert_says(
            found::<GraceOverrun>(script.clone()),
            "gave up waiting (stopwaitsecs)",
            "time limit",
        );
        assert_eq!(
            verdicts(&script.clone().run(Policy::default(), 9_000, END))[0].grace.period,
            Some(Duration::from_secs(3))
        );
        assert_says(found_under::<GraceOverrun>(grace(30), script), "gave up sooner", "time limit");
    }

    #[test]
    fn a_master_that_gives_up_on_a_worker_is_its_manager() {
        let worker = worker(&api(), 11);
        let script = Script::new().term(0, systemd(), &api()).term(1, relayed(&api(), 0), &worker);
        let script = script.kill(3_000, relayed(&api(), 0), &worker).exit(3_010, &api(), OK);
        assert_eq!(usual(script), ["api drained", "api killed error:grace-overrun"]);
    }

    #[test]
    fn a_program_that_the_user_did_not_write_gets_no_code() {
        for (name, fix) in
            [("postgres", "SIGINT"), ("sudo", "manual of sudo"), ("cat", "manual of cat")]
        {
            let stock = process(10, name);
            assert_says(still(&stock, written_in(Runtime::C, &stock)), "still running", fix);
        }
        let program = Program {
            name: "api".into(),
            runtime: Some(Runtime::C),
            packaged: true,
            ..Program::default()
        };
        assert_says(
            still(&api(), Sample { program: Some(program), ..deep(&api()) }),
            "still running",
            "manual of api",
        );
        assert_follows_recipe(still(&api(), written_in(Runtime::C, &api())), recipes::BUDGET);
    }

    #[test]
    fn a_wrapper_points_to_the_child_that_it_waits_for() {
        let tini = process(9, "tini");
        let script = Script::new().term(0, systemd(), &tini).term(
            1,
            relayed(&tini, 0),
            &child(&tini, 10, "api"),
        );
        assert_says(
            found_under::<GraceOverrun>(grace(5), script),
            "api (10) had not finished",
            "Mend the stop of api (10)",
        );
    }

    #[test]
    fn a_python_that_shows_no_sign_of_draining_may_be_in_a_c_call() {
        let python = written_in(Runtime::Python, &api());
        assert_says(still(&api(), python.clone()), "may not have run", "Fix (Python)");
        assert_follows_recipe(still(&api(), python.clone()), recipes::FREE_MAIN_THREAD);
        let listening = Sample { listening: vec!["0.0.0.0:80".into()], ..python.clone() };
        assert_follows_recipe(hung(&api(), listening, python.clone()), recipes::BUDGET);
        let asleep = Sample {
            threads: threads(ThreadState::Sleeping, "hrtimer_nanosleep"),
            ..python.clone()
        };
        assert_follows_recipe(still(&api(), asleep), recipes::BUDGET);
        let looping = Sample { threads: threads(ThreadState::Sleeping, "do_epoll_wait"), ..python };
        assert_follows_recipe(still(&api(), looping), recipes::BUDGET);
    }

    #[test]
    fn a_fork_that_shows_no_sign_of_draining_may_have_its_parents_handler() {
        let fork = worker(&process(9, "python3"), 10);
        assert_says(
            still(&fork, written_in(Runtime::Python, &fork)),
            "its parent's handler",
            "Fix (Python)",
        );
    }

    #[test]
    fn a_trap_waits_for_a_foreground_command_but_not_for_one_of_its_own() {
        let shell = process(10, "sh");
        let sleeping = |start| {
            let children =
                vec![Child { start, ..listed(&child(&shell, 11, "sleep"), Network::None) }];
            still(&shell, Sample { children, ..deep(&shell) })
        };
        assert_follows_recipe(sleeping(ms(50).0), recipes::DEFERRED_TRAP);
        assert_follows_recipe(sleeping(ms(95).0), recipes::BUDGET);
    }

    #[test]
    fn a_master_can_replace_its_workers_as_it_stops() {
        let children =
            vec![Child { start: ms(140).0, ..listed(&worker(&api(), 11), Network::None) }];
        let finding = hung(&api(), deep(&api()), Sample { children, ..deep(&api()) });
        assert_says(finding, "api (11) was started 40ms after the request", "must not replace");
    }

    #[test]
    fn an_unasked_child_is_the_cause_only_if_it_is_what_was_waited_for() {
        let cause = |name| {
            let child = child(&api(), 11, name);
            let sample = Sample { children: vec![listed(&child, Network::Server)], ..deep(&api()) };
            let script = Script::new().term(0, systemd(), &api()).sample(9, &api(), sample);
            let script = script.kill(5_000, systemd(), &api()).kill(5_000, systemd(), &child);
            found::<GraceOverrun>(script).unwrap().follows.map(|cause| cause.kind.name)
        };
        assert_eq!([cause("server"), cause("api")], [Some("not-forwarded"), None]);
    }

    #[test]
    fn a_request_that_never_landed_is_the_cause() {
        let script = Script::new().send(0, Signal::TERM, systemd(), &api(), Disposition::Ignored);
        let overrun = found_under::<GraceOverrun>(grace(5), script).unwrap();
        assert_eq!((overrun.follows.unwrap().kind.name, overrun.fix), ("stop-ignored", None));
    }
}
