//! How `check`'s rounds are decided.

use super::prelude::*;
use crate::{
    judge::{is_discarded, repeat_has_told, why_pointless},
    model::Outcome,
};

fn exits(code: u8) -> Script {
    Script::new().term(0, systemd(), &api()).exit(500, &api(), Exit::Code(code))
}

/// `npm start` as PID 1: its shell dies of the request, and the server is killed unasked.
fn npm_start() -> (Script, Trial) {
    let npm = init(process(8, "npm start"));
    let (shell, server) = (child(&npm, 9, "sh"), child(&npm, 10, "node"));
    let script = Script::new()
        .term(0, systemd(), &npm)
        .term(1, relayed(&npm, 0), &shell)
        .leave(2, &shell, &server, Sample { network: Network::Server, ..deep(&server) })
        .exit(500, &npm, Exit::Code(1))
        .kill(501, Source::Kernel(Cause::NamespaceExit), &server);
    (script, Trial { main: 8, work: Work::Failed(None), ..trial(RoundName::Stop) })
}

#[test]
fn a_round_fails_on_a_finding_that_is_severe_enough() {
    assert_eq!(exits(0).round(&trial(RoundName::Stop)).outcome, Outcome::Pass);
    assert_eq!(exits(1).round(&trial(RoundName::Stop)).outcome, Outcome::Fail);
    let daemon = |failing| Trial { failing, daemon: Some("api".into()), ..trial(RoundName::Stop) };
    assert_eq!(exits(0).round(&daemon(Severity::Error)).outcome, Outcome::Pass);
    assert_eq!(exits(0).round(&daemon(Severity::Warning)).outcome, Outcome::Fail);
}

#[test]
fn a_skipped_round_does_not_pass_and_can_fail() {
    let skipped = |failing| Trial {
        failing,
        is_skipped: true,
        work: Work::NotAwaited,
        ..trial(RoundName::Repeat)
    };
    assert_eq!(Script::new().round(&skipped(Severity::Error)).outcome, Outcome::Skipped);
    assert_eq!(Script::new().round(&skipped(Severity::Warning)).outcome, Outcome::Fail);
}

#[test]
fn the_server_speaks_for_the_service_if_it_was_asked() {
    let tini = process(9, "tini");
    let script = exits(0).term(0, systemd(), &tini).exit(501, &tini, OK);
    let round = script.round(&Trial { main: 9, ..trial(RoundName::Stop) });
    assert_eq!(round.chief().unwrap().process.id.pid, 10);
    let (script, trial) = npm_start();
    assert_eq!(script.round(&trial).chief().unwrap().process.id.pid, 8);
}

#[test]
fn with_no_listener_a_child_whose_status_is_passed_on_does_the_work() {
    let outcome = |wrapper, name| {
        let wrapper = process(10, wrapper);
        let script = Script::new().term(0, systemd(), &wrapper).exit(5, &wrapper, Exit::Code(143));
        script
            .fatal(1, Signal::TERM, from(&wrapper), &child(&wrapper, 11, name))
            .round(&trial(RoundName::Stop))
            .outcome
    };
    assert_eq!([outcome("sh", "job"), outcome("tini", "sleep")], [Outcome::Fail; 2]);
    assert_eq!(outcome("sh", "sleep"), Outcome::Pass);
}

#[test]
fn one_cause_has_the_consequences_on_every_process_folded_under_it() {
    let (script, trial) = npm_start();
    let round = script.round(&trial);
    let bad = of_round(&round).into_iter().filter(crate::model::Finding::is_bad);
    let told: Vec<_> =
        bad.map(|it| (it.kind.name, it.follows.map(|it| (it.kind.name, it.pid)))).collect();
    let cause = Some(("not-forwarded", 9));
    assert_eq!(told, [("work-dropped", cause), ("dirty-exit", cause), ("not-forwarded", None)]);
}

#[test]
fn a_round_that_could_tell_nothing_is_not_played() {
    let pointless = |stop| {
        [RoundName::Repeat, RoundName::Interrupt, RoundName::Reload]
            .map(|it| why_pointless(it, &stop).is_some())
    };
    let (script, unreached) = npm_start();
    let killed = Script::new().term(0, systemd(), &api()).kill(5_000, systemd(), &api());
    assert_eq!(pointless(script.round(&unreached)), [true, true, false]);
    assert_eq!(pointless(killed.round(&trial(RoundName::Stop))), [false, true, false]);
    assert_eq!(pointless(exits(1).round(&trial(RoundName::Stop))), [false; 3]);
}

#[test]
fn a_discarded_request_is_not_worth_waiting_for() {
    let sent = |how| {
        Script::new().send(0, Signal::TERM, systemd(), &api(), how).round(&trial(RoundName::Stop))
    };
    assert!(is_discarded(&sent(Disposition::Ignored).stops[0]));
    assert!(!is_discarded(&sent(Disposition::Handled).stops[0]));
}

#[test]
fn a_repeat_tells_only_if_it_clearly_beat_the_drain_or_was_swallowed() {
    let twice = || Script::new().term(0, systemd(), &api()).term(115, systemd(), &api());
    let told = |script: Script, usual| {
        let trial =
            Trial { usual_drain: Some(Duration::from_millis(usual)), ..trial(RoundName::Repeat) };
        let round = script.round(&trial);
        repeat_has_told(&round, &trial).then(|| round.stops[0].ending)
    };
    assert_eq!(told(twice(), 3_000), Some(Ending::Running));
    assert_eq!(told(twice().exit(120, &api(), Exit::Code(3)), 600), Some(Ending::Aborted));
    assert_eq!(told(twice().exit(1_500, &api(), OK), 3_000), Some(Ending::Aborted));
    assert_eq!(told(twice().exit(2_900, &api(), OK), 3_000), Some(Ending::Drained));
    // Too short a drain to go by, the drain's own end, and an exit before the repeat.
    assert_eq!(told(twice().exit(400, &api(), OK), 900), None);
    assert_eq!(told(twice().exit(590, &api(), Exit::Code(3)), 600), None);
    assert_eq!(told(exits(0), 3_000), None);
}
