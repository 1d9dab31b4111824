//! What is particular to containers.

use std::fs;

use serde_json::json;
use signal_trace_tests::{programs, report::Stop, until};

use crate::{
    guest::{self, grace},
    service::{AMPLE, SHORT, Service},
    supervisor::{
        IMAGE, QUICKLY,
        Supervisor::{Docker, Kubernetes, Podman, Systemd},
    },
};

fn killed_after(stop: &Stop) -> f64 {
    stop.grace.as_ref().and_then(|grace| grace.killed_after_s).expect("an early SIGKILL")
}

#[test]
fn docker_stop_with_a_shorter_time() {
    let service = Service::under(Docker);
    let server = service.start("--drain forever");
    service.order(&format!("stop -t {SHORT}"));
    let stop = server.stop();
    service.assert_judged(&stop, "killed, error grace-overrun");
    assert!((killed_after(&stop) - stop.drain_s.expect("a drain")).abs() < 2.0);
    assert!((4.0..f64::from(AMPLE / 2)).contains(&killed_after(&stop)));
}

#[test]
fn a_runtime_that_runs_from_a_descriptor_is_still_the_supervisor() {
    let mut service = Service::under(Podman).grace(SHORT);
    // A crun that could be overwritten runs a copy of itself, which is called "3" or "memfd:crun_clon".
    // Debian 12's keeps the name of its file, so that is such a name too.
    service.lab.run("cp /usr/bin/crun 3");
    service.options = format!("--runtime {}/3", service.lab.directory().display());
    let server = service.start("--drain forever");
    service.stop();
    let stop = server.stop();
    service.assert_judged(&stop, "killed, error grace-overrun");
    let name = &stop.signals[0].from.as_ref().expect("a sender").name;
    assert!(name.starts_with("memfd:") || name.parse::<u8>().is_ok(), "{name}");
}

#[test]
fn a_shell_entry_point_as_pid_1() {
    let service = Service::under(Docker).grace(SHORT);
    let server = service.start_command(&format!("sh -c '{}; true'", service.fixture("")));
    let shell = service.pid();
    service.stop();
    let stop = guest::stop_of(shell);
    assert!(stop.verdict().contains("error stop-ignored"), "{stop:?}");
    service.assert_judged(&stop, &stop.verdict());
    assert_eq!(stop.signals[0].outline(), "SIGTERM shielded");
    assert_eq!(server.stop().signals[0].cause.as_deref(), Some("namespace-exit"));
}

#[test]
fn a_hung_go_service_is_named_to_its_line() {
    let options = "--user 65534 -v /opt/guest/orders:/bin/orders:ro";
    let service = Service::under(Docker).grace(SHORT).with(options);
    guest::in_turn(|| service.lab.run(&Docker.start(&service, "orders mutex")));
    until("it to be ready", || service.order("logs").contains("ready"));
    let pid = service.pid();
    service.stop();
    let stop = guest::stop_of(pid);
    service.assert_judged(&stop, "killed, error grace-overrun");
    assert!(stop.findings[0].message.contains("store.(*Client).Close (store.go:"), "{stop:?}");
    let holder = "example.com/orders/store.(*Client).Query";
    assert!(stop.functions().contains(&holder), "{stop:?}");
}

#[test]
fn an_oom_kill_is_told_from_a_timeout_though_both_exit_137() {
    let greedy = Service::under(Docker).with("--memory 24m");
    let slow = Service::under(Docker).grace(SHORT);
    for (service, behaviour, verdict) in [
        (greedy, "--then allocate", "oom-killed, error oom-killed"),
        (slow, "--drain forever", "killed, error grace-overrun"),
    ] {
        let server = service.start(behaviour);
        service.stop();
        service.assert_judged(&server.stop(), verdict);
        assert_eq!(service.order("wait").trim(), "137");
    }
}

/// Brings a stack of two services up, and down under the tool, which must exit with `status`.
fn gate_a_stack(api: &str, api_grace: u32, status: i32) -> Vec<String> {
    let stack = Service::untraced(Docker);
    let (project, lab) = (&stack.name, stack.lab.directory().display());
    let member = |behaviour, grace| {
        json!({
            "image": IMAGE,
            "network_mode": "host",
            "security_opt": ["seccomp=unconfined"],
            "volumes": [format!("{lab}:{lab}")],
            "command": stack.fixture(behaviour),
            "stop_grace_period": format!("{grace}s"),
        })
    };
    let services = json!({"api": member(api, api_grace), "db": member("", AMPLE)});
    stack.lab.write("compose.yaml", &json!({"name": project, "services": services}).to_string());
    guest::in_turn(|| stack.lab.run("docker compose up --detach"));
    let servers = [stack.next_server(), stack.next_server()];

    let gate = format!("--compose {project} --fail-on error -- docker compose down");
    let report = stack.lab.watch(&gate).ends_with(status);
    let outline = |stop: &Stop| {
        assert_eq!(stop.process.compose.as_ref(), Some(project));
        let container = stop.process.container.as_ref().expect("a name").replace(project, "");
        format!("{container}: {}; {}", stop.verdict(), grace(stop))
    };
    let mut stops = servers.map(|server| outline(report.stop(server.pid))).to_vec();
    stops.sort();
    stops
}

#[test]
fn a_compose_stack_that_stops_well_passes_the_gate() {
    assert_eq!(
        gate_a_stack("--drain 200ms", 100, 0),
        ["-api-1: drained; 100 s by docker", "-db-1: drained; 120 s by docker"]
    );
}

#[test]
fn a_compose_stack_with_an_overrun_fails_it() {
    assert_eq!(
        gate_a_stack("--drain forever", 7, 1),
        ["-api-1: killed, error grace-overrun; 7 s by docker", "-db-1: drained; 120 s by docker"]
    );
}

/// As `kubectl debug node --profile=sysadmin` gives, and with no socket mounted.
#[test]
fn from_a_privileged_container_in_the_hosts_pid_namespace() {
    let services = [Systemd, Docker, Kubernetes].map(Service::untraced);
    let servers = services.each_ref().map(|service| service.start("--drain 200ms"));
    let (lab, tool) = (&services[0].lab, fs::canonicalize(programs::tool()).expect("the tool"));
    let inside = format!(
        "docker run --rm {QUICKLY} --privileged --pid host -v {}:/bin/signal-trace:ro \
         {IMAGE} signal-trace --json",
        tool.display()
    );
    let mut trace = guest::in_turn(|| lab.command(&inside).trace());
    for (service, server) in services.iter().zip(servers) {
        service.stop();
        service.assert_judged(&trace.stop(server.pid), "drained");
    }
    trace.end();
}
