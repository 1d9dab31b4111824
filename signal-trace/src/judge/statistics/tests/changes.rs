//! What counts as a change.

use std::sync::Arc;

use crate::{
    judge::{
        Acceptance, Match, ServicePolicy,
        rules::{NoDrain, Rule as _},
        statistics::{EarlierStops, services},
        tests::prelude::*,
    },
    model::{Comparison, EndReason, Lineage, Measure, Period, ServiceStops, Summary, Thinned},
};

/// One stop of this process, which begins at that time.
type Scene = fn(Script, u64, &Process) -> Script;

const CLEAN: Scene = |script, at, it| script.term(at, systemd(), it).exit(at + 500, it, OK);
const SLOW: Scene = |script, at, it| script.term(at, systemd(), it).exit(at + 2_000, it, OK);
const NEAR: Scene = |script, at, it| script.term(at, systemd(), it).exit(at + 4_500, it, OK);
const LATE: Scene = |script, at, it| script.term(at, systemd(), it).exit(at + 5_500, it, OK);
const DIRTY: Scene =
    |script, at, it| script.term(at, systemd(), it).exit(at + 500, it, Exit::Code(1));
const KILLED: Scene =
    |script, at, it| script.term(at, systemd(), it).kill(at + 5_000, systemd(), it);
const NO_HANDLER: Scene = |script, at, it| script.fatal(at, Signal::TERM, systemd(), it);

fn run(first_pid: u32, scenes: &[Scene], policy: Policy) -> Vec<ServiceStops> {
    let script = scenes.iter().zip(first_pid..).fold(Script::new(), |script, (scene, pid)| {
        scene(script, u64::from(pid - first_pid) * 10_000, &main(process(pid, "api")))
    });
    services(&verdicts(&script.run(policy, 10_000_000, END)))
}

fn compare(before: &[ServiceStops], now: &[ServiceStops]) -> Comparison {
    EarlierStops::of(before, &[], Summary::default()).compare(now, &[])
}

/// "new dirty-exit, fails as warning; faster median".
fn told(comparison: &Comparison) -> String {
    let lines = comparison.changes.iter().map(|change| {
        let what = match change.difference.measure {
            Measure::Finding { finding, .. } => finding.to_string(),
            Measure::Drain { drain, .. } => drain.to_string(),
        };
        let fails = change.difference.worse.map(|severity| format!(", fails as {severity}"));
        format!("{} {what}{}", change.difference.trend, fails.unwrap_or_default())
    });
    lines.collect::<Vec<_>>().join("; ")
}

fn changes(before: &[Scene], now: &[Scene]) -> String {
    told(&compare(&run(100, before, grace(5)), &run(1_000, now, grace(5))))
}

#[test]
fn only_what_got_worse_fails() {
    assert_eq!(changes(&[CLEAN], &[CLEAN]), "");
    assert_eq!(changes(&[CLEAN], &[DIRTY]), "new dirty-exit, fails as warning");
    assert_eq!(changes(&[], &[KILLED]), "new grace-overrun, fails as error");
    assert_eq!(changes(&[KILLED], &[KILLED]), "known grace-overrun");
    assert_eq!(changes(&[CLEAN], &[SLOW]), "slower median, fails as error");
    assert_eq!(changes(&[KILLED], &[CLEAN]), "mended grace-overrun; faster median");
}

#[test]
fn a_finding_is_mended_only_by_stops_that_would_have_shown_it() {
    let running: Scene = |script, at, it| script.term(at + 9_999_900, systemd(), it);
    let in_doubt: Scene = |script, at, it| {
        CLEAN(script, at, it)
            .at(at + 1, Observation::Lost { events: 1, critical: 1, until: ms(at + 2) })
    };
    for now in [&[][..], &[running], &[in_doubt]] {
        assert_eq!(changes(&[DIRTY], now), "untested dirty-exit");
    }
    assert_eq!(changes(&[DIRTY, CLEAN], &[CLEAN; 4]), "untested dirty-exit");
    assert_eq!(changes(&[DIRTY, CLEAN], &[CLEAN; 5]), "mended dirty-exit");
    assert_eq!(changes(&[NEAR], &[LATE]), "new grace-overrun, fails as error; untested near-miss");
    let with_no_grace = run(1_000, &[NEAR], Policy::default());
    assert_eq!(told(&compare(&run(100, &[NEAR], grace(5)), &with_no_grace)), "untested near-miss");
}

#[test]
fn a_swallowed_repeat_is_mended_only_by_a_repeat() {
    let swallows: Scene = |script, at, it| {
        let script = script.term(at, systemd(), it).term(at + 300, systemd(), it);
        script.sample(at + 1_000, it, catching()).exit(at + 2_000, it, OK)
    };
    let aborts: Scene = |script, at, it| {
        script.term(at, systemd(), it).fatal(at + 300, Signal::TERM, systemd(), it)
    };
    assert_eq!(changes(&[swallows], &[SLOW]), "untested swallowed-repeat");
    assert_eq!(changes(&[swallows], &[aborts]), "mended swallowed-repeat");
}

#[test]
fn a_known_finding_fails_when_it_is_graver_or_far_more_common() {
    let rare = [&[DIRTY][..], &[CLEAN; 29]].concat();
    assert_eq!(changes(&rare, &[DIRTY, DIRTY, CLEAN]), "known dirty-exit");
    assert_eq!(changes(&rare, &[DIRTY; 10]), "more-often dirty-exit, fails as warning");

    let denied = || Policy { deny: vec!["dirty-exit".parse().unwrap()], ..grace(5) };
    let under = |before, now| told(&compare(&run(100, &[DIRTY], before), &run(200, &[DIRTY], now)));
    assert_eq!(under(grace(5), denied()), "raised dirty-exit, fails as error");
    assert_eq!(under(denied(), grace(5)), "lowered dirty-exit");
}

#[test]
fn to_mend_a_fault_is_no_regression() {
    let hasty: Scene = |script, at, it| {
        script.term(at, systemd(), it).close(at + 50, it, unanswered(3)).exit(at + 50, it, OK)
    };
    let patient: Scene = |script, at, it| SLOW(script, at, it).close(at + 5, it, Closed::default());
    assert_eq!(changes(&[hasty], &[patient]), "mended requests-cut");
    assert_eq!(changes(&[hasty], &[SLOW]), "untested requests-cut");
    assert_eq!(changes(&[NO_HANDLER], &[SLOW]), "");
    assert_eq!(changes(&[KILLED], &[NEAR]), "mended grace-overrun; lowered near-miss");
}

#[test]
fn a_pod_is_matched_whatever_its_suffix_and_its_container_id() {
    let rollout = |pid, pod: &str, scene: Scene| {
        let mut process =
            under(Supervisor::Kubernetes, Terms::default(), init(process(pid, "api")));
        let names = &mut Arc::make_mut(process.service.as_mut().unwrap()).names;
        (names.namespace, names.pod) = (Some("shop".into()), Some(pod.into()));
        (names.container, names.container_id) = (Some("web".into()), Some(pod.into()));
        services(&verdicts(&scene(Script::new(), 0, &process).run(grace(5), 9_000, END)))
    };
    let comparison = compare(
        &rollout(10, "api-7d9f6c5b8-x2kqv", CLEAN),
        &rollout(20, "api-5c4b9d78f-mwp7z", SLOW),
    );
    assert_eq!(comparison.in_both, ["shop/api web".into()]);
    assert_eq!(told(&comparison), "slower median, fails as error");
}

#[test]
fn the_reports_own_stops_are_no_part_of_its_baseline() {
    let whole = run(100, &[DIRTY, CLEAN], grace(5));
    let comparison = compare(&whole, &run(100, &[DIRTY], grace(5)));
    assert_eq!((comparison.stops, comparison.shared_stops), (1, 1));
    assert_eq!(told(&comparison), "new dirty-exit, fails as warning");
}

#[test]
fn what_thinning_has_left_is_no_sample_of_drains() {
    let (before, now) =
        (run(100, &[CLEAN, CLEAN, CLEAN, NEAR], grace(5)), run(200, &[NEAR; 30], grace(5)));
    let from = now[0].verdicts[0].time;
    let to = now[0].verdicts[29].time;
    let thinned = Period {
        host: "web-3".into(),
        boot: "5f0c1d2e".into(),
        from,
        to,
        watching: "whole host".into(),
        ending: EndReason::Asked,
        lost: 0,
        thinned: Some(Thinned { stops: 90, until: to }),
        due_since: None,
        has_stops: true,
    };
    let comparison = EarlierStops::of(&before, &[], Summary::default()).compare(&now, &[thinned]);
    assert_eq!((told(&comparison).as_str(), comparison.thinned_stops), ("known near-miss", 30));
    assert_ne!(told(&compare(&before, &now)), "known near-miss");
}

const LOST: &str = "drain-lost no-drain, fails as warning";
const MAYBE_LOST: &str = "maybe-drain-lost no-drain";

/// One stop of `process`, ten seconds after the host's start.
fn one(process: &Process, scene: Scene) -> Vec<ServiceStops> {
    services(&verdicts(&scene(Script::new(), 10_000, process).run(grace(5), 20_000, END)))
}

#[test]
fn a_service_that_always_drained_and_now_never_does_is_worse() {
    let instant: Scene = |script, at, it| script.term(at, systemd(), it).exit(at + 99, it, OK);
    assert_eq!(changes(&[CLEAN; 5], &[NO_HANDLER; 5]), LOST);
    assert_eq!(changes(&[CLEAN], &[NO_HANDLER]), LOST);
    assert_eq!(changes(&[DIRTY], &[NO_HANDLER]), format!("{LOST}; mended dirty-exit"));
    assert_eq!(changes(&[instant; 5], &[NO_HANDLER; 5]), "");
    assert_eq!(changes(&[CLEAN; 5], &[NO_HANDLER, CLEAN, CLEAN]), "");
    assert_eq!(changes(&[CLEAN, CLEAN, NO_HANDLER], &[NO_HANDLER; 5]), "");
    assert_eq!(changes(&[], &[NO_HANDLER]), "");
    assert_eq!(changes(&[CLEAN], &[]), "");
}

#[test]
fn a_lost_drain_counts_as_the_user_has_chosen() {
    let under = |policy| {
        told(&compare(
            &run(100, &[CLEAN], Policy::clone(&policy)),
            &run(200, &[NO_HANDLER], policy),
        ))
    };
    let selecting = |text: &str| vec![text.parse().unwrap()];
    let accepting = |until: &str| {
        let until = Some(until.parse().unwrap());
        let service = ServicePolicy {
            name: "api".into(),
            matching: Some(Match::default()),
            accepted: vec![Acceptance { kind: &NoDrain::KIND, reason: "no state".into(), until }],
            ..ServicePolicy::default()
        };
        Policy { services: vec![Arc::new(service)], ..grace(5) }
    };
    assert_eq!(under(Policy { allow: selecting("no-drain"), ..grace(5) }), "");
    assert_eq!(under(Policy { allow: selecting("no-drain:web"), ..grace(5) }), LOST);
    assert_eq!(under(accepting("2999-01-01")), "");
    assert_eq!(under(accepting("1960-01-01")), LOST);
    let denied = under(Policy { deny: selecting("no-drain"), ..grace(5) });
    assert_eq!(denied, "new no-drain, fails as error");
}

#[test]
fn a_signal_during_start_up_is_no_proof_of_a_lost_drain() {
    let at_ages = |before: u64, now: u64| {
        let aged = |pid, age: u64| Process {
            id: ProcessId { pid, start: ms(10_000 - age).0 },
            ..process(pid, "api")
        };
        told(&compare(&one(&aged(10, before), CLEAN), &one(&aged(20, now), NO_HANDLER)))
    };
    assert_eq!(at_ages(420, 400), LOST);
    assert_eq!(at_ages(420, 30), MAYBE_LOST);
    assert_eq!(at_ages(9_000, 5_000), LOST);
    assert_eq!(at_ages(9_000, 4_000), MAYBE_LOST);
}

#[test]
fn a_loose_namesake_is_no_proof_of_a_lost_drain() {
    let between = |name, folders: [&str; 2], scene| {
        let loose = |pid, cwd: &str| {
            let lineage = Lineage { cwd: Some(cwd.into()), ..Lineage::default() };
            Process { lineage: Some(Arc::new(lineage)), ..process(pid, name) }
        };
        told(&compare(&one(&loose(10, folders[0]), CLEAN), &one(&loose(20, folders[1]), scene)))
    };
    let interrupted: Scene = |script, at, it| script.fatal(at, Signal::INT, systemd(), it);
    assert_eq!(between("api", ["/srv/shop"; 2], NO_HANDLER), LOST);
    assert_eq!(between("api", ["/srv/shop", "/srv/mail"], NO_HANDLER), MAYBE_LOST);
    assert_eq!(between("python3", ["/srv/shop"; 2], NO_HANDLER), MAYBE_LOST);
    assert_eq!(between("sudo", ["/srv/shop"; 2], NO_HANDLER), MAYBE_LOST);
    assert!(!between("api", ["/srv/shop"; 2], interrupted).contains("fails"));
}
