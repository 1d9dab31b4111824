//! What stands between the supervisor and the server.

use signal_trace_tests::Lab;

use crate::{
    checked::{ALL_PASS, check},
    service::{Runtime, Service, built},
};

#[test]
fn npm_start_fails() {
    let service = Service::new(Runtime::Node);
    let start = service.command("right", 60);
    service.lab.write("package.json", &format!(r#"{{"scripts": {{"start": "{start}"}}}}"#));
    service.lab.write(".npmrc", "update-notifier=false");
    service.check_command("--grace 5s", "npm start").fails("stop fail, error not-forwarded");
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
