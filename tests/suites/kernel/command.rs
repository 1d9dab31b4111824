//! `-- CMD`: how it starts, what reaches it, and how its end ends the run.

use signal_trace_tests::{
    Lab, NOBODY, Report,
    Signal::{SIGINT, SIGTERM, SIGUSR2},
    Trace, pause,
};

#[test]
fn its_status_passes_through() {
    let lab = Lab::open();
    lab.watch("-- true").ends_with(0);
    lab.watch("-- sh -c 'exit 42'").ends_with(42);
    lab.watch("-- sh -c 'kill -USR1 $$'").ends_with(128 + libc::SIGUSR1);
}

#[test]
fn it_starts_after_tracing_is_live() {
    let lab = Lab::open();
    let report = lab.watch("-- sh -c 'kill -KILL $$'").ends_with(137);
    assert_eq!(report.signals[0].outline(), "SIGKILL default");
}

#[test]
fn its_output_goes_to_stderr_with_json() {
    let lab = Lab::open();
    let run = lab.tool("-- sh -c 'echo to-out; echo to-err >&2'").finish();
    assert!(run.stderr.contains("to-out\n") && run.stderr.contains("to-err\n"), "{run:?}");
    Report::parse(&run.success());
}

#[test]
fn it_has_default_dispositions_and_an_empty_mask() {
    let lab = Lab::open();
    let ignoring = "sh -c 'trap \"\" HUP INT QUIT TERM USR1 PIPE; exec \"$@\"' -";
    let launch = lab.command(&format!("{ignoring} signal-trace --json -- cat /proc/self/status"));
    let status = launch.blocking(&[SIGTERM, SIGUSR2]).finish().stderr;
    for set in ["SigBlk", "SigIgn"] {
        assert!(status.contains(&format!("{set}:\t0000000000000000\n")), "{status}");
    }
}

/// Sends one request to a tool that runs a server, which must get it once and be seen to its end.
#[track_caller]
fn assert_reaches_it_once(
    lab: &Lab,
    mut trace: Trace,
    signal: &str,
    send: impl FnOnce(&mut Trace),
) {
    trace.tool.expect("ready");
    send(&mut trace);
    trace.tool.expect("draining");
    pause("500ms");
    assert_eq!(trace.tool.output.text().matches("server got").count(), 1);
    lab.write("done", "");
    let report = trace.ends_with(0);
    let [stop] = &report.stops[..] else {
        panic!("one stop in {:?}", report.stops);
    };
    assert_eq!(stop.verdict(), "drained");
    assert_eq!(report.received(stop.process.pid), [format!("{signal} handled")]);
}

const SERVER: &str = "-- server --drain-until done";

#[test]
fn a_signal_to_the_tool_reaches_it_once() {
    for signal in [SIGINT, SIGTERM] {
        let lab = Lab::open();
        assert_reaches_it_once(&lab, lab.watch(SERVER), signal.as_str(), |trace| {
            trace.tool.signal(signal);
        });
    }
}

#[test]
fn a_signal_to_the_tools_group_reaches_it_once() {
    for signal in [SIGINT, SIGTERM] {
        let lab = Lab::open();
        assert_reaches_it_once(&lab, lab.watch(SERVER), signal.as_str(), |trace| {
            trace.tool.signal_group(signal);
        });
    }
}

#[test]
fn ctrl_c_reaches_it_once() {
    let lab = Lab::open();
    let trace = lab.tool(SERVER).on_terminal(80, 24).trace();
    assert_reaches_it_once(&lab, trace, "SIGINT", |trace| trace.tool.type_in("\x03"));
}

#[test]
fn on_a_terminal_a_signal_to_the_tool_reaches_it_once() {
    let lab = Lab::open();
    let trace = lab.tool(SERVER).on_terminal(80, 24).trace();
    assert_reaches_it_once(&lab, trace, "SIGTERM", |trace| trace.tool.signal(SIGTERM));
}

#[test]
fn a_second_signal_goes_to_it_too() {
    let lab = Lab::open();
    let mut trace = lab.watch("-- server --drain forever --abort-with 3");
    trace.tool.expect("ready");
    trace.tool.signal(SIGTERM);
    trace.tool.expect("draining");
    pause("300ms");
    trace.tool.signal(SIGTERM);
    assert_eq!(trace.ends_with(3).stops[0].verdict(), "aborted");
}

#[test]
fn it_can_read_the_terminal() {
    let lab = Lab::open();
    let mut trace = lab.tool("-- sh -c 'read status; exit $status'").on_terminal(80, 24).trace();
    trace.tool.type_in("7\n");
    trace.ends_with(7);
}

#[test]
fn stops_still_open_at_its_end_have_time_to_settle() {
    let lab = Lab::open();
    let server = lab.start("server --handler ignore");
    let pid = server.pid();
    let report = lab.watch(&format!("--pid {pid} -- kill {pid}")).ends_with(0);
    assert_eq!(report.stop(pid).verdict(), "running, error stop-ignored");
}

#[test]
fn a_run_that_ends_first_takes_it_down() {
    for (handler, options) in [("keep", ""), ("ignore", "--grace 1s")] {
        let lab = Lab::open();
        let mut trace =
            lab.watch(&format!("--duration 3s {options} -- server --handler {handler}"));
        trace.tool.wait();
        let asked = trace.tool.output.text().contains("got SIGTERM");
        assert_eq!(asked, handler == "keep");
        assert_eq!(lab.all_called("server"), [0; 0], "it outlived the tool");
    }
}

#[test]
fn it_runs_as_the_user_who_called_sudo_unless_told_otherwise() {
    let lab = Lab::open();
    let caller = NOBODY.to_string();
    let under_sudo = |options: &str| {
        let launch = lab.tool(&format!("{options} -- cat /proc/self/status"));
        launch
            .with(|command| command.env("SUDO_UID", &caller).env("SUDO_GID", &caller))
            .finish()
            .stderr
    };
    let ids = |field: &str, id: u32| format!("{field}:\t{id}\t{id}\t{id}\t{id}\n");

    let status = under_sudo("");
    assert!(
        status.contains(&ids("Uid", NOBODY)) && status.contains(&ids("Gid", NOBODY)),
        "{status}"
    );
    assert!(status.contains("CapEff:\t0000000000000000\n"), "{status}");
    let status = under_sudo("--user 0");
    assert!(status.contains(&ids("Uid", 0)), "{status}");
}
