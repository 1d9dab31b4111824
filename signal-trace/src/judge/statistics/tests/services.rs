//! Each service's figures.

use std::sync::Arc;

use proptest::prelude::*;

use crate::{
    judge::{
        statistics::services,
        tests::{arbitrary::seeded, prelude::*},
    },
    model::{
        ServiceStops, Verdict,
        time::{Brief, parse_duration},
    },
};

fn judged(script: Script, policy: Policy) -> Vec<Arc<Verdict>> {
    verdicts(&script.run(policy, 20_000_000, END))
}

/// A stop of `api` for each of these times, all begun at once.
fn drains(millis: &[u64]) -> Script {
    millis.iter().zip(100..).fold(Script::new(), |script, (took, pid)| {
        script.term(0, systemd(), &process(pid, "api")).exit(*took, &process(pid, "api"), OK)
    })
}

fn rows(script: Script) -> Vec<ServiceStops> {
    services(&judged(script, Policy::default()))
}

fn enough(script: Script) -> Vec<Option<u64>> {
    rows(script).iter().map(|row| row.enough_grace.map(|it| it.as_secs())).collect()
}

#[test]
fn a_killed_run_is_apart_and_leaves_the_grace_unknown() {
    let healthy = drains(&(1..=40).map(|tenths| tenths * 100).collect::<Vec<_>>());
    assert_eq!(enough(healthy.clone()), [Some(6)]);

    let row = &rows(healthy.term(0, systemd(), &api()).kill(9_000, systemd(), &api()))[0];
    let (finished, unfinished) = (row.finished.as_ref().unwrap(), row.unfinished.as_ref().unwrap());
    let figures = [finished.median, finished.p95, finished.longest, unfinished.longest];
    assert_eq!(figures.map(|time| time.as_millis()), [2_050, 3_800, 4_000, 9_001]);
    assert_eq!((finished.count, unfinished.count, row.enough_grace), (40, 1, None));
}

#[test]
fn no_drain_that_was_cut_short_or_is_in_doubt_gives_a_grace() {
    let asked = || drains(&[500]).term(0, systemd(), &api());
    let loss = Observation::Lost { events: 1, critical: 1, until: ms(200) };
    for script in [
        asked(),
        asked().fatal(700, Signal::TERM, operator(), &api()),
        asked().exit(700, &api(), died_of(Signal::ABRT)),
        asked().at(100, loss).exit(700, &api(), OK),
    ] {
        assert_eq!(enough(script), [None]);
    }
    assert_eq!(enough(drains(&[500]).kill(700, operator(), &api())), [Some(1)]);
}

#[test]
fn the_grace_has_room_for_the_workers() {
    let (master, worker) = (unit(terms()), under(Supervisor::Systemd, terms(), worker(&api(), 11)));
    let asked = || {
        Script::new().term(0, systemd(), &master).term(0, systemd(), &worker).exit(90, &master, OK)
    };
    assert_eq!(enough(asked().exit(3_000, &worker, OK)), [Some(4); 2]);
    assert_eq!(enough(asked().kill(5_000, systemd(), &worker)), [None; 2]);
}

#[test]
fn the_grace_has_room_for_a_stop_command_unless_that_was_cut_short() {
    let api = unit(stopping(0));
    let asked_at = |at| Script::new().term(at, systemd(), &api).exit(at + 1_000, &api, OK);
    assert_eq!([enough(asked_at(4_500)), enough(asked_at(5_000))], [[Some(6)], [None]]);
}

/// The stops of a pod with this grace, whose hook and drain take these times.
fn pod(grace: u64, hook: u64, drain: u64, policy: Policy) -> Vec<Arc<Verdict>> {
    let (grace, hook) = (Some(Duration::from_secs(grace)), Some(Duration::from_millis(hook)));
    let api = under(Supervisor::Kubernetes, Terms { grace, hook, ..terms() }, api());
    judged(Script::new().term(100_000, runc(20), &api).exit(100_000 + drain, &api, OK), policy)
}

#[test]
fn the_grace_has_room_for_a_hook_unless_that_was_cut_short() {
    for policy in [Policy::default(), grace(60)] {
        let enough = |hook| services(&pod(20, hook, 1_500, policy.clone()))[0].enough_grace;
        assert_eq!([enough(12_000), enough(90_000)], [Some(Duration::from_secs(17)), None]);
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_pod_is_clean_under_the_grace_that_it_is_advised(
        set in 1..90_u64, hook in 0..60_000_u64, drain in 1..60_000_u64,
    ) {
        if let Some(enough) = services(&pod(set, hook, drain, Policy::default()))[0].enough_grace {
            prop_assert!(!pod(enough.as_secs(), hook, drain, Policy::default())[0].is_bad());
        }
    }

    #[test]
    fn the_grace_as_shown_is_enough_and_no_more(
        millis in prop::collection::vec(
            prop_oneof![1..60_000_u64, (1..200_u64).prop_map(|it| it * 800), 1..9_000_000_u64],
            1..4,
        ),
    ) {
        let enough = rows(drains(&millis))[0].enough_grace.unwrap();
        let shown = parse_duration(&Brief(enough).to_string()).unwrap().as_secs();
        let is_clean = |seconds| judged(drains(&millis), grace(seconds)).iter().all(|it| !it.is_bad());
        prop_assert!(is_clean(shown));
        let step = if shown > 3_600 { 60 } else { 1 };
        prop_assert!(shown == 1 || !is_clean(shown - step));
    }
}
