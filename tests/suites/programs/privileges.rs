//! The tool as users run it: with capabilities alone, under sudo, or in a namespace.

use signal_trace_tests::{Lab, NOBODY, Signal::SIGTERM, Trace, pause, report::Severity};

/// The tool as another user, who may trace and do no more.
fn watch_with_capabilities(lab: &Lab, options: &str) -> Trace {
    lab.share("signal-trace");
    let user = format!("--reuid {NOBODY} --regid {NOBODY} --clear-groups");
    let capabilities = "--inh-caps +bpf,+perfmon --ambient-caps +bpf,+perfmon";
    lab.command(&format!("setpriv {user} {capabilities} ./signal-trace --json {options}")).trace()
}

#[test]
fn capabilities_alone_are_enough() {
    let lab = Lab::open();
    let server = lab.start("server --drain forever");
    let mut trace = watch_with_capabilities(&lab, &format!("--grace 1s --pid {}", server.pid()));
    assert!(trace.tool.status("Uid").starts_with(&NOBODY.to_string()));
    server.signal(SIGTERM);
    trace.finding("grace-overrun");
    assert_eq!(trace.end().stop(server.pid()).verdict(), "running, error grace-overrun");
}

#[test]
fn a_child_that_is_left_with_unreadable_sockets_makes_the_stop_uncertain() {
    let lab = Lab::open();
    let mut shell = lab.start("sh -c 'server; true'");
    let options = format!("--pid {}", shell.pid());
    let mut traces = [watch_with_capabilities(&lab, &options), lab.watch(&options)];
    shell.terminate();
    let stops = traces.each_mut().map(|trace| trace.stop(shell.pid()));
    assert!(stops.iter().all(|stop| stop.verdict().contains("note not-forwarded")), "{stops:#?}");
    assert_eq!(stops.map(|stop| stop.uncertain), [true, false]);
}

#[test]
fn root_without_capabilities_is_told_what_it_lacks() {
    let lab = Lab::open();
    lab.share("signal-trace");
    let run =
        lab.command("setpriv --bounding-set -all --inh-caps -all signal-trace -- true").finish();
    assert_eq!(run.status.code(), Some(2), "{run:#?}");
    assert!(run.stderr.to_lowercase().contains("cap_bpf"), "{run:#?}");
}

#[test]
fn user_names_whom_the_command_runs_as() {
    let lab = Lab::open();
    let run = lab.command("sudo ./signal-trace --json --user nobody -- id").finish();
    assert!(run.stderr.contains(&format!("uid={NOBODY}")), "{run:#?}");
    assert!(!run.stderr.contains("(root)"), "{run:#?}");
}

#[test]
fn ctrl_c_under_sudo_reaches_the_command_once() {
    let lab = Lab::open();
    let launch = lab.command("sudo ./signal-trace --json -- ./server --drain 1500ms");
    let mut trace = launch.on_terminal(80, 24).trace();
    trace.tool.expect("server ready");
    trace.tool.type_in("\x03");
    let report = trace.ends_with(0);
    assert_eq!(report.stops[0].verdict(), "drained");
    assert_eq!(report.received(report.stops[0].process.pid), ["SIGINT handled"]);
}

#[test]
fn a_place_that_cannot_trace_is_named() {
    for (place, cause) in [
        ("unshare --mount sh -c 'mount -t tmpfs none /sys/kernel/btf && exec \"$@\"' sh", "BTF"),
        ("unshare --user --map-root-user", "user namespace"),
        ("unshare --pid --fork", "--mount-proc"),
    ] {
        let run = Lab::open().command(&format!("{place} signal-trace --json -- true")).finish();
        assert!(run.status.code() == Some(2) && run.stderr.contains(cause), "{run:#?}");
    }
}

#[test]
fn a_time_namespace_changes_no_verdict() {
    let lab = Lab::open();
    let server = lab.start("server --drain-until done");
    let shifted = "unshare --time --monotonic 5000 --boottime 7000 --fork";
    let tool = format!("signal-trace --json --grace 600s --pid {}", server.pid());
    let mut trace = lab.command(&format!("{shifted} {tool}")).trace();
    server.signal(SIGTERM);
    pause("300ms");
    server.signal(SIGTERM);
    // Only a sample makes it an error.
    trace.wait_for("an error", |report| {
        report.findings.iter().any(|finding| finding.severity == Severity::Error).then_some(())
    });
    lab.write("done", "");
    assert_eq!(trace.stop(server.pid()).verdict(), "drained, error swallowed-repeat");
}
