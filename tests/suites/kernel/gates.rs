//! The judging options, and the exit status that they lead to.

use signal_trace_tests::{
    Lab,
    Signal::{SIGINT, SIGKILL, SIGTERM},
    pause,
};

/// Stops a server under these options, and asserts its verdict and the tool's status.
#[track_caller]
fn assert_judged(server: &str, options: &str, verdict: &str, status: i32) {
    let lab = Lab::open();
    let mut server = lab.start(&format!("server {server}"));
    let trace = lab.watch(&format!("--pid {} {options}", server.pid()));
    server.terminate();
    trace.tool.signal(SIGINT);
    assert_eq!(trace.ends_with(status).stop(server.pid()).verdict(), verdict, "with {options}");
}

#[test]
fn findings_fail_nothing_by_default() {
    assert_judged("--then abort", "", "crashed, error crashed-in-drain", 0);
}

#[test]
fn fail_on_error() {
    assert_judged("--then abort", "--fail-on error", "crashed, error crashed-in-drain", 1);
    assert_judged("--exit 1", "--fail-on error", "failed, warning dirty-exit", 0);
}

#[test]
fn fail_on_warning() {
    assert_judged("--then abort", "--fail-on warning", "crashed, error crashed-in-drain", 1);
    assert_judged("--exit 1", "--fail-on warning", "failed, warning dirty-exit", 1);
    assert_judged("--handler none", "--fail-on warning", "terminated, note no-drain", 0);
}

#[test]
fn allow_makes_a_note() {
    for allowed in ["dirty-exit", "dirty-exit:server"] {
        let options = format!("--fail-on warning --allow {allowed}");
        assert_judged("--exit 1", &options, "failed, note dirty-exit", 0);
    }
}

#[test]
fn deny_makes_an_error() {
    let options = "--fail-on error --deny no-drain:server";
    assert_judged("--handler none", options, "terminated, error no-drain", 1);
}

#[test]
fn rules_for_other_findings_and_names_change_nothing() {
    let options = "--allow dirty-exit:nginx --allow near-miss --deny dirty-exit:redis";
    assert_judged("--exit 1", options, "failed, warning dirty-exit", 0);
}

#[test]
fn a_gate_that_saw_no_stop_does_not_pass() {
    let lab = Lab::open();
    for command in ["true", "false"] {
        let mut trace = lab.watch(&format!("--fail-on error -- {command}"));
        trace.tool.expect("no stop");
        trace.ends_with(2);
    }
}

#[test]
fn a_finding_outranks_the_status_of_the_command() {
    let lab = Lab::open();
    for (server, status) in [("server --then abort", 1), ("server", 42)] {
        let mut server = lab.start(server);
        let options = format!("--fail-on error --pid {}", server.pid());
        let mut trace = lab.watch(&format!("{options} -- sh -c 'read line; exit 42'"));
        server.terminate();
        trace.tool.type_in("\n");
        trace.ends_with(status);
    }
}

#[test]
fn react_sets_how_long_a_process_has() {
    let lab = Lab::open();
    let server = lab.start("server --drain-until done");
    let [mut strict, mut lenient] =
        ["200ms", "1m"].map(|react| lab.watch(&format!("--react {react} --pid {}", server.pid())));
    for _ in 0..2 {
        server.signal(SIGINT);
        pause("1200ms");
    }
    strict.finding("swallowed-repeat");
    lab.write("done", "");
    lenient.stop(server.pid());
    assert!(lenient.end().findings.iter().all(|finding| finding.name != "swallowed-repeat"));
}

#[test]
fn spellings_of_durations() {
    let spellings =
        [("30", 30.0), ("45s", 45.0), ("500ms", 0.5), ("1m30s", 90.0), ("1min 30s", 90.0)];
    for (spelling, seconds) in spellings {
        let lab = Lab::open();
        let mut server = lab.start("server");
        let trace = lab.watch(&format!("--grace '{spelling}' --pid {}", server.pid()));
        server.terminate();
        let grace = trace.end().stop(server.pid()).grace.clone().expect("a grace");
        assert_eq!((grace.seconds, grace.source.as_str()), (Some(seconds), "flag"), "{spelling}");
    }
}

#[test]
fn spellings_of_signals() {
    let (usr2, real_time) = (libc::SIGUSR2, libc::SIGRTMIN() + 3);
    let spellings =
        [("USR2", usr2), ("SIGUSR2", usr2), ("usr2", usr2), ("12", usr2), ("RTMIN+3", real_time)];
    for (spelling, number) in spellings {
        let lab = Lab::open();
        let mut server = lab.start("server");
        let trace = lab.watch(&format!("--signal {spelling} --pid {}", server.pid()));
        lab.run(&format!("sh -c 'kill -{number} {}'", server.pid()));
        server.wait();
        assert_eq!(
            trace.end().stop(server.pid()).verdict(),
            "terminated, note no-drain",
            "{spelling}"
        );
    }
}

#[test]
fn a_stop_that_is_still_under_way_passes_no_gate() {
    let lab = Lab::open();
    let server = lab.start("server --drain forever");
    let pid = server.pid();
    let run = lab.tool(&format!("--fail-on error --pid {pid} -- kill {pid}")).finish();
    assert!(run.status.code() == Some(2) && run.stderr.contains("still under way"), "{run:#?}");
}

#[test]
fn a_kill_after_a_request_from_before_the_run_neither_fails_nor_passes() {
    let lab = Lab::open();
    let server = lab.start("server");
    server.suspend();
    server.signal(SIGTERM);
    let mut trace = lab.watch(&format!("--fail-on warning --pid {}", server.pid()));
    server.signal(SIGKILL);
    let stop = trace.stop(server.pid());
    assert_eq!(stop.verdict(), "killed, note killed-without-warning");
    assert!(stop.findings[0].message.contains("SIGTERM still pending"), "{stop:#?}");
    assert!(stop.uncertain);
    trace.tool.signal(SIGINT);
    trace.ends_with(2);
}
