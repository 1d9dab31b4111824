//! The services of a config file.

use std::sync::Arc;

use proptest::{prelude::*, sample::select};

use super::{
    arbitrary::{self, ended, seeded},
    prelude::*,
};
use crate::{
    judge::{Overrides, ServicePolicy},
    model::{Ancestor, GraceSource, Lineage, Verdict},
};

fn working_in(cwd: &str, process: Process) -> Process {
    let lineage = Lineage { cwd: Some(cwd.into()), ..Lineage::default() };
    Process { lineage: Some(Arc::new(lineage)), ..process }
}

fn node(cwd: &str) -> Process {
    working_in(cwd, process(10, "node"))
}

fn program(script: &str) -> Program {
    Program { name: "node".into(), script: Some(script.into()), ..Program::default() }
}

fn runs(process: &Process, script: &str) -> Observation {
    Observation::Runs { process: process.id, program: Box::new(program(script)) }
}

fn billing() -> ServicePolicy {
    let service = configured("billing", &[("name", "server.js"), ("cwd", "/srv/billing")]);
    ServicePolicy { grace: Some(Duration::from_secs(2)), ..service }
}

fn stopping_by(name: &str) -> Policy {
    with_services([ServicePolicy { signal: Some(signal(name)), ..billing() }])
}

fn judged(script: Script, policy: Policy) -> Vec<Arc<Verdict>> {
    let mut verdicts = verdicts(&script.run(policy, 20_000, END));
    verdicts.sort_by_key(|verdict| verdict.process.id);
    verdicts
}

fn drains(process: &Process, script: &str) -> Script {
    let asked = Script::new().term(0, systemd(), process).at(1, runs(process, script));
    asked.exit(3_000, process, OK)
}

fn headings(script: Script, policy: Policy) -> Vec<String> {
    judged(script, policy).iter().map(|verdict| verdict.process.heading()).collect()
}

#[test]
fn every_key_must_hold() {
    let heading = |cwd, script| headings(drains(&node(cwd), script), with_services([billing()]));
    assert_eq!(heading("/srv/billing", "server.js"), ["billing"]);
    assert_eq!(heading("/srv/billing/releases/7", "server.js"), ["billing"]);
    assert_eq!(heading("/srv/billing-old", "server.js"), ["server.js"]);
    assert_eq!(heading("/srv/billing", "migrate.js"), ["migrate.js"]);
}

#[test]
fn each_key_matches_as_its_option_does() {
    let lineage =
        Lineage { cgroups: vec!["/system.slice/a.service/b".into()], ..Lineage::default() };
    let process =
        Process { uid: 33, lineage: Some(Arc::new(lineage)), ..container(Supervisor::Docker) };
    for (key, right, wrong) in [
        ("pid", "10", "11"),
        ("name", "a*", "ap"),
        ("user", "33", "0"),
        ("container", "w*", "api"),
        ("unit", "a", "b"),
        ("cgroup", "/system.slice/*", "/a.service"),
    ] {
        let heading = |texts: &[&str]| {
            let conditions: Vec<_> = texts.iter().map(|text| (key, *text)).collect();
            headings(drains(&process, "x.js"), with_services([configured("ours", &conditions)]))
        };
        assert_eq!([heading(&[right]), heading(&[wrong, right])], [["ours"]; 2], "{key}");
        assert_eq!(heading(&[wrong]), ["web"], "{key}");
    }
}

#[test]
fn an_option_beats_the_file_and_the_file_beats_the_supervisor() {
    let process = working_in("/srv/billing", unit(terms()));
    let grace = |policy| {
        let grace = judged(drains(&process, "server.js"), policy)[0].grace;
        (grace.period.unwrap().as_secs(), grace.source)
    };
    let option = Overrides { grace: Some(Duration::from_secs(9)), ..Overrides::default() };
    let silent = with_services([ServicePolicy { grace: None, ..billing() }]);
    assert_eq!(grace(with_services([billing()]).overridden(&option)), (9, GraceSource::Flag));
    assert_eq!(grace(with_services([billing()])), (2, GraceSource::Config));
    assert_eq!(grace(silent), (5, GraceSource::Set(Supervisor::Systemd)));
}

#[test]
fn a_service_has_its_own_time_to_react() {
    let process = node("/srv/billing");
    let repeated = |react| {
        let script = drains(&process, "server.js").term(500, systemd(), &process);
        outcome(script, with_services([ServicePolicy { react, grace: None, ..billing() }]), 9_000)
    };
    assert_eq!(repeated(None), ["node drained warning:swallowed-repeat"]);
    assert_eq!(repeated(Some(Duration::from_secs(4))), ["node drained"]);
}

#[test]
fn an_acceptance_gives_its_reason_and_gives_way_to_deny() {
    let service = ServicePolicy { accepted: vec![accepting("grace-overrun", None)], ..billing() };
    let finding = |options: Overrides| {
        let policy = with_services([service.clone()]).overridden(&options);
        judged(drains(&node("/srv/billing"), "server.js"), policy)[0].findings[0].clone()
    };
    let accepted = finding(Overrides::default());
    assert_eq!(accepted.severity, Severity::Note);
    assert!(accepted.acceptance().unwrap().message.ends_with("Its reason: it is old."));
    assert!(service.unused([&accepted]).is_empty() && service.unused([]).len() == 1);

    let deny = vec!["grace-overrun:billing".parse().unwrap()];
    let denied = finding(Overrides { deny, ..Overrides::default() });
    assert!(denied.severity == Severity::Error && denied.acceptance().is_none());
}

#[test]
fn a_child_is_part_of_the_service_unless_it_is_one_itself() {
    let parent = node("/srv/billing");
    let children = [
        child(&parent, 11, "ffmpeg"),
        child(&parent, 12, "cache"),
        main(child(&parent, 13, "job")),
    ];
    // The first of them outlasts its parent's stop.
    let script = children
        .iter()
        .zip([9_000, 50, 50])
        .fold(drains(&parent, "server.js"), |script, (it, end)| {
            script.term(5, from(&parent), it).exit(end, it, OK)
        });
    let policy = with_services([billing(), configured("redis", &[("name", "cache")])]);
    assert_eq!(headings(script, policy), ["billing", "ffmpeg in billing", "redis", "job"]);
}

#[test]
fn a_descendant_is_known_by_its_ancestors_name() {
    let ancestors = [(9, "sh"), (8, "api")].map(|(pid, name)| Ancestor { pid, name: name.into() });
    let lineage = Lineage { ancestors: ancestors.into(), ..Lineage::default() };
    let job = Process { lineage: Some(Arc::new(lineage)), ..process(10, "node") };
    let policy = with_services([configured("shop", &[("name", "api")])]);
    assert_eq!(headings(drains(&job, "job.js"), policy), ["job.js in shop"]);
}

#[test]
fn a_folder_that_was_not_recorded_leaves_a_doubt_only_where_it_would_decide() {
    let is_uncertain = |script| {
        judged(drains(&process(10, "node"), script), with_services([billing()]))[0].uncertain
    };
    assert!(is_uncertain("server.js") && !is_uncertain("migrate.js"));
}

#[test]
fn a_stop_signal_is_its_services_alone() {
    let process = node("/srv/billing");
    let asked = |name, script| {
        let asked = Script::new().handled(0, signal(name), operator(), &process);
        asked.at(1, runs(&process, script)).exit(500, &process, Exit::Code(1))
    };
    for name in ["USR2", "QUIT", "HUP", "WINCH"] {
        let ours = outcome(asked(name, "server.js"), stopping_by(name), 9_000);
        assert_eq!(ours, ["node failed warning:dirty-exit"], "{name}");
        let others = outcome(asked(name, "other.js"), stopping_by(name), 9_000);
        assert_eq!(others, usual(asked(name, "other.js")), "{name}");
    }
}

#[test]
fn a_stop_signal_that_is_ignored_is_known_by_a_sample() {
    let process = node("/srv/billing");
    let ignored = |script| {
        let sample = Sample { program: Some(program(script)), ..deep(&process) };
        let sent =
            Script::new().send(0, signal("USR2"), operator(), &process, Disposition::Ignored);
        outcome(
            sent.sample(5, &process, sample).exit(1_900, &process, OK),
            stopping_by("USR2"),
            9_000,
        )
    };
    assert!(ignored("server.js")[0].contains("stop-ignored"));
    assert!(ignored("other.js").is_empty());
}

#[test]
fn a_signal_that_began_no_stop_does_not_cost_the_next_its_service() {
    let process = node("/srv/billing");
    let other = configured("nginx", &[("name", "nginx")]);
    let policy =
        with_services([billing(), ServicePolicy { signal: Some(signal("USR1")), ..other }]);
    let script = Script::new()
        .handled(0, signal("USR1"), operator(), &process)
        .at(1, runs(&process, "server.js"))
        .term(300, operator(), &Process { lineage: None, ..process.clone() })
        .exit(400, &process, OK);
    assert_eq!(headings(script, policy), ["billing"]);
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_service_that_matches_nothing_changes_nothing(
        events in arbitrary::events(),
        name in select(&["USR1", "QUIT", "HUP", "INT"][..]),
    ) {
        let nobody = configured("nobody", &[("user", "4242"), ("name", "*")]);
        let service = ServicePolicy { signal: Some(signal(name)), react: Some(Duration::MAX), ..nobody };
        let events = ended(events);
        prop_assert_eq!(judge(with_services([service]), events.clone()), judge(Policy::default(), events));
    }
}
