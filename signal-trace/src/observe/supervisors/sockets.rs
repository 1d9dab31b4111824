//! Finds a supervisor's socket.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};

use super::Place;
use crate::{model::Supervisor, observe::host};

/// Docker's own containerd has no CRI, so containerd's usual socket comes last.
const CRI: [&str; 6] = [
    "run/k3s/containerd/containerd.sock",
    "run/k0s/containerd.sock",
    "var/snap/microk8s/common/run/containerd.sock",
    "run/crio/crio.sock",
    "run/cri-dockerd.sock",
    "run/containerd/containerd.sock",
];

/// The variable that names a supervisor's endpoint, as its own tools read it.
pub(super) fn configured(supervisor: Supervisor) -> Option<String> {
    let variable = match supervisor {
        Supervisor::Systemd => return None,
        Supervisor::Docker => "DOCKER_HOST",
        Supervisor::Podman => "CONTAINER_HOST",
        Supervisor::Kubernetes => "CONTAINER_RUNTIME_ENDPOINT",
    };
    std::env::var(variable).ok().map(|value| value.trim().to_owned()).filter(|it| !it.is_empty())
}

/// Connects to the first of a supervisor's sockets that will have it. The error is the first's.
pub(super) async fn first<T>(
    place: &Place,
    connect: impl AsyncFn(PathBuf) -> Result<T>,
) -> Result<T> {
    let mut first_error = None;
    for socket in candidates(place)? {
        let context = format!("cannot connect to {}", socket.display());
        match connect(socket).await.context(context) {
            Ok(connection) => return Ok(connection),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    Err(first_error.unwrap_or_else(|| {
        anyhow::anyhow!(match place.supervisor {
            Supervisor::Systemd => "its socket was not found",
            Supervisor::Docker => "its socket was not found; DOCKER_HOST can name it",
            Supervisor::Podman => "its socket was not found; enable podman.socket",
            Supervisor::Kubernetes => {
                "no CRI socket was found; CONTAINER_RUNTIME_ENDPOINT can name it"
            }
        })
    }))
}

pub(super) fn candidates(place: &Place) -> Result<Vec<PathBuf>> {
    if let Some(endpoint) = configured(place.supervisor) {
        return match endpoint.strip_prefix("unix://").unwrap_or(&endpoint) {
            path if path.contains("://") => bail!("its endpoint is set to no socket on this host"),
            path => Ok(vec![path.into()]),
        };
    }
    let run = place.user.map_or("run".into(), |user| format!("run/user/{user}"));
    let within = |name: &str| format!("{run}/{name}");
    let paths = match place.supervisor {
        // Only root may use the system manager's own socket.
        Supervisor::Systemd => vec![within("systemd/private"), within("dbus/system_bus_socket")],
        Supervisor::Docker => vec![within("docker.sock")],
        Supervisor::Podman => vec![within("podman/podman.sock")],
        Supervisor::Kubernetes => CRI.map(String::from).into(),
    };
    let roots = [Path::new("/"), Path::new(host::ROOT)];
    let sockets = paths.iter().flat_map(|path| roots.map(|root| root.join(path)));
    Ok(sockets.filter(|socket| socket.exists()).collect())
}
