//! The cluster, with the shipped `DaemonSet` on it. What the manual gives a command for is done by that command.

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Value, json};
use signal_trace_tests::{Lab, Launch, eventually, report::Stop};

use crate::{
    guest,
    service::{Server, Service},
    shipped,
    supervisor::IMAGE,
};

const MANUAL: [&str; 2] =
    [include_str!("../../../../docs/fleets.md"), include_str!("../../../../docs/supervisors.md")];

/// The `DaemonSet`'s one pod.
pub struct Recorder {
    pod: String,
    pub image: String,
}

pub static RECORDER: LazyLock<Recorder> = LazyLock::new(|| {
    let lab = guest::lab();
    let image = shipped::build_image(&lab);
    run(&lab, &from_manual("apply -f"));
    run(&lab, "-n kube-system rollout status daemonset/signal-trace");
    Recorder {
        pod: run(&lab, "-n kube-system get pods -o jsonpath={.items[0].metadata.name}"),
        image,
    }
});

impl Recorder {
    /// The report as a person reads it, or in the format that `options` choose.
    pub fn report(&self, lab: &Lab, options: &str) -> String {
        let exec = from_manual("-n kube-system exec").replace("signal-trace-x7k2p", &self.pod);
        run(lab, &format!("{exec} {options}"))
    }

    /// Waits for the final verdict on a server.
    #[track_caller]
    pub fn stop_of(&self, lab: &Lab, server: &Server) -> Stop {
        #[derive(Deserialize)]
        struct Postmortem {
            stops: Vec<Stop>,
        }
        eventually(format_args!("the stop of {}", server.pid), || {
            let report = serde_json::from_str(&self.report(lab, "--format json"));
            let Postmortem { stops } = report.expect("a report");
            stops.into_iter().find(|stop| stop.process.pid == server.pid && stop.exit.is_some())
        })
    }
}

/// The arguments of the manual's `kubectl` command that begins with these.
pub fn from_manual(first: &str) -> String {
    let lines = MANUAL.iter().flat_map(|page| page.lines());
    let mut commands = lines.filter_map(|line| line.strip_prefix("kubectl "));
    commands.find(|it| it.starts_with(first)).expect("such a command in the manual").into()
}

pub fn command<'a>(lab: &'a Lab, arguments: &str) -> Launch<'a> {
    // Its configuration and its caches are there.
    lab.command(&format!("kubectl {arguments}")).with(|command| command.env("HOME", "/root"))
}

#[track_caller]
pub fn run(lab: &Lab, arguments: &str) -> String {
    command(lab, arguments).finish().success()
}

/// Creates an object in the namespace `shop`, under the service's name.
pub fn create(service: &Service, version: &str, kind: &str, spec: &Value) {
    LazyLock::force(&RECORDER);
    let metadata = json!({"namespace": "shop", "name": service.name});
    let object = json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec});
    service.lab.write("object.json", &object.to_string());
    run(&service.lab, "create --validate=false -f object.json");
}

/// The specification of a pod, with a network of its own.
pub fn pod(service: &Service, containers: &[Value]) -> Value {
    json!({
        "terminationGracePeriodSeconds": service.grace,
        "volumes": [{"name": "lab", "hostPath": {"path": service.lab.directory()}}],
        "containers": containers,
    })
}

/// A container that runs the fixture.
pub fn container(service: &Service, name: &str, behaviour: &str) -> Value {
    json!({
        "name": name,
        "image": IMAGE,
        "imagePullPolicy": "Never",
        "command": shlex::split(&service.fixture(behaviour)),
        "volumeMounts": [{"name": "lab", "mountPath": service.lab.directory()}],
    })
}
