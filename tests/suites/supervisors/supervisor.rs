//! How each supervisor is told what to do, and how the tool names what it runs.

use std::fs;

use serde_json::json;
use signal_trace_tests::{Signal::SIGTERM, programs};

use crate::{
    guest::{SECRET, TESTER},
    service::Service,
};

pub const IMAGE: &str = "localhost/fixture";
/// A network and a seccomp filter are a third of the time that an emulated container takes to start.
pub const QUICKLY: &str = "--network host --security-opt seccomp=unconfined";
pub const MANIFESTS: &str = "/etc/kubernetes/manifests";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Supervisor {
    Systemd,
    /// The systemd of [`TESTER`].
    UserSystemd,
    Docker,
    Podman,
    Kubernetes,
}

use Supervisor::{Docker, Kubernetes, Podman, Systemd, UserSystemd};

impl Supervisor {
    /// Its name as the source of a grace, which for Docker and Podman is also their command.
    pub fn source(self) -> &'static str {
        match self {
            Systemd | UserSystemd => "systemd",
            Docker => "docker",
            Podman => "podman",
            Kubernetes => "kubernetes",
        }
    }

    /// Where the fixture is for what it runs.
    pub fn server(self) -> String {
        match self {
            Systemd | UserSystemd => programs::fixture().display().to_string(),
            Docker | Podman | Kubernetes => "/bin/server".into(),
        }
    }

    /// The `service` of what it runs under `name`.
    pub fn label(self, name: &str) -> String {
        match self {
            Systemd | UserSystemd => format!("{name}.service"),
            Docker | Podman => name.into(),
            // The kubelet adds the node's name to that of a static pod.
            Kubernetes => format!("shop/{name}-guest web"),
        }
    }

    /// The tool's option that selects it.
    pub fn target(self, name: &str) -> String {
        match self {
            Systemd | UserSystemd => format!("--unit {name}"),
            Docker | Podman => format!("--container {name}"),
            Kubernetes => format!("--pod shop/{name}-*"),
        }
    }

    /// The command line that has it run `command` as `service`.
    pub fn start(self, service: &Service, command: &str) -> String {
        let Service { name, grace, signal, options, .. } = service;
        let lab = service.lab.directory().display();
        match self {
            Systemd | UserSystemd => format!(
                "{} --unit {name} -E SECRET={SECRET} -p TimeoutStopSec={grace} \
                 -p KillSignal={signal} {options} {command}",
                self.client("systemd-run"),
            ),
            Docker | Podman => format!(
                "{} run --detach {QUICKLY} --name {name} -e SECRET={SECRET} -v {lab}:{lab} \
                 --stop-timeout {grace} --stop-signal {signal} {options} {IMAGE} {command}",
                self.source(),
            ),
            Kubernetes => {
                let manifest = service.lab.directory().join(name);
                fs::write(&manifest, pod(service, command).to_string()).expect("a manifest");
                format!("mv {} {MANIFESTS}", manifest.display())
            }
        }
    }

    /// The command line that has it stop what it runs under `name`.
    pub fn stop(self, name: &str) -> String {
        match self {
            Kubernetes => format!("rm {MANIFESTS}/{name}"),
            _ => self.order("stop", name),
        }
    }

    /// The command line for a subcommand of its client. The kubelet has none.
    pub fn order(self, verb: &str, name: &str) -> String {
        match self {
            Systemd | UserSystemd => format!("{} {verb} {name}", self.client("systemctl")),
            _ => format!("{} {verb} {name}", self.source()),
        }
    }

    fn client(self, program: &str) -> String {
        match self {
            UserSystemd => format!(
                "setpriv --reuid {TESTER} --regid {TESTER} --clear-groups \
                 env XDG_RUNTIME_DIR=/run/user/{TESTER} {program} --user"
            ),
            _ => program.into(),
        }
    }
}

fn pod(service: &Service, command: &str) -> serde_json::Value {
    let lab = service.lab.directory();
    let tag = if service.signal == SIGTERM { "latest" } else { service.signal.as_str() };
    let lifecycle = serde_json::from_str(&service.options).unwrap_or(json!({}));
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"namespace": "shop", "name": service.name},
        "spec": {
            "hostNetwork": true,
            "terminationGracePeriodSeconds": service.grace,
            "volumes": [{"name": "lab", "hostPath": {"path": lab}}],
            "containers": [{
                "name": "web",
                "image": format!("{IMAGE}:{tag}"),
                "imagePullPolicy": "Never",
                "command": shlex::split(command),
                "env": [{"name": "SECRET", "value": SECRET}],
                "volumeMounts": [{"name": "lab", "mountPath": lab}],
                "lifecycle": lifecycle,
            }],
        },
    })
}
