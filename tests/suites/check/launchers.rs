//! What stands between the supervisor and the server.

use signal_trace_tests::Lab;

use crate::{
    checked::{ALL_PASS, QUICK_PASS, check, run},
    service::{Runtime, Service, built},
};

fn behind_npm() -> Service {
    let service = Service::new(Runtime::Node);
    let start = service.command("right", 60);
    service.lab.write("package.json", &format!(r#"{{"scripts": {{"start": "{start}"}}}}"#));
    service.lab.write(".npmrc", "update-notifier=false");
    service
}

#[test]
fn npm_start_fails() {
    behind_npm().check_command("--grace 5s", "npm start").fails("stop fail, error not-forwarded");
}

#[test]
fn npm_start_as_pid_1_is_told_as_one_fault() {
    let service = behind_npm();
    let options = format!("--pid1 --grace 5s --ready-port {} {}", service.port, service.work());
    let text = run(&service.lab, &format!("{options} -- npm start")).stdout;
    let beginning = |start| text.lines().filter(move |line| line.trim_start().starts_with(start));
    assert_eq!(beginning("error ").count(), 1, "{text}");
    assert!(
        beginning("error not-forwarded").count() == 1 && text.contains("package.json"),
        "{text}"
    );
    assert!(beginning("As a result").any(|line| line.contains("work-dropped")), "{text}");
}

/// Checks a bash script, plainly and as PID 1, and wants no warning.
fn is_quiet(script: &str) {
    for options in ["", "--pid1"] {
        let lab = Lab::open();
        lab.write("entry", script);
        check(&lab, &format!("{options} --ready-log ready -- bash entry")).expect(QUICK_PASS);
    }
}

#[test]
fn a_script_that_sleeps_in_the_background_is_quiet() {
    is_quiet("trap 'exit 0' TERM INT; echo ready; sleep 60 & wait");
}

#[test]
fn a_server_whose_output_goes_through_tee_is_quiet() {
    is_quiet("exec server > >(tee log)");
}

#[test]
fn a_failure_shows_the_timeline_of_the_worker_that_died() {
    let lab = Lab::open();
    let script = "
import os, signal, time
if os.fork() == 0:
    time.sleep(600)
signal.signal(signal.SIGTERM, lambda *_: (time.sleep(0.3), os._exit(0)))
print('ready', flush=True)
time.sleep(600)
";
    lab.write("pool.py", script);
    let text = run(&lab, "--group --fail-on warning --ready-log ready -- python3 pool.py").stdout;
    let (_, after) = text.split_once("warning workers-cut-off").unwrap_or_else(|| panic!("{text}"));
    assert!(after.contains("terminated: died of SIGTERM"), "{text}");
}

#[test]
fn go_run_fails() {
    let service = Service::new(Runtime::Go);
    service.lab.link(built("go/cache"), "shared");
    service.lab.link(Runtime::Go.source(), "main.go");
    service.lab.run("cp -RH shared cache");
    let environment =
        format!("CGO_ENABLED=0 GOCACHE={0}/cache TMPDIR={0}", service.lab.directory().display());
    let command = format!("env {environment} go run main.go right {} 60", service.port);
    service.check_command("--grace 5s", &command).fails("stop fail, error not-forwarded");
}

/// A service behind `sh entry`, whose first line begins with `prefix`.
fn behind_a_shell(prefix: &str) -> Service {
    let service = Service::new(Runtime::Rust);
    service.lab.write("entry", &format!("{prefix} {}\nexit", service.command("right", 60)));
    service
}

#[test]
fn a_shell_fails() {
    behind_a_shell("")
        .check_command("--grace 3s", "sh entry")
        .fails("stop fail, error not-forwarded");
}

#[test]
fn a_shell_as_pid_1_fails() {
    let checked = behind_a_shell("").check_command("--pid1 --grace 3s", "sh entry");
    checked.fails("stop fail, error not-forwarded, error stop-ignored");
    assert_eq!(checked.stop("stop")["process"]["ns_pid"], 1);
}

#[test]
fn a_shell_that_execs_passes_as_pid_1() {
    let service = behind_a_shell("exec");
    service.check_command(&format!("--pid1 {}", service.work()), "sh entry").expect(ALL_PASS);
}

#[test]
fn tini_passes_as_pid_1() {
    let service = behind_a_shell("exec");
    service.check_command(&format!("--pid1 {}", service.work()), "tini sh entry").expect(ALL_PASS);
}

#[test]
fn group_reaches_the_server_behind_a_shell() {
    let service = behind_a_shell("");
    service.check_command(&format!("--group {}", service.work()), "sh entry").expect(ALL_PASS);
}

#[test]
fn a_daemon_warns() {
    let arguments = "--ready-log ready -- setsid --fork server --handler one-shot --drain 2s";
    let checked = check(&Lab::open(), arguments);
    checked.expect(&["stop pass, warning daemonized", "repeat pass", "interrupt pass"]);
}
