//! `audit`. Each prediction is checked by then stopping the process.

use serde_json::Value;
use signal_trace_tests::{
    Lab, NOBODY, Process,
    Signal::{SIGKILL, SIGTERM},
    pause, programs, until,
};

/// The lines of an audit that have this type.
fn lines(lab: &Lab, arguments: &str, kind: &str) -> Vec<Value> {
    let output = lab.run(&format!("signal-trace audit --json {arguments}"));
    let lines = output.lines().map(|line| serde_json::from_str::<Value>(line).expect("JSON"));
    lines.filter(|line| line["type"] == kind).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().expect("a string")
}

/// Audits a process, stops it as a supervisor would, and expects the same findings of both.
#[track_caller]
fn assert_foretold(lab: &Lab, mut process: Process, expected: &[&str]) {
    let target = format!("--pid {}", process.pid());
    let findings = lines(lab, &target, "finding");
    assert!(findings.iter().all(|finding| !text(&finding["fix"]).is_empty()));
    let mut foretold: Vec<_> = findings.iter().map(|finding| text(&finding["name"])).collect();
    foretold.sort_unstable();
    assert_eq!(foretold, expected);

    let mut trace = lab.watch(&format!("{target} --react 300ms"));
    assert!(trace.so_far().signals.is_empty() && process.ended().is_none());
    process.signal(SIGTERM);
    if let Some(name) = expected.iter().find(|name| name.starts_with("stop-")) {
        trace.finding(name);
        pause("100ms");
        process.signal(SIGKILL);
    }
    process.wait();
    let stop = trace.stop(process.pid());
    let found = stop.findings.iter().map(|finding| finding.name.as_str());
    let mut found: Vec<_> = found.filter(|name| *name != "grace-overrun").collect();
    found.sort_unstable();
    assert_eq!(found, expected);
}

#[test]
fn a_service_that_takes_the_signal_has_nothing_against_it() {
    let lab = Lab::open();
    for handler in ["keep", "one-shot", "sigwait", "signalfd"] {
        let line = format!("server --handler {handler} --threads 2");
        for server in [lab.command(&line).start(), lab.command(&line).pid1().start()] {
            assert_foretold(&lab, server, &[]);
        }
    }
}

#[test]
fn the_last_of_many_threads_may_be_the_one_that_waits() {
    let lab = Lab::open();
    let server = lab.start("server --handler sigwait --threads 1200 --main-thread idle");
    until("the last thread", || server.status("Threads") == "1202");
    assert_foretold(&lab, server, &[]);
}

#[test]
fn a_process_whose_first_thread_has_exited_is_examined() {
    let lab = Lab::open();
    for (handler, expected) in [("signalfd", &[][..]), ("ignore", &["stop-ignored"])] {
        let server = lab.start(&format!("server --handler {handler} --main-thread exited"));
        server.await_state('Z');
        assert_eq!(lines(&lab, &format!("--pid {}", server.pid()), "unknown"), [] as [Value; 0]);
        assert_foretold(&lab, server, expected);
    }
}

#[test]
fn ignored() {
    let lab = Lab::open();
    assert_foretold(&lab, lab.start("server --handler ignore"), &["stop-ignored"]);
}

#[test]
fn blocked() {
    let lab = Lab::open();
    assert_foretold(&lab, lab.start("server --handler block --threads 2"), &["stop-blocked"]);
}

#[test]
fn pid_1_with_no_handler() {
    let lab = Lab::open();
    assert_foretold(&lab, lab.command("server --handler none").pid1().start(), &["stop-ignored"]);
}

#[test]
fn no_handler() {
    let lab = Lab::open();
    assert_foretold(&lab, lab.start("server --handler none"), &["no-drain"]);
}

#[test]
fn a_shell_with_no_trap_in_front_of_a_server() {
    let lab = Lab::open();
    let bare = lab.start("sh -c 'server --listen 0; true'");
    assert_foretold(&lab, bare, &["no-drain", "not-forwarded"]);
    let script = "trap 'kill $!; wait; exit 0' TERM; server --listen 0 & wait";
    assert_foretold(&lab, lab.start(&format!("sh -c \"{script}\"")), &[]);
}

#[test]
fn an_init_that_waits_for_signals_is_no_deaf_pid_1() {
    let lab = Lab::open();
    assert_foretold(&lab, lab.command("tini -- server").pid1().start(), &[]);
}

#[test]
fn it_judges_by_the_signal_given_and_gates_on_the_result() {
    let lab = Lab::open();
    let name = lab.alias("deaf");
    let _server = lab.start(&format!("{name} --handler ignore --signal QUIT --workers 2"));
    let status = |options| {
        let line = format!("signal-trace audit --name {name} --fail-on error {options}");
        lab.command(&line).finish().status.code()
    };
    assert_eq!(status(""), Some(0));
    assert_eq!(status("--signal quit"), Some(1));
    assert_eq!(status("--signal quit --allow stop-ignored"), Some(0));
    assert_eq!(lines(&lab, &format!("--name {name}"), "summary")[0]["services"], 1);
    let nothing = format!("signal-trace audit --name {} --fail-on error", Lab::unique("none"));
    assert_eq!(lab.command(&nothing).finish().status.code(), Some(2));
}

#[test]
fn it_says_what_it_cannot_know() {
    let lab = Lab::open();
    lab.link(programs::go_server(), "go-server");
    let go = lab.start("go-server deferred-stop");
    let unknown = lines(&lab, &format!("--pid {}", go.pid()), "unknown");
    assert!(text(&unknown[0]["reason"]).contains("Go runtime"), "{unknown:?}");

    // Unprivileged, a process that waits with sigwait looks as if it had no handler.
    let waiter = lab.start("server --handler sigwait");
    lab.share("signal-trace");
    let line = format!("signal-trace audit --pid {} --fail-on warning", waiter.pid());
    let audit = lab.command(&line).user(NOBODY).finish();
    assert!(audit.stdout.contains("only root") && !audit.stdout.contains("no-drain"), "{audit:?}");
    assert_eq!(audit.status.code(), Some(2));
}
