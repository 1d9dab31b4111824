//! Stops under a supervisor. The guest's tests show these against the real ones.

use super::prelude::*;

/// The first stop's grace as JSON, and its worst finding's message.
fn grace_and_message(script: Script) -> (String, String) {
    let verdict = &verdicts(&script.run(Policy::default(), 20_000, END))[0];
    let message = verdict.findings.first().map(|finding| finding.message.clone());
    (serde_json::to_string(&verdict.grace).unwrap(), message.unwrap_or_default())
}

#[test]
fn a_timeout_is_told_in_the_supervisors_terms() {
    let api = container(Supervisor::Kubernetes);
    let script = Script::new().term(0, runc(20), &api).kill(2_100, runc(21), &api);
    assert_eq!(usual(script.clone()), ["api killed error:grace-overrun"]);
    let (grace, message) = grace_and_message(script);
    assert_eq!(
        grace,
        r#"{"seconds":5.0,"source":"kubernetes","used_s":2.101,"killed_after_s":2.1}"#
    );
    assert!(
        message.starts_with("SIGKILLed by the kubelet 2.1s after SIGTERM; grace 5s."),
        "{message}"
    );
}

#[test]
fn a_stop_that_the_supervisor_did_not_begin_has_no_timer() {
    let active = Terms { active: Some(ms(0)..=ms(200)), ..terms() };
    for (api, sender) in [
        (container(Supervisor::Docker), operator()),
        (unit(active.clone()), operator()),
        // `systemctl kill`
        (unit(active), systemd()),
    ] {
        let script = Script::new().term(100, sender, &api).exit(9_000, &api, OK);
        assert_eq!(usual(script.clone()), ["api drained"]);
        assert_eq!(
            grace_and_message(script).0,
            r#"{"seconds":30.0,"source":"assumed","used_s":8.9}"#
        );
    }
}

#[test]
fn an_extended_or_endless_timeout_is_no_error() {
    let outcome = |terms| {
        let api = unit(terms);
        usual(Script::new().term(0, systemd(), &api).exit(9_000, &api, OK))
    };
    assert_eq!(outcome(stopping(0)), ["api drained warning:grace-overrun"]);
    assert_eq!(outcome(Terms { grace: None, ..stopping(0) }), ["api drained"]);
}

#[test]
fn the_timeout_starts_again_after_the_stop_command() {
    let api = unit(stopping(0));
    let asked = Script::new().term(10, operator(), &api).term(3_000, systemd(), &api);
    assert_eq!(usual(asked.clone().exit(6_000, &api, OK)), ["api drained"]);
    assert_eq!(usual(asked.kill(8_000, systemd(), &api)), ["api killed error:grace-overrun"]);
}

#[test]
fn a_stop_after_an_operators_kill_is_a_repeat() {
    let api = unit(Terms { active: Some(ms(0)..=ms(200)), ..terms() });
    let script = Script::new().term(100, operator(), &api).term(2_000, systemd(), &api);
    assert_eq!(usual(script.exit(4_000, &api, OK)), ["api drained warning:swallowed-repeat"]);
}

#[test]
fn the_last_sweep_of_a_unit_is_no_repeat_and_has_its_own_timeout() {
    let api = unit(stopping(0));
    let helper = under(Supervisor::Systemd, stopping(0), child(&api, 11, "helper"));
    let script = Script::new().term(0, systemd(), &api).term(1, systemd(), &helper);
    let script = script.exit(3_000, &api, OK).term(3_001, systemd(), &helper);
    assert_eq!(usual(script.exit(6_000, &helper, OK)), ["api drained", "helper drained"]);
}

#[test]
fn a_slow_stop_command_is_found_once_its_supervisor_has_answered() {
    let api = unit(terms());
    let mut script = Script::new().term(5_000, systemd(), &api).exit(5_001, &api, OK);
    if let Observation::Sent(sent) = &mut script.0[1].what {
        sent.enquiry = true;
    }
    assert_eq!(usual(script.clone()), ["api drained"]);
    let restarted = service(Supervisor::Systemd, Terms { main: Some(99), ..stopping(0) });
    let script = script.at(5_900, Observation::Supervised { process: api.id, service: restarted });
    assert_eq!(usual(script.clone()), ["api drained warning:slow-stop-command"]);
    assert_eq!(
        verdicts(&script.run(Policy::default(), 9_000, END))[0].process.heading(),
        "api.service"
    );
}

#[test]
fn an_abort_from_systemd_is_a_timeout_or_a_watchdog_and_no_crash_in_a_drain() {
    let abort = |script: Script, at, api: &Process| {
        let script = script.send(at, Signal::ABRT, systemd(), api, Disposition::Default);
        usual(script.exit(at + 1, api, died_of(Signal::ABRT)))
    };
    let api = unit(Terms { final_signals: [Signal::ABRT].into_iter().collect(), ..stopping(0) });
    let asked = Script::new().term(0, systemd(), &api);
    assert_eq!(abort(asked, 5_010, &api), ["api killed error:grace-overrun"]);
    assert_eq!(abort(Script::new(), 5_010, &api), ["api crashed error:grace-overrun"]);
    assert_eq!(abort(Script::new(), 1, &api), ["api crashed error:watchdog-abort"]);
    let active = unit(Terms { active: Some(ms(0)..=ms(200)), stopping: None, ..stopping(0) });
    assert_eq!(abort(Script::new(), 100, &active), [""; 0]);
}

#[test]
fn a_declared_signal_stops_the_main_process_and_not_a_backend() {
    let terms = Terms { signal: Some(Signal::INT), ..terms() };
    let master = under(Supervisor::Docker, terms.clone(), process(10, "postgres"));
    let backend = under(Supervisor::Docker, terms, child(&master, 11, "backend"));
    let script = Script::new().handled(0, Signal::INT, from(&master), &backend);
    let script = script.handled(500, Signal::INT, runc(20), &master).exit(5_000, &master, OK);
    assert_eq!(usual(script), ["postgres drained warning:near-miss"]);
}

#[test]
fn a_child_that_goes_with_its_timed_out_container_shares_the_overrun() {
    let init = container(Supervisor::Docker);
    let server = under(Supervisor::Docker, terms(), child(&init, 11, "server"));
    let script = Script::new().term(0, runc(20), &init).term(1, from(&init), &server);
    let script = script.kill(2_000, runc(21), &init);
    let script = script.kill(2_001, Source::Kernel(Cause::NamespaceExit), &server);
    assert_eq!(
        usual(script),
        ["api killed error:grace-overrun", "server killed error:grace-overrun"]
    );
}

#[test]
fn a_status_that_the_unit_allows_is_clean() {
    let api = unit(Terms { success: vec![75], ..stopping(0) });
    let exits =
        |code| usual(Script::new().term(0, systemd(), &api).exit(9, &api, Exit::Code(code)));
    assert_eq!(exits(75), ["api drained"]);
    assert_eq!(exits(76), ["api failed warning:dirty-exit"]);
}

#[test]
fn a_job_that_merely_runs_in_a_unit_keeps_its_own_name() {
    let job =
        under(Supervisor::Systemd, terms(), Process { parent: id(12), ..process(13, "backup") });
    let script = Script::new().term(0, operator(), &job).exit(9, &job, OK);
    let subject = &verdicts(&script.run(Policy::default(), 100, END))[0].process;
    assert_eq!((subject.heading().as_str(), subject.within.unit.is_some()), ("backup", true));
}

#[test]
fn a_container_that_was_plainly_given_longer_is_not_blamed() {
    let api = container(Supervisor::Docker);
    let exits = |at| usual(Script::new().term(0, runc(20), &api).exit(at, &api, OK));
    assert_eq!(exits(5_100), ["api drained warning:grace-overrun"]);
    assert_eq!(exits(15_000), ["api drained note:grace-overrun"]);
}

#[test]
fn a_grace_of_zero_cannot_be_overrun() {
    let none = Terms { grace: Some(Duration::ZERO), ..terms() };
    let api = under(Supervisor::Docker, none, process(10, "api"));
    let script = Script::new().term(0, runc(20), &api).kill(20, runc(21), &api);
    assert_eq!(usual(script), ["api killed warning:killed-without-warning"]);
}

#[test]
fn an_abort_is_no_watchdogs_where_none_is_set() {
    let final_signals = [Signal::ABRT].into_iter().collect();
    let api = unit(Terms { watchdog: None, final_signals, ..stopping(100) });
    let script = Script::new().send(100, Signal::ABRT, systemd(), &api, Disposition::Default);
    assert_eq!(usual(script.exit(101, &api, died_of(Signal::ABRT))), ["api crashed"]);
}

#[test]
fn a_hangup_that_comes_with_the_request_is_no_dirty_exit() {
    let api = unit(stopping(0));
    let script = Script::new().term(0, systemd(), &api);
    let script = script.send(0, Signal::HUP, systemd(), &api, Disposition::Default);
    assert_eq!(usual(script.exit(1, &api, died_of(Signal::HUP))), ["api terminated note:no-drain"]);
}

#[test]
fn a_job_may_outlive_a_unit_that_means_it_to() {
    let outcome = |kill_mode| {
        let cron = unit(Terms { kill_mode, ..stopping(0) });
        let job = child(&cron, 11, "job");
        let left = Observation::Orphaned { parent: cron.id, child: job.id, name: job.name.clone() };
        let script = Script::new().term(0, systemd(), &cron).at(1, left).exit(1, &cron, OK);
        let program = Some(Program { name: job.name.clone(), ..Program::default() });
        usual(script.sample(
            9,
            &job,
            Sample { network: Network::Server, program, ..Sample::default() },
        ))
    };
    assert_eq!(outcome(KillMode::Process), ["api drained note:not-forwarded"]);
    assert_eq!(outcome(KillMode::Mixed), ["api drained error:not-forwarded"]);
}

#[test]
fn the_longest_grace_does_not_keep_a_stop_open_for_ever() {
    let api = unit(Terms { grace: Some(Duration::from_micros(u64::MAX)), ..stopping(0) });
    let updates =
        Script::new().term(0, systemd(), &api).run(Policy::default(), 1 << 43, Observation::Tick);
    assert_eq!(verdicts(&updates).len(), 1);
}
