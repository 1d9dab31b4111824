//! Reads from a cgroup's path who supervises its processes.

use crate::model::{Service, ServiceNames, Supervisor};

/// Whom to ask about a service, and by what name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub supervisor: Supervisor,
    /// A unit's name, or a container's id.
    pub id: String,
    /// The user whose own manager or engine it is.
    pub user: Option<u32>,
    /// The path has a container's id and no engine's name, so Docker may not be there to ask.
    pub is_a_guess: bool,
}

impl Place {
    /// The innermost container, or else the innermost unit. A container's scope is a unit too, but
    /// its timeout is not the one in force.
    pub fn of(path: &str) -> Option<Self> {
        let levels: Vec<_> = path.split('/').filter(|level| !level.is_empty()).collect();
        let from_the_leaf = || (0..levels.len()).rev().map(|at| (&levels[..at], levels[at]));
        let place = |above: &[&str], supervisor, id: &str| Self {
            supervisor,
            id: id.into(),
            user: above.iter().rev().find_map(|level| user_manager(level)),
            is_a_guess: supervisor == Supervisor::Docker && !path.contains("docker"),
        };
        let container = from_the_leaf().find_map(|(above, level)| {
            container(above, level).map(|(supervisor, id)| place(above, supervisor, id))
        });
        container.or_else(|| {
            // Below anything else, a unit is that of another systemd, such as an LXC guest's.
            let is_managed =
                |level: &&str| has_suffix(level, "slice") || user_manager(level).is_some();
            let mut units = from_the_leaf().filter(|(above, _)| above.iter().all(is_managed));
            units.find_map(|(above, level)| Some(place(above, Supervisor::Systemd, unit(level)?)))
        })
    }

    pub fn is_scope(&self) -> bool {
        has_suffix(&self.id, "scope")
    }

    /// What is known before its supervisor answers.
    pub fn service(&self) -> Service {
        let id = Some(self.id.as_str().into());
        let names = match self.supervisor {
            Supervisor::Systemd => ServiceNames { unit: id, ..ServiceNames::default() },
            _ => ServiceNames { container_id: id, ..ServiceNames::default() },
        };
        Service { supervisor: self.supervisor, names, terms: None }
    }
}

pub fn is_a_container_id(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn container<'a>(above: &[&str], level: &'a str) -> Option<(Supervisor, &'a str)> {
    let name = level.strip_suffix(".scope").unwrap_or(level);
    // A runtime with the cgroupfs driver keeps a kubelet's `SLICE:cri-containerd:ID` as one name.
    let (prefix, id) = name.rsplit_once(['-', ':']).unwrap_or(("", name));
    if !is_a_container_id(id) {
        return None;
    }
    let in_pod = above.iter().chain([&prefix]).any(|level| level.contains("kubepods"));
    let supervisor = match prefix {
        _ if prefix.ends_with("conmon") => return None,
        _ if in_pod => Supervisor::Kubernetes,
        "libpod" | "libpod-payload" => Supervisor::Podman,
        // Under the cgroupfs driver, the parent is whatever ECS or `--cgroup-parent` says.
        "docker" | "" => Supervisor::Docker,
        _ => return None,
    };
    Some((supervisor, id))
}

fn unit(level: &str) -> Option<&str> {
    // systemd puts `_` before a name that a controller's files could clash with.
    let name = level.strip_prefix('_').unwrap_or(level);
    // `init.scope` holds the manager itself.
    ((has_suffix(name, "service") || has_suffix(name, "scope")) && name != "init.scope")
        .then_some(name)
}

fn has_suffix(name: &str, kind: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, suffix)| suffix == kind)
}

fn user_manager(level: &str) -> Option<u32> {
    level.strip_prefix("user@")?.strip_suffix(".service")?.parse().ok()
}

#[cfg(test)]
mod tests {
    use Supervisor::{Docker, Kubernetes, Podman, Systemd};

    use super::*;

    const ID: &str = "3f4e8a1c9b7d2e605f4e8a1c9b7d2e603f4e8a1c9b7d2e605f4e8a1c9b7d2e60";
    const POD: &str =
        "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod0b1e_77c2.slice";

    fn place(path: &str) -> Option<(Supervisor, String, Option<u32>)> {
        let Place { supervisor, id, user, .. } =
            Place::of(&path.replace("ID", ID).replace("POD", POD))?;
        Some((supervisor, id.replace(ID, "ID"), user))
    }

    #[test]
    fn containers_are_found_under_either_driver_and_either_version() {
        for (path, supervisor) in [
            ("/system.slice/docker-ID.scope", Docker),
            ("/docker/ID", Docker),
            ("/ecs/8d1f0c6b2a7e4935b0c4e1d7a9f36258/ID", Docker),
            ("/jobs/ID", Docker),
            ("/docker/ID/system.slice/inner.service", Docker),
            ("/machine.slice/libpod-ID.scope/container", Podman),
            ("/system.slice/web.service/libpod-payload-ID", Podman),
            ("/libpod_parent/libpod-ID", Podman),
            ("POD/cri-containerd-ID.scope", Kubernetes),
            ("POD/crio-ID.scope", Kubernetes),
            ("POD/crio-ID.scope/container", Kubernetes),
            ("POD/docker-ID.scope", Kubernetes),
            ("/kubepods/besteffort/pod0b1e-77c2/ID", Kubernetes),
            ("/kubepods/burstable/pod0b1e-77c2/crio-ID", Kubernetes),
            (
                "/system.slice/containerd.service/kubepods-pod0b1e.slice:cri-containerd:ID",
                Kubernetes,
            ),
        ] {
            assert_eq!(place(path), Some((supervisor, "ID".into(), None)), "{path}");
        }
    }

    #[test]
    fn a_monitor_is_not_its_container() {
        for (path, unit) in [
            ("/machine.slice/libpod-conmon-ID.scope", "libpod-conmon-ID.scope"),
            ("POD/crio-conmon-ID.scope", "crio-conmon-ID.scope"),
        ] {
            assert_eq!(place(path), Some((Systemd, unit.into(), None)));
        }
        assert_eq!(place("/libpod_parent/conmon"), None);
    }

    #[test]
    fn the_innermost_unit_is_taken_with_its_manager() {
        let user = "/user.slice/user-1000.slice/user@1000.service";
        for (path, unit, manager) in [
            ("/system.slice/queued.service", "queued.service", None),
            ("/system.slice/systemd-udevd.service/udev", "systemd-udevd.service", None),
            ("/system.slice/system-getty.slice/getty@tty1.service", "getty@tty1.service", None),
            ("/system.slice/_memory.service", "memory.service", None),
            ("/machine.slice/box.service/payload/system.slice/nginx.service", "box.service", None),
            (&format!("{user}/init.scope"), "user@1000.service", None),
            (&format!("{user}/app.slice/sync.service"), "sync.service", Some(1000)),
        ] {
            assert_eq!(place(path), Some((Systemd, unit.into(), manager)));
        }
        let rootless = format!("{user}/user.slice/libpod-ID.scope/container");
        assert_eq!(place(&rootless), Some((Podman, "ID".into(), Some(1000))));
        for path in [
            "/",
            "/init.scope",
            "/system.slice",
            "/docker",
            "/jobs/run-ID",
            "/lxc.payload.a/system.slice/nginx.service",
        ] {
            assert_eq!(place(path), None, "{path}");
        }
    }
}
