//! What ECS and Swarm do differently, on a Docker of the test's own that has the cgroupfs driver.

use std::path::Path;

use signal_trace_tests::{Lab, Process, until};

use crate::{
    guest::{self, grace},
    service::Service,
    supervisor::{IMAGE, QUICKLY, Supervisor::Docker},
};

/// Starts the daemon, and returns it with the assignment that sends a client to it.
fn daemon(lab: &Lab) -> (Process, String) {
    let home = format!("/run/{}", Lab::unique("docker"));
    let daemon = lab.command(&format!(
        "dockerd --host unix://{home}.sock --data-root /var/tmp{home} --exec-root {home} \
         --pidfile {home}.pid --containerd /run/containerd/containerd.sock \
         --containerd-namespace second --exec-opt native.cgroupdriver=cgroupfs --log-level fatal"
    ));
    let (daemon, host) = (daemon.spawn(), format!("DOCKER_HOST=unix://{home}.sock"));
    until("Docker to listen", || Path::new(&format!("{home}.sock")).exists());
    lab.run(&format!("env {host} docker import /root/image.tar {IMAGE}"));
    (daemon, host)
}

#[test]
fn a_grace_that_comes_only_with_the_stop_is_not_called_known() {
    let service = Service::untraced(Docker);
    let (lab, name) = (&service.lab, &service.name);
    let (folder, server) = (lab.directory().display(), service.fixture("--drain 9s"));
    let (mut daemon, host) = guest::in_turn(|| daemon(lab));
    let docker = |arguments: String| lab.run(&format!("env {host} docker {arguments}"));
    let tool = format!("env {host} signal-trace --json --container {name}* --metrics 9471");
    let mut trace = guest::in_turn(|| lab.command(&tool).trace());

    let (task, replica) = guest::in_turn(|| {
        docker(format!(
            "run --detach {QUICKLY} --name {name} --cgroup-parent /ecs/task -v {folder}:{folder} {IMAGE} {server}"
        ));
        let task = service.next_server();
        docker("swarm init --advertise-addr 127.0.0.1 --listen-addr 127.0.0.1".into());
        docker(format!(
            "service create --detach --name {name}_api --network host --no-resolve-image --stop-grace-period 30s \
             --mount type=bind,source={folder},target={folder} {IMAGE} {server}"
        ));
        (task, service.next_server())
    });
    docker(format!("service rm {name}_api"));
    docker(format!("stop -t 30 {name}"));

    let stops = [task.pid, replica.pid].map(|pid| trace.stop(pid));
    for stop in &stops {
        assert_eq!([stop.verdict(), grace(stop)], ["drained", "30 s by assumed"], "{stop:?}");
    }
    assert_eq!(stops[0].process.container.as_ref(), Some(name));
    let label = format!(r#"signal_trace_stops_total{{service="{name}_api","#);
    until("the replica to be counted under its service", || {
        lab.run("curl -s localhost:9471/metrics").contains(&label)
    });
    trace.end();
    docker("swarm leave --force".into());
    daemon.terminate();
}
