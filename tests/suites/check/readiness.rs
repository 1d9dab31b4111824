//! When a service counts as ready, and the commands that cannot be checked.

use signal_trace_tests::Lab;

use crate::{
    checked::{QUICK_PASS, check, run},
    service::private_port,
};

/// Signalled too early, this has no handler and so fails.
fn waits_for_a_late_starter(option: &str, server_options: &str) {
    let late = format!("echo starting; sleep 1; exec server {server_options}");
    check(&Lab::open(), &format!("{option} -- sh -c '{late}'")).expect(QUICK_PASS);
}

#[test]
fn by_port() {
    let port = private_port();
    waits_for_a_late_starter(&format!("--ready-port {port}"), &format!("--listen {port}"));
}

#[test]
fn by_log() {
    waits_for_a_late_starter("--ready-log '^s.* ready$'", "");
}

#[test]
fn by_command() {
    waits_for_a_late_starter("--ready-cmd 'grep -q ready up && rm up'", ">up");
}

#[test]
fn by_delay() {
    waits_for_a_late_starter("--ready-delay 3s", "");
}

#[test]
fn by_all_that_are_given() {
    waits_for_a_late_starter("--ready-delay 10ms --ready-cmd true --ready-log ready", "");
}

#[test]
fn by_settling_it_says_how() {
    for (options, sign) in [("--listen 0", "it listened on 127.0.0.1:"), ("", "it had a handler")] {
        let text = run(&Lab::open(), &format!("-- server {options}")).success();
        assert!(text.lines().next().is_some_and(|line| line.contains(sign)), "{text}");
    }
}

#[test]
fn a_port_that_another_process_holds_does_not_count() {
    let (neighbours, port) = (Lab::open(), private_port());
    let _holder = neighbours.start(&format!("server --listen {port}"));
    let arguments = format!("--ready-port {port} --ready-timeout 1s -- server");
    run(&Lab::open(), &arguments).refused(&format!("did not listen on port {port}"));
}

#[test]
fn a_missing_command_is_named() {
    let run = run(&Lab::open(), "-- ./absent");
    run.refused("./absent");
    run.refused("No such file");
}

#[test]
fn a_crash_at_start_shows_the_last_output() {
    let run = run(&Lab::open(), "--ready-log ready -- sh -c 'echo no database >&2; exit 7'");
    run.refused("exited 7 before it was ready");
    run.refused("| no database");
}

#[test]
fn a_command_that_just_ends_does_not_pass() {
    run(&Lab::open(), "-- true").refused("exited 0 before it was");
}

#[test]
fn one_that_is_never_ready_is_told_what_was_missing() {
    for (option, missing) in [
        ("--ready-log never", "no line of its output matched never"),
        ("--ready-cmd false", "--ready-cmd"),
        (&format!("--ready-port {}", private_port()), "did not listen on port"),
    ] {
        let run = run(&Lab::open(), &format!("--json {option} --ready-timeout 1s -- server"));
        run.refused("not ready after 1");
        run.refused(missing);
        assert!(!run.stdout.contains("summary"), "{run:#?}");
    }
}

#[test]
fn a_broken_helper_command_is_not_blamed_on_the_service() {
    for (option, cause) in [
        ("--work-delay 30s --work 'exit 7'", "the work exited 7"),
        ("--work-delay 30s --stuck-work true", "--stuck-work finished"),
        ("--break-config 'exit 7'", "--break-config exited 7"),
    ] {
        let arguments = format!("--ready-log ready {option} -- server --on-hup reload");
        run(&Lab::open(), &arguments).refused(cause);
    }
}
