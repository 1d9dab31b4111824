//! Each row has a case that fires it, and one that just misses it.

use super::ALL;
use crate::{
    judge::{Engine, Output, tests::prelude::*},
    model::{Event, Finding, Service, ServiceNames, Update},
};

/// A row's name, and the findings of a case: one that fires it if the argument is true, and else one that differs
/// only in that.
type Example = (&'static str, fn(bool) -> Vec<Finding>);

fn either<T>(fires: bool, one: T, other: T) -> T {
    if fires { one } else { other }
}

fn live(script: Script) -> Vec<Finding> {
    findings(script, Policy::default())
}

fn asked(process: &Process) -> Script {
    Script::new().term(0, systemd(), process)
}

fn fails(process: &Process) -> Script {
    asked(process).exit(500, process, Exit::Code(1))
}

fn cuts_a_request() -> Script {
    asked(&api()).close(5, &api(), unanswered(1)).exit(6, &api(), OK)
}

fn ignoring(process: &Process) -> Script {
    Script::new().send(0, Signal::TERM, systemd(), process, Disposition::Ignored)
}

/// The findings of the open stops, as a live view has them after two seconds.
fn so_far(script: Script) -> Vec<Finding> {
    let (mut engine, mut out) = (Engine::new(Policy::default()), Output::default());
    for event in script.0.into_iter().chain([Event { at: ms(2_000), what: Observation::Tick }]) {
        engine.handle(event, &mut out);
    }
    let progress = out.updates.into_iter().filter_map(|update| {
        if let Update::Progress(verdict) = update { Some(verdict.findings.clone()) } else { None }
    });
    progress.flatten().collect()
}

fn leaves(parent: &Process, name: &str, network: Network, ignored: SignalSet) -> Script {
    let child = child(parent, 11, name);
    asked(parent).leave(100, parent, &child, Sample { ignored, network, ..deep(&child) })
}

fn leaves_plainly(name: &str, network: Network) -> Script {
    leaves(&api(), name, network, SignalSet::default())
}

fn duplicated(to: &Process, at: u64, by: Source) -> Script {
    asked(to).fatal(at, Signal::TERM, by, to)
}

fn wrapper() -> Source {
    relayed(&process(9, "wrapper"), 0)
}

fn tested(trial: &Trial, script: Script) -> Vec<Finding> {
    of_round(&script.round(trial))
}

/// In a round, or else on a live host.
fn tested_if(fires: bool, script: Script) -> Vec<Finding> {
    if fires { tested(&trial(RoundName::Stop), script) } else { live(script) }
}

fn in_round(fires: bool, round: RoundName, script: Script) -> Vec<Finding> {
    tested(&trial(either(fires, round, RoundName::Stop)), script)
}

fn chosen(allow: &str, deny: &str) -> Vec<Finding> {
    let policy = Policy {
        allow: vec![allow.parse().unwrap()],
        deny: vec![deny.parse().unwrap()],
        ..Policy::default()
    };
    findings(fails(&api()), policy)
}

/// A script runs on 2 January.
fn accepted_until(day: i8) -> Vec<Finding> {
    let mut service = configured("api", &[("name", "api")]);
    service.accepted.push(accepting("dirty-exit", Some(jiff::civil::date(2027, 1, day))));
    findings(fails(&api()), with_services([service]))
}

const EXAMPLES: &[Example] = &[
    ("main-process", |fires| {
        live(Script::new().kill(0, systemd(), &Process { main: fires, ..api() }))
    }),
    ("asked-before-the-run", |fires| {
        let old = forked_at(1, container(Supervisor::Docker));
        live(Script::beginning(1_000).kill(either(fires, 5_999, 6_000), runc(20), &old))
    }),
    ("handler-not-seen", |fires| {
        live(asked(&api()).term(300, systemd(), &api()).sample(
            either(fires, 799, 800),
            &api(),
            catching(),
        ))
    }),
    ("landed-later", |fires| {
        findings(ignoring(&api()).term(either(fires, 4_999, 5_000), systemd(), &api()), grace(5))
    }),
    ("exits-with-its-parent", |fires| {
        let helper = child(&api(), 11, "tracker");
        let script = ignoring(&helper).term(0, systemd(), &api()).exit(2_000, &api(), OK);
        live(script.kill(
            either(fires, 2_100, 2_101),
            Source::Kernel(Cause::NamespaceExit),
            &helper,
        ))
    }),
    ("reads-to-the-end", |fires| live(ignoring(&process(11, either(fires, "tee", "sleep"))))),
    ("exited-in-time", |fires| {
        findings(ignoring(&api()).exit(either(fires, 4_999, 5_000), &api(), OK), grace(5))
    }),
    ("not-yet-overdue", |fires| either(fires, so_far as fn(_) -> _, live)(ignoring(&api()))),
    ("grace-assumed", |fires| {
        let policy = either(fires, Policy::default(), grace(30));
        verdicts(&asked(&api()).run(policy, 31_000, END))[0].findings.clone()
    }),
    ("not-killed", |fires| {
        let api = unit(stopping(0));
        live(either(fires, asked(&api), asked(&api).kill(5_000, systemd(), &api)))
    }),
    ("given-longer", |fires| {
        let api = container(Supervisor::Docker);
        live(Script::new().term(0, runc(20), &api).exit(either(fires, 7_001, 7_000), &api, OK))
    }),
    ("killed-itself", |fires| {
        live(asked(&api()).kill(2_000, either(fires, from(&api()), operator()), &api()))
    }),
    ("timing-only", |fires| {
        let timed = asked(&api()).term(60, wrapper(), &api()).exit(61, &api(), Exit::Code(3));
        live(either(fires, timed, duplicated(&api(), 60, wrapper())))
    }),
    ("python-was-exiting", |fires| {
        live(duplicated(&process(10, "python3"), 60, wrapper()).with(|sent| sent.bare = fires))
    }),
    ("asked-in-a-loop", |fires| live(duplicated(&api(), either(fires, 16, 15), systemd()))),
    ("child-is-a-utility", |fires| {
        live(leaves_plainly("tee", either(fires, Network::None, Network::Client)))
    }),
    ("child-has-no-socket", |fires| {
        live(leaves_plainly("job", either(fires, Network::None, Network::Client)))
    }),
    ("meant-to-outlive", |fires| {
        let kill_mode = either(fires, KillMode::Process, KillMode::Mixed);
        live(leaves(
            &unit(Terms { kill_mode, ..stopping(0) }),
            "job",
            Network::Server,
            SignalSet::default(),
        ))
    }),
    ("detached", |fires| {
        live(leaves(&Process { main: !fires, ..api() }, "job", Network::Server, only(Signal::HUP)))
    }),
    ("client-left-to-finish", |fires| {
        live(leaves_plainly("curl", either(fires, Network::Client, Network::Server)))
    }),
    ("status-passed-on", |fires| {
        let server = child(&api(), 11, "server");
        live(fails(&api()).term(1, from(&api()), &server).exit(
            499,
            &server,
            Exit::Code(either(fires, 1, 2)),
        ))
    }),
    ("login-session", |fires| {
        let unit = Some(either(fires, "session-4.scope", "api.service").into());
        let terms = Some(Terms { hangs_up: true, ..stopping(0) });
        let service = Service {
            supervisor: Supervisor::Systemd,
            names: ServiceNames { unit, ..Default::default() },
            terms,
        };
        live(fails(&Process { service: Some(service.into()), ..api() }))
    }),
    ("not-the-main-process", |fires| {
        let terms = Terms { watchdog: Some(Signal::ABRT), ..terms() };
        let victim = under(Supervisor::Systemd, terms, process(either(fires, 11, 10), "api"));
        live(Script::new().fatal(0, Signal::ABRT, systemd(), &victim))
    }),
    ("asked-to-hurry", |fires| {
        let hurried = either(fires, asked(&api()).term(300, systemd(), &api()), asked(&api()));
        live(hurried.close(301, &api(), unanswered(1)).exit(301, &api(), Exit::Code(3)))
    }),
    ("tentative", |fires| {
        let asker = from(&process(9, either(fires, "bash", "supervisord")));
        live(Script::new().handled(0, signal("QUIT"), asker.clone(), &api()).kill(
            3_000,
            asker,
            &api(),
        ))
    }),
    ("own-doing", |fires| {
        live(Script::new().kill(0, either(fires, from(&api()), systemd()), &main(api())))
    }),
    ("terminal-closed", |fires| {
        live(
            Script::new()
                .fatal(0, Signal::HUP, operator(), &api())
                .with(|sent| sent.hangup = fires),
        )
    }),
    ("helper-hung-up", |fires| {
        let script = Script::new().fatal(0, Signal::HUP, from(&api()), &child(&api(), 11, "proxy"));
        live(script.with(|sent| sent.network = either(fires, Network::Client, Network::Server)))
    }),
    ("retired-worker", |fires| {
        let worker = worker(&api(), 11);
        live(Script::new().term(0, either(fires, from(&api()), operator()), &worker).exit(
            9,
            &worker,
            Exit::Code(1),
        ))
    }),
    ("dismissed-worker", |fires| {
        let (worker, master) = (worker(&api(), 11), relayed(&api(), 0));
        let killer = either(fires, master.clone(), Source::Kernel(Cause::NamespaceExit));
        live(asked(&api()).term(1, master, &worker).kill(500, killer, &worker))
    }),
    ("events-lost", |fires| {
        live(
            fails(&api())
                .at(100, Observation::Lost { events: 1, critical: fires.into(), until: ms(100) }),
        )
    }),
    ("may-poll", |fires| {
        let sample =
            Sample { blocked: SignalSet::ALL, pending: only(Signal::TERM), ..deep(&api()) };
        let seen = Script::new()
            .send(0, Signal::TERM, systemd(), &api(), Disposition::Pending)
            .sample(1_000, &api(), sample.clone());
        either(fires, foreseen(&api(), sample), live(seen))
    }),
    ("stop-command-first", |fires| {
        foreseen(&init(unit(Terms { stop_command: fires, ..terms() })), deep(&api()))
    }),
    ("children-signalled-too", |fires| {
        let children = either(fires, vec![listed(&process(11, "job"), Network::None)], Vec::new());
        foreseen(
            &init(unit(Terms { kill_mode: KillMode::ControlGroup, ..terms() })),
            Sample { children, ..deep(&api()) },
        )
    }),
    ("does-the-work", |fires| {
        let script = Script::new().fatal(0, Signal::TERM, systemd(), &api());
        tested(&Trial { servers: vec![either(fires, 10, 11)], ..trial(RoundName::Stop) }, script)
    }),
    ("must-exit-cleanly", |fires| tested_if(fires, fails(&process(11, "helper")))),
    ("must-leave-nothing", |fires| {
        tested(
            &trial(RoundName::Stop),
            leaves_plainly(either(fires, "job", "sleep"), Network::None),
        )
    }),
    ("must-tell-an-abort", |fires| {
        tested_if(fires, asked(&api()).term(300, systemd(), &api()).exit(301, &api(), OK))
    }),
    ("work-was-given", |fires| {
        let work = either(fires, Work::NotAwaited, Work::NotGiven);
        tested(&Trial { work, is_skipped: true, ..trial(RoundName::Repeat) }, Script::new())
    }),
    ("client-failed", |fires| {
        let work = either(fires, Work::Failed(None), Work::Finished);
        tested(&Trial { work, ..trial(RoundName::Stop) }, cuts_a_request())
    }),
    ("load-was-cut", |fires| {
        let load = Some(Load { cut: fires.into(), ..Load::default() });
        tested(&Trial { load, ..trial(RoundName::Stop) }, cuts_a_request())
    }),
    ("load-was-refused", |fires| {
        let load = fires.then(|| Load { refused: 49, ..Load::default() });
        let closed = asked(&api()).close(1, &api(), Closed::default());
        let refusing = (1..50).fold(closed, |script, at| script.refuse(at * 20, &api()));
        tested(&Trial { load, ..trial(RoundName::Stop) }, refusing.exit(5_000, &api(), OK))
    }),
    ("work-is-given-up", |fires| in_round(fires, RoundName::Budget, cuts_a_request())),
    ("only-sigint", |fires| in_round(fires, RoundName::Interrupt, fails(&api()))),
    ("not-yet-serving", |fires| in_round(fires, RoundName::Startup, fails(&api()))),
    ("hurried-round", |fires| {
        in_round(fires, RoundName::Repeat, leaves_plainly("job", Network::Server))
    }),
    ("giving-up-is-wanted", |fires| in_round(fires, RoundName::Budget, fails(&api()))),
    ("accepted", |fires| accepted_until(either(fires, 2, 1))),
    ("no-longer-accepted", |fires| accepted_until(either(fires, 1, 2))),
    ("allowed", |fires| chosen(either(fires, "dirty-exit:api", "dirty-exit:web"), "no-drain")),
    ("denied", |fires| chosen("no-drain", either(fires, "dirty-exit:api", "dirty-exit:web"))),
];

#[test]
fn each_row_has_an_example() {
    let rows: Vec<_> = ALL.iter().map(|row| row.name).collect();
    assert_eq!(rows, EXAMPLES.iter().map(|(name, _)| *name).collect::<Vec<_>>());
}

#[test]
fn each_example_fires_its_row_and_just_misses_it() {
    for (name, example) in EXAMPLES {
        let is_moved =
            |finding: &&Finding| finding.because.iter().any(|reason| reason.name == *name);
        let (fired, missed) = (example(true), example(false));
        let moved = fired
            .iter()
            .find(is_moved)
            .unwrap_or_else(|| panic!("{name} did not fire: {fired:#?}"));
        let is_same = |finding: &Finding| finding.kind == moved.kind;
        assert!(
            missed.iter().any(is_same) && !missed.iter().any(|it| is_moved(&it)),
            "{name}: {missed:#?}"
        );
    }
}

#[test]
fn a_finding_that_was_moved_says_so_in_json() {
    let json = |finding| serde_json::to_value(finding).unwrap();
    let (moved, usual) =
        (json(&chosen("dirty-exit", "no-drain")[0]), json(&live(fails(&api()))[0]));
    assert_eq!((&moved["severity"], &moved["usually"]), (&"note".into(), &"warning".into()));
    assert_eq!(
        moved["because"],
        serde_json::json!([{"name": "allowed", "message": "--allow names it."}])
    );
    assert!(
        usual.get("usually").is_none()
            && usual.get("because").is_none()
            && usual["fix"].is_string()
    );
}
