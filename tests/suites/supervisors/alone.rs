//! The tests that would disturb the others, or need them to have run. They run last, one at a time.

use std::{
    fs,
    time::{Duration, Instant},
};

use signal_trace_tests::{
    Lab, Report,
    Signal::{SIGCONT, SIGSTOP, SIGTERM},
    pause, send,
};

use crate::{
    guest::{self, CAPTURE, SECRET, grace},
    service::Service,
    supervisor::Supervisor::{Docker, Systemd},
};

/// Docker's daemon, stopped for as long as this lives.
struct Frozen(i32);

impl Frozen {
    fn docker(lab: &Lab) -> Self {
        let pid = lab.run("systemctl show --property MainPID --value docker");
        let pid = pid.trim().parse().expect("a pid");
        send(SIGSTOP, pid);
        Self(pid)
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        send(SIGCONT, self.0);
    }
}

/// Asserts that a Docker which `sabotage` keeps the tool from costs a container's name and grace,
/// and nothing else.
fn assert_does_without_docker<T>(environment: &str, sabotage: impl FnOnce(&Lab) -> T) {
    let [container, unit] = [Docker, Systemd].map(Service::untraced);
    let (inside, native) = (container.start("--drain 200ms"), unit.start(""));
    let lab = &container.lab;
    let _sabotage = sabotage(lab);
    let tool = format!("env {environment} signal-trace --json --record capture.jsonl");
    let mut trace = lab.command(&tool).trace();
    send(SIGTERM, inside.pid);
    unit.stop();

    let stop = trace.stop(inside.pid);
    assert_eq!([stop.verdict(), grace(&stop)], ["drained", "30 s by assumed"]);
    assert_eq!(stop.process.container_id.map(|id| id.len()), Some(64));
    unit.assert_judged(&trace.stop(native.pid), "drained");
    trace.wait_for("word of Docker", |report| report.unreached.first().cloned());
    let Report { unreached, lost, .. } = trace.end();
    assert_eq!((unreached, lost), (["docker".into()].into(), 0));

    let report = lab.run("signal-trace report capture.jsonl").to_lowercase();
    assert!(
        report.lines().any(|line| line.contains("docker") && line.contains("reach")),
        "{report}"
    );
}

#[test]
fn a_docker_that_hangs() {
    assert_does_without_docker("", Frozen::docker);
}

#[test]
fn a_docker_that_is_absent() {
    assert_does_without_docker("DOCKER_HOST=unix:///run/no-docker.sock", |_| ());
}

#[test]
fn a_step_of_the_wall_clock_changes_no_drain_time() {
    const HOUR: Duration = Duration::from_hours(1);
    let lab = guest::lab();
    let mut servers = [0, 1].map(|turn| lab.start(&format!("server --drain-until done{turn}")));
    let [first, second] = [0, 1].map(|turn| servers[turn].pid());
    let options = format!("--grace 10m --record c.jsonl --pid {first} --pid {second}");
    let mut trace = lab.watch(&options);

    for (turn, (server, offset)) in servers.iter_mut().zip(["+2 hours", "-2 hours"]).enumerate() {
        let before = Instant::now();
        server.signal(SIGTERM);
        let asked = Instant::now();
        trace.wait_for("the request", |report| report.received(server.pid()).pop());
        lab.run(&format!("date --set '{offset}'"));
        pause("600ms");
        let least = asked.elapsed();
        lab.write(&format!("done{turn}"), "");
        server.wait();
        let most = before.elapsed() + Duration::from_millis(1);

        let stop = trace.stop(server.pid());
        assert_eq!(stop.verdict(), "drained");
        let drain = Duration::from_secs_f64(stop.drain_s.expect("a drain"));
        assert!(least <= drain && drain <= most, "{drain:?} is not from {least:?} to {most:?}");
    }

    let report = trace.end();
    let apart = |report: &Report| {
        let began = |pid| humantime::parse_rfc3339(&report.stop(pid).time).expect("a time");
        began(second).duration_since(began(first)).expect("a later time")
    };
    assert!(apart(&report) > HOUR, "the tool saw no step");

    // A replay knows that the clock was put back, and so corrects the times in between.
    let replay = Report::parse(&lab.run("signal-trace replay --json c.jsonl"));
    assert!(apart(&replay) < HOUR, "the replay corrected nothing");
    let timeless = |report: &Report| {
        lab.write("verdicts", &report.verdicts().join("\n"));
        lab.run(r#"sed -E 's/"[0-9-]{10}T[0-9:.]{15}Z"/TIME/g' verdicts"#)
    };
    assert_eq!(timeless(&replay), timeless(&report));
}

/// The shared trace has seen the containers of the tests before this one.
#[test]
fn no_environment_value_reaches_a_capture_or_a_report() {
    let lab = guest::lab();
    let captured = fs::read_to_string(CAPTURE).expect("the capture of the other tests");
    let reports = ["text", "json", "markdown", "html", "junit"]
        .map(|format| lab.run(&format!("signal-trace report {CAPTURE} --format {format}")));
    for output in reports.iter().chain([&captured]) {
        assert!(output.contains("-guest"), "no pod in {output}");
        assert!(!output.contains(SECRET));
    }
}
