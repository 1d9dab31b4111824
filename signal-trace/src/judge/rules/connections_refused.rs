//! `connections-refused`: clients were still arriving after its listener had closed.

use std::time::Duration;

use super::{Rule, Wake};
use crate::{
    judge::{
        advice::Software,
        facts::{Facts, RoundFacts, Surge, Traffic},
    },
    model::{FindingKind, Fix, Load, Severity, Supervisor, time::Brief},
};

pub enum ConnectionsRefused {
    Live(Live),
    /// `check` knows how long its own balancer went on sending.
    OfLoad(Load),
}

pub struct Live {
    surge: Surge,
    /// Set where it is known to be no pod.
    is_outside_kubernetes: bool,
    has_a_hook: bool,
}

impl Rule for ConnectionsRefused {
    const KIND: FindingKind = FindingKind {
        name: "connections-refused",
        severity: Severity::Warning,
        title: "clients were still arriving after its listener closed",
        meaning: "Connections went on arriving at a port that the process had closed, and then ceased: whatever \
            sends them learned of the stop too late. Health checks, which go on at a steady rate, are not \
            counted. Nothing arrives once a pod's network is gone, so the time is a lower bound.",
    };
    const ADVICE: &str = "Take it out of the load balancer first, and keep accepting for longer than that \
        takes. In Kubernetes, sleep in a preStop hook.";

    fn check(facts: &Facts<'_>) -> Option<Self> {
        if facts.test.is_some_and(|test| test.trial.load.is_some()) {
            return None;
        }
        let supervisor =
            facts.stop.process.service.as_ref().filter(|_| facts.subject.service.is_some());
        Some(Self::Live(Live {
            surge: facts.traffic()?.surge()?,
            is_outside_kubernetes: supervisor
                .is_some_and(|it| it.supervisor != Supervisor::Kubernetes),
            has_a_hook: facts.terms().is_some_and(|terms| terms.stop_command),
        }))
    }

    fn check_round(round: &RoundFacts<'_>) -> Option<Self> {
        round.trial.load_at_stop().filter(|load| load.refused > 0).map(Self::OfLoad)
    }

    fn wakes(facts: &Facts<'_>) -> Vec<Wake> {
        facts.traffic().and_then(Traffic::next_look).map(Wake::Review).into_iter().collect()
    }

    fn message(&self) -> String {
        match self {
            Self::Live(live) => live.message(),
            Self::OfLoad(load) => format!(
                "Port {} refused {} of the requests of --load, from {} after the signal; --lag is {}.",
                load.port,
                load.refused,
                Brief(load.refused_after.unwrap_or_default()),
                Brief(load.lag)
            ),
        }
    }

    fn fix(&self, _: &Software) -> Option<Fix> {
        Some(match self {
            Self::Live(live) => live.fix(),
            Self::OfLoad(load) => Fix::saying(format!(
                "Go on serving for {} after the signal, and only then close the listener. If a preStop \
                 hook sleeps for that long before the signal, leave out --lag.",
                Brief(load.lag)
            )),
        })
    }
}

impl Live {
    /// The whole seconds to wait, with room for a slower day.
    fn sleep(&self) -> u64 {
        (self.surge.lasted * 5 / 4 + Duration::from_millis(1_500)).as_secs()
    }

    fn message(&self) -> String {
        let Surge { port, count, lasted, until_reopened } = self.surge;
        let until = if until_reopened { ", until it was opened again" } else { "" };
        format!(
            "{count} connections were refused over {} after it closed port {port}{until}.",
            Brief(lasted)
        )
    }

    fn fix(&self) -> Fix {
        let sleep = self.sleep();
        let keep =
            format!("Keep accepting for {sleep}s after the load balancer is told to drop it");
        if self.surge.until_reopened {
            Fix::saying(
                "Nothing sent its clients elsewhere. Take it out of the load balancer before the restart, or \
                 keep the port open throughout, with socket activation or SO_REUSEPORT.",
            )
        } else if self.is_outside_kubernetes {
            Fix::saying(format!(
                "{keep}: fail its health check or deregister it, wait, and only then stop it."
            ))
        } else if self.has_a_hook {
            Fix::saying(format!(
                "Make its preStop hook {sleep}s longer, and terminationGracePeriodSeconds too."
            ))
        } else {
            let text = format!(
                "{keep}. In Kubernetes, that is a preStop sleep of {sleep}s, which counts against \
                 terminationGracePeriodSeconds."
            );
            let code = format!("lifecycle:\n  preStop:\n    sleep:\n      seconds: {sleep}");
            Fix { code: code.into(), ..Fix::saying(text) }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::ConnectionsRefused;
    use crate::{judge::tests::prelude::*, model::Update};

    /// It closes its port and exits at once, and clients are refused at these times.
    fn refusing(process: &Process, times: impl IntoIterator<Item = u64>) -> Script {
        let busy = ClientNews { busy: Some(ms(1)), ..ClientNews::default() };
        let script = Script::new().term(0, systemd(), process).hear(1, process, busy);
        let script = script.close(1, process, Closed::default()).exit(2, process, OK);
        times.into_iter().fold(script, |script, at| script.refuse(at, process))
    }

    fn every(gap: usize, until: u64) -> impl Iterator<Item = u64> {
        (gap as u64 + 1..=until + 1).step_by(gap)
    }

    fn is_final_by(at: u64, script: Script) -> bool {
        let mut script = script;
        script.0.retain(|event| event.at <= ms(at));
        let updates = script.run(Policy::default(), at, Observation::Tick);
        updates.iter().any(|it| matches!(it, Update::Stop(_)))
    }

    #[test]
    fn it_gives_the_count_the_time_and_the_sleep() {
        let of = |process| found::<ConnectionsRefused>(refusing(&process, every(100, 4_200)));
        assert_says(
            of(api()),
            "42 connections were refused over 4.2s after it closed port 80.",
            "seconds: 6",
        );
        assert_says(of(container(Supervisor::Docker)), "42", "for 6s after the load balancer");
        assert_says(of(under(Supervisor::Kubernetes, stopping(0), api())), "42", "hook 6s longer");
    }

    #[test]
    fn one_refusal_of_the_load_of_check_is_enough() {
        let with = |refused| {
            let (lag, refused_after) = (Duration::from_secs(2), Some(Duration::from_millis(30)));
            let load = Some(Load { refused, refused_after, lag, port: 80, ..Load::default() });
            let trial = Trial { load, ..trial(RoundName::Stop) };
            found_in::<ConnectionsRefused>(&trial, refusing(&api(), []))
        };
        assert_says(with(1), "refused 1 of the requests of --load, from 30ms", "serving for 2s");
        assert_eq!(with(0), None);
    }

    #[test]
    fn health_checks_are_taken_off() {
        let both = every(20, 2_000).chain(every(250, 20_000).map(|at| at + 3));
        assert_says(found::<ConnectionsRefused>(refusing(&api(), both)), "over 2.0s", "sleep");
        let checks = refusing(&api(), every(20, 2_000).chain(every(250, 20_000).map(|at| at + 3)));
        let verdict = &verdicts(&checks.run(Policy::default(), 20_000, END))[0];
        assert!(verdict.clients.as_ref().unwrap().connections_refused.abs_diff(100) <= 2);
    }

    #[test]
    fn clients_that_reconnect_and_back_off_are_no_traffic() {
        let backing_off =
            [100, 300, 700, 1_500, 3_100, 6_300].into_iter().flat_map(|at| at..at + 8);
        assert_eq!(found::<ConnectionsRefused>(refusing(&api(), (3..11).chain(backing_off))), None);
        assert_eq!(found::<ConnectionsRefused>(refusing(&api(), 3..40)), None);
    }

    #[test]
    fn a_few_eager_checks_are_no_traffic() {
        let refused = |until| found::<ConnectionsRefused>(refusing(&api(), every(200, until)));
        assert_eq!([2_200, 2_400].map(|until| refused(until).is_some()), [false, true]);
    }

    #[test]
    fn uneven_refusals_are_traffic_where_requests_were_cut() {
        let uneven = refusing(&api(), (3..23).chain(every(50, 1_000)));
        assert_eq!(found::<ConnectionsRefused>(uneven.clone()), None);
        let cut = ClientNews { closed: unanswered(3), ..ClientNews::default() };
        assert_says(
            found::<ConnectionsRefused>(uneven.hear(1, &api(), cut)),
            "40 connections",
            "sleep",
        );
    }

    #[test]
    fn a_restart_in_place_needs_another_fix() {
        let reopened = ClientNews { reopened: Some(on_port(1_010)), ..ClientNews::default() };
        let at = |gap| {
            let script = refusing(&api(), every(gap, 1_000)).hear(1_010, &api(), reopened.clone());
            found::<ConnectionsRefused>(script)
        };
        assert_says(at(50), "20 connections were refused over 1s", "socket activation");
        assert_eq!(at(125), None);
    }

    #[test]
    fn a_verdict_waits_only_while_clients_may_be_coming() {
        let quiet = Script::new().term(0, systemd(), &api()).close(1, &api(), Closed::default());
        assert!(is_final_by(23, quiet.exit(2, &api(), OK)));
        assert!(is_final_by(700, refusing(&api(), [])));
        assert!(is_final_by(1_300, refusing(&api(), every(450, 9_000).step_by(2))));
        assert!(!is_final_by(5_900, refusing(&api(), every(50, 2_000))));
        assert!(is_final_by(6_200, refusing(&api(), every(50, 2_000))));
        assert!(is_final_by(30_200, refusing(&api(), every(50, 40_000))));
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(48))]

        #[test]
        fn nor_does_a_crowd_that_backs_off(clients in 8..60_u64, first in 100..1_000_u64, jitter in prop::collection::vec(80..120_u64, 61)) {
            let jitter = &jitter;
            let times = (0..clients).flat_map(|client| {
                let waits = (0..8).map(move |round| (first << round) * jitter[usize::try_from(client * 7 + round).unwrap() % 61] / 100);
                waits.scan(3, |at, wait| Some(std::mem::replace(at, *at + wait)))
            });
            let script = refusing(&api(), times.filter(|at| *at < 20_000));
            prop_assert_eq!(found::<ConnectionsRefused>(script), None);
        }

        #[test]
        fn refusals_that_never_end_raise_nothing(gap in 40..3_000_u64, jitter in prop::collection::vec(50..150_u64, 1_000)) {
            let times = jitter.iter().scan(2, |at, share| {
                *at += gap * share / 100;
                Some(*at)
            });
            let script = refusing(&api(), times.take_while(|at| *at < 20_000));
            prop_assert_eq!(found::<ConnectionsRefused>(script), None);
        }
    }
}
