//! The tool as users run it: with capabilities alone, or under sudo.

use signal_trace_tests::{Lab, NOBODY, Signal::SIGTERM};

#[test]
fn capabilities_alone_are_enough() {
    let lab = Lab::open();
    lab.share("signal-trace");
    let server = lab.start("server --drain forever");
    let user = format!("--reuid {NOBODY} --regid {NOBODY} --clear-groups");
    let capabilities = "--inh-caps +bpf,+perfmon --ambient-caps +bpf,+perfmon";
    let tool = format!("./signal-trace --json --grace 1s --pid {}", server.pid());
    let mut trace = lab.command(&format!("setpriv {user} {capabilities} {tool}")).trace();
    assert!(trace.tool.status("Uid").starts_with(&NOBODY.to_string()));
    server.signal(SIGTERM);
    trace.finding("grace-overrun");
    assert_eq!(trace.end().stop(server.pid()).verdict(), "running, error grace-overrun");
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
