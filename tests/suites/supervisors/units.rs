//! What is particular to systemd.

use std::fs;

use signal_trace_tests::{
    Signal::SIGTERM,
    pause,
    report::{Severity, Stop},
    send,
};

use crate::{
    guest::{self, TESTER, grace, roles},
    service::{SHORT, Service},
    supervisor::Supervisor::{Systemd, UserSystemd},
};

fn unit(options: &str) -> Service {
    Service::under(Systemd).with(options)
}

fn findings(stop: &Stop) -> Vec<&str> {
    stop.findings.iter().map(|finding| finding.name.as_str()).collect()
}

fn exit_signal(stop: &Stop) -> Option<&str> {
    stop.exit.as_ref()?.signal.as_deref()
}

#[test]
fn a_drop_in_changes_the_timeout_of_a_running_unit() {
    let service = unit("");
    let server = service.start("--drain forever");
    let folder = format!("/run/systemd/system/{}.d", service.label());
    fs::create_dir(&folder).expect("a folder for drop-ins");
    let timeout = format!("[Service]\nTimeoutStopSec={SHORT}\n");
    fs::write(folder + "/timeout.conf", timeout).expect("a drop-in");
    service.lab.run("systemctl daemon-reload");
    service.stop();
    service.grace(SHORT).assert_judged(&server.stop(), "killed, error grace-overrun");
}

#[test]
fn an_infinite_timeout_is_no_deadline() {
    let service = unit("-p TimeoutStopSec=infinity");
    let server = service.start("--drain 200ms");
    service.stop();
    let stop = server.stop();
    assert_eq!([stop.verdict(), grace(&stop)], ["drained", "no limit by systemd"]);
}

#[test]
fn a_user_unit() {
    let service = Service::under(UserSystemd).grace(SHORT);
    service.lab.run(&format!("systemctl start user@{TESTER}"));
    let server = service.start("--drain forever");
    service.stop();
    let stop = server.stop();
    service.assert_judged(&stop, "killed, error grace-overrun");
    assert_eq!((stop.process.unit, stop.process.uid), (Some(service.label()), Some(TESTER)));
}

fn worker_of(master: i32) -> i32 {
    let children = fs::read_to_string(format!("/proc/{master}/task/{master}/children"));
    children.expect("a master").trim().parse().expect("one worker")
}

#[test]
fn kill_mode_mixed_leaves_the_workers_to_their_master() {
    let service = unit("-p KillMode=mixed");
    let mut master = service.start("--workers 1");
    let worker = worker_of(master.pid);
    // The worker says so too.
    master.output.expect("ready");
    service.stop();
    service.assert_judged(&master.stop(), "drained");
    let stop = guest::stop_of(worker);
    assert_eq!((stop.verdict(), stop.process.service), ("drained".into(), Some(service.label())));
    assert_eq!(stop.signals[0].from.as_ref().map(|from| from.pid), Some(master.pid));
}

#[test]
fn kill_mode_mixed_kills_them_all_at_the_timeout() {
    let service = unit("-p KillMode=mixed").grace(SHORT);
    let master = service.start("--workers 1 --drain forever");
    let worker = worker_of(master.pid);
    service.stop();
    let stop = master.stop();
    assert_eq!(stop.findings[0].name, "grace-overrun");
    assert_eq!(grace(&stop), format!("{SHORT} s by systemd"));
    let stop = guest::stop_of(worker);
    assert_eq!(stop.verdict(), "killed, note killed-without-warning");
}

#[test]
fn systemds_signal_after_that_of_the_stop_command_is_no_repeat() {
    let service = unit(r#"-p 'ExecStop=sh -c "kill $MAINPID; sleep 1"'"#);
    let mut server = service.start("--drain-until DONE");
    let _client = service.begin_stop(&mut server);
    server.output.expect("got SIGTERM");
    // The pause is long enough for a repeat to count as swallowed.
    pause("2s");
    service.finish_drain();
    let stop = server.stop();
    service.assert_judged(&stop, "drained");
    assert_eq!(roles(&stop), ["SIGTERM request", "SIGTERM duplicate"]);
}

#[test]
fn the_grace_is_used_from_when_the_timer_restarts_after_the_stop_command() {
    const GRACE: u32 = 16;
    let service = unit(r#"-p 'ExecStop=sh -c "kill $MAINPID; sleep 10"'"#).grace(GRACE);
    let mut server = service.start("--drain-until DONE");
    let _client = service.begin_stop(&mut server);
    // This second signal is systemd's own, with which its timer starts again.
    server.output.expect("got SIGTERM");
    pause("7s");
    service.finish_drain();
    let stop = server.stop();
    service.assert_judged(&stop, "drained");
    let used = stop.grace.as_ref().and_then(|grace| grace.used_s).expect("the grace used");
    let drain = stop.drain_s.expect("a drain");
    assert!(drain > GRACE.into() && (7.0..GRACE.into()).contains(&used), "{stop:?}");
}

#[test]
fn a_unit_that_is_also_sent_sighup_is_no_login_session() {
    let service = unit("-p SendSIGHUP=yes");
    let server = service.start("--on-hup reload --drain 200ms --exit 1");
    service.stop();
    service.assert_judged(&server.stop(), "failed, warning dirty-exit");
}

#[test]
fn a_stop_command_that_hangs() {
    let service = unit("-p 'ExecStop=sleep infinity'").grace(SHORT);
    let server = service.start("");
    service.stop();
    let stop = server.stop();
    service.assert_judged(&stop, "drained, warning slow-stop-command");
    let time = |text: &str| humantime::parse_rfc3339(text).expect("a time");
    let since = time(stop.stopping_since.as_ref().expect("the start of the unit's stop"));
    let hidden = time(&stop.time).duration_since(since).expect("a start before the signal");
    assert!(hidden.as_secs_f64() > f64::from(SHORT - 1), "{hidden:?}");
}

#[test]
fn an_extended_timeout_is_no_error() {
    let service = unit("-p NotifyAccess=main").grace(SHORT);
    let mut server = service.start("--notify EXTEND_TIMEOUT_USEC=600000000 --drain-until DONE");
    let _client = service.begin_stop(&mut server);
    guest::await_finding(server.pid, Severity::Warning, "grace-overrun");
    pause("2s");
    service.finish_drain();
    service.assert_judged(&server.stop(), "drained, warning grace-overrun");
}

#[test]
fn a_timeout_that_ends_in_sigabrt_is_no_crash() {
    let service = unit("-p TimeoutStopFailureMode=abort -p LimitCORE=0").grace(SHORT);
    let server = service.start("--drain forever");
    service.stop();
    let stop = server.stop();
    service.assert_judged(&stop, &format!("{}, error grace-overrun", stop.ending));
    assert_eq!(exit_signal(&stop), Some("SIGABRT"));
}

#[test]
fn a_watchdog() {
    let service = unit(&format!("-p WatchdogSec={SHORT} -p LimitCORE=0"));
    let server = service.start("");
    let stop = server.stop();
    assert_eq!((findings(&stop), exit_signal(&stop)), (vec!["watchdog-abort"], Some("SIGABRT")));
    assert_eq!(stop.process.service, Some(service.label()));
}

#[test]
fn the_timeout_does_not_bind_an_operators_kill() {
    let service = unit("").grace(1);
    let server = service.start("--drain 3s");
    send(SIGTERM, server.pid);
    let stop = server.stop();
    assert_eq!([stop.verdict(), grace(&stop)], ["drained", "30 s by assumed"]);
    assert_eq!(stop.process.service, Some(service.label()));
}
