//! Services: what a supervisor calls a group of processes, and the terms on which it stops them.

use std::{fmt, ops::RangeInclusive, time::Duration};

use serde::{Deserialize, Serialize};

use signal_trace_ebpf::runtimes;

use super::{Moment, Name, Sender, Signal, SignalSet, is_default, time::optional_micros};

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

/// The programs that run a runtime to signal a container, or do so themselves, as the kernel names them.
const ENGINES: [&str; 4] = ["containerd-shim", "crio", "dockerd", "podman"];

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
    /// `docker stop -t`, by `--grace-period`, or by an HTTP preStop hook that uses part of it.
    #[must_use]
    pub fn varies_the_grace(self) -> bool {
        self.runs_containers()
    }

    /// Whether `sender` acts for it.
    #[must_use]
    pub fn acts_through(self, sender: &Sender) -> bool {
        if !self.runs_containers() {
            return is_systemd(&sender.name);
        }
        let is_engine = |name: &Name| ENGINES.contains(&name.raw());
        let start =
            sender.name.raw().bytes().take(8).rev().fold(0, |it, byte| it << 8 | u64::from(byte));
        is_engine(&sender.name)
            || runtimes::is_known(start)
            || (runtimes::is_nameless(start) && sender.run_by.as_ref().is_some_and(is_engine))
    }
}

/// Whether a process of this name is the system's manager, or a user's.
#[must_use]
pub fn is_systemd(name: &Name) -> bool {
    name.raw() == "systemd"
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
#[expect(clippy::struct_excessive_bools, reason = "they are independent settings")]
pub struct Terms {
    /// `None` where it waits for ever, or `grace_unknown`.
    #[serde(rename = "grace_us", with = "optional_micros")]
    pub grace: Option<Duration>,
    /// It keeps no grace for the service: whoever orders a stop chooses one.
    #[serde(skip_serializing_if = "is_default")]
    pub grace_unknown: bool,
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
    /// How long a preStop hook sleeps, or was seen to run.
    #[serde(rename = "hook_us", with = "optional_micros", skip_serializing_if = "is_default")]
    pub hook: Option<Duration>,
    /// How long its pod had been stopping when it was asked, where it waited for other containers.
    #[serde(rename = "waited_us", with = "optional_micros", skip_serializing_if = "is_default")]
    pub waited: Option<Duration>,
    #[serde(skip_serializing_if = "is_default")]
    pub kill_mode: KillMode,
    /// A SIGHUP follows the stop signal.
    #[serde(skip_serializing_if = "is_default")]
    pub hangs_up: bool,
    /// `ExecReload` sends the main process a SIGHUP.
    #[serde(skip_serializing_if = "is_default")]
    pub reloads_with_hangup: bool,
    /// What systemd itself sends to reload a unit of `Type=notify-reload`.
    #[serde(skip_serializing_if = "is_default")]
    pub reload_signal: Option<Signal>,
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
    /// The kubelet leaves a container this long after its signal, whatever has gone before.
    pub const KUBELETS_LEAST: Duration = Duration::from_secs(2);

    /// The signals that a reload sends its main process.
    pub fn reload_signals(&self) -> impl Iterator<Item = Signal> {
        self.reload_signal.into_iter().chain(self.reloads_with_hangup.then_some(Signal::HUP))
    }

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
    fn a_runtime_with_no_name_is_known_by_who_ran_it() {
        let acts = |name: &str, run_by: &str| {
            let sender =
                Sender { name: name.into(), run_by: Some(run_by.into()), ..Sender::default() };
            Supervisor::Podman.acts_through(&sender)
        };
        for name in ["3", "17", "memfd:crun_clon"] {
            assert_eq!(
                [acts(name, "podman"), acts(name, "crio"), acts(name, "bash")],
                [true, true, false]
            );
        }
        assert!(acts("youki", "bash") && acts("crun", "bash"));
        // What is run inside a container is the shim's child too.
        for name in ["kill", "7z", "crunch", ""] {
            assert!(!acts(name, "containerd-shim"), "{name}");
        }
    }
}
