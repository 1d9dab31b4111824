//! Services: what a supervisor calls a group of processes, and the terms on which it stops them.

use std::{fmt, ops::RangeInclusive, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Moment, Name, Signal, SignalSet, is_default};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
pub enum Supervisor {
    #[strum(to_string = "systemd")]
    Systemd,
    Docker,
    Podman,
    Kubernetes,
}

/// The programs through which container supervisors send signals, as the kernel names them.
const RUNTIMES: [&str; 7] =
    ["runc", "crun", "youki", "containerd-shim", "crio", "dockerd", "podman"];

impl Supervisor {
    /// Who sends its signals, in a sentence.
    #[must_use]
    pub fn agent(self) -> String {
        if self == Self::Kubernetes { "the kubelet".into() } else { self.to_string() }
    }

    /// Whether its services are containers, whose every process belongs to them.
    #[must_use]
    pub fn runs_containers(self) -> bool {
        match self {
            Self::Systemd => false,
            Self::Docker | Self::Podman | Self::Kubernetes => true,
        }
    }

    /// Whether a service can put off its SIGKILL, as a unit does with `EXTEND_TIMEOUT_USEC`.
    #[must_use]
    pub fn lets_services_extend(self) -> bool {
        self == Self::Systemd
    }

    /// Whether one stop can be given another grace than the service's setting, unseen: by
    /// `docker stop -t`, by `--grace-period`, or by a preStop hook that uses part of it.
    #[must_use]
    pub fn varies_the_grace(self) -> bool {
        self.runs_containers()
    }

    /// Whether a process of this name acts for it.
    #[must_use]
    pub fn acts_through(self, name: &Name) -> bool {
        match self {
            Self::Systemd => name.raw() == "systemd",
            Self::Docker | Self::Podman | Self::Kubernetes => RUNTIMES.contains(&name.raw()),
        }
    }
}

/// A unit or a container.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Service {
    pub supervisor: Supervisor,
    #[serde(flatten)]
    pub names: ServiceNames,
    /// `None` until its supervisor has answered.
    #[serde(default, skip_serializing_if = "is_default")]
    pub terms: Option<Terms>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServiceNames {
    #[serde(skip_serializing_if = "is_default")]
    pub unit: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub container: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub container_id: Option<Name>,
    /// The Compose project.
    #[serde(skip_serializing_if = "is_default")]
    pub compose: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub pod: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub pod_uid: Option<Name>,
    /// How often the kubelet has restarted the container.
    #[serde(skip_serializing_if = "is_default")]
    pub restarts: Option<u32>,
}

/// A supervisor's settings for a service, and how the service stood when they were read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    /// `None` where it waits for ever.
    #[serde(rename = "grace_us", with = "super::time::optional_micros")]
    pub grace: Option<Duration>,
    /// What it asks with.
    pub signal: Option<Signal>,
    /// What it asks with for a restart, where that differs.
    #[serde(skip_serializing_if = "is_default")]
    pub restart_signal: Option<Signal>,
    /// What it may send at the deadline in place of SIGKILL.
    #[serde(skip_serializing_if = "is_default")]
    pub final_signals: SignalSet,
    #[serde(skip_serializing_if = "is_default")]
    pub watchdog: Option<Signal>,
    /// The pid of a unit's main process, or of a container's init.
    #[serde(skip_serializing_if = "is_default")]
    pub main: Option<u32>,
    /// An `ExecStop` or a preStop hook runs before the signal.
    #[serde(skip_serializing_if = "is_default")]
    pub stop_command: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub kill_mode: KillMode,
    /// A SIGHUP follows the stop signal.
    #[serde(skip_serializing_if = "is_default")]
    pub hangs_up: bool,
    /// `ExecReload` sends the main process a SIGHUP.
    #[serde(skip_serializing_if = "is_default")]
    pub reloads_with_hangup: bool,
    /// The exit codes that a unit counts as success, besides 0.
    #[serde(skip_serializing_if = "is_default")]
    pub success: Vec<u8>,
    /// A time through which a unit is known to have been active.
    #[serde(skip_serializing_if = "is_default")]
    pub active: Option<RangeInclusive<Moment>>,
    /// When a unit last began to stop.
    #[serde(skip_serializing_if = "is_default")]
    pub stopping: Option<Moment>,
    /// When that was complete.
    #[serde(skip_serializing_if = "is_default")]
    pub stopped: Option<Moment>,
}

/// Which of a service's processes its supervisor signals, in systemd's words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum KillMode {
    ControlGroup,
    /// The main process is asked, and the rest are killed after it, as in a container.
    #[default]
    Mixed,
    /// The rest are meant to outlive it.
    Process,
    None,
}

impl Terms {
    /// All that its supervisor asks with.
    #[must_use]
    pub fn signals(&self) -> SignalSet {
        self.signal.into_iter().chain(self.restart_signal).collect()
    }

    /// Whether its supervisor can begin or end a stop with `signal`.
    #[must_use]
    pub fn mentions(&self, signal: Signal) -> bool {
        (self.signals() | self.final_signals).contains(signal) || self.watchdog == Some(signal)
    }
}

impl Service {
    /// The pid of its main process, once that is known.
    #[must_use]
    pub fn main(&self) -> Option<u32> {
        self.terms.as_ref()?.main
    }

    /// Whether a process is its main one. `ns_pid` is the process's pid inside its container.
    #[must_use]
    pub fn is_main(&self, pid: u32, ns_pid: Option<u32>) -> bool {
        match self.main() {
            Some(main) => main == pid,
            // A pod's sandbox has no name, and is killed unasked whenever the pod ends.
            None if self.supervisor == Supervisor::Kubernetes && self.terms.is_none() => false,
            None => self.supervisor.runs_containers() && ns_pid == Some(1),
        }
    }
}

impl ServiceNames {
    /// Its name across rollouts: "shop/api web" for "shop/api-7d9f6c5b8-x2kqv web".
    #[must_use]
    pub fn workload(&self) -> Name {
        let pod = self.pod.as_ref().map(|pod| without_generated_suffixes(pod.raw()).into());
        // Each pod has a sandbox with no name, and each connection to a socket may have a unit.
        let container =
            self.container.clone().or(self.container_id.as_ref().map(|_| "(unnamed)".into()));
        let unit = self.unit.as_ref().map(|unit| match unit.raw().split_once('@') {
            Some((template, instance)) if is_a_connection(instance) => {
                format!("{template}@.service").as_str().into()
            }
            _ => unit.clone(),
        });
        Self { unit, container, pod, ..self.clone() }.to_string().as_str().into()
    }
}

/// systemd names such an instance with a count, and then the peer.
fn is_a_connection(instance: &str) -> bool {
    instance.split_once('-').is_some_and(|(count, _)| count.parse::<u32>().is_ok())
        && instance.matches('-').count() > 1
}

/// Controllers end a pod's name with five random letters. Before those, a Deployment puts the hash
/// of its template and a cron job its minute.
fn without_generated_suffixes(pod: &str) -> &str {
    fn strip<'a>(name: &'a str, lengths: RangeInclusive<usize>, letters: &str) -> Option<&'a str> {
        let (stem, last) = name.rsplit_once('-')?;
        (lengths.contains(&last.len()) && last.chars().all(|it| letters.contains(it)))
            .then_some(stem)
    }
    let Some(owner) = strip(pod, 5..=5, "bcdfghjklmnpqrstvwxz2456789") else {
        return pod;
    };
    strip(owner, 6..=10, "456789bcdf").or(strip(owner, 8..=8, "0123456789")).unwrap_or(owner)
}

/// "queued.service", "web", or "shop/api-7d9f web".
impl fmt::Display for ServiceNames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let (Some(namespace), Some(pod)) = (&self.namespace, &self.pod) {
            write!(f, "{namespace}/{pod} ")?;
        }
        match (self.container.as_ref().or(self.unit.as_ref()), &self.container_id) {
            (Some(name), _) => name.fmt(f),
            (None, Some(id)) => write!(f, "container {:.12}", id.to_string()),
            (None, None) => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workload_outlasts_its_pods() {
        for (pod, workload) in [
            ("api-7d9f6c5b8-x2kqv", "shop/api web"),
            ("nightly-backup-29981520-w8m4z", "shop/nightly-backup web"),
            ("node-dns-x2kqv", "shop/node-dns web"),
            ("db-0", "shop/db-0 web"),
            ("kube-proxy", "shop/kube-proxy web"),
        ] {
            let [namespace, pod, container] = ["shop", pod, "web"].map(|name| Some(name.into()));
            let names = ServiceNames { container, pod, namespace, ..ServiceNames::default() };
            assert_eq!(names.workload().raw(), workload);
        }
    }

    #[test]
    fn what_comes_and_goes_with_each_use_is_one_workload() {
        let unit =
            |name: &str| ServiceNames { unit: Some(name.into()), ..Default::default() }.workload();
        assert_eq!(unit("sshd@7-10.0.0.1:22-10.0.0.9:5110.service").raw(), "sshd@.service");
        assert_eq!(unit("queue@7.service").raw(), "queue@7.service");
        let sandbox = ServiceNames { container_id: Some("3f4e".into()), ..Default::default() };
        assert_eq!(sandbox.workload().raw(), "(unnamed)");
    }
}
