//! The targets that only a supervisor can resolve.

use std::fmt;

use globset::GlobMatcher;

use super::{Name, ServiceNames, Supervisor, glob};

/// Anything shorter is more likely a name than the start of an id.
const SHORTEST_ID: usize = 6;

#[derive(Clone, Debug)]
pub enum ContainerTarget {
    Container(GlobMatcher),
    Compose(GlobMatcher),
    Pod { namespace: Option<GlobMatcher>, name: GlobMatcher },
}

fn matcher(text: &str) -> Result<GlobMatcher, String> {
    Ok(glob(text.trim())?.compile_matcher())
}

impl ContainerTarget {
    /// By name, or by the start of its id.
    pub fn container(text: &str) -> Result<Self, String> {
        // `docker inspect` shows a name with a slash, and `kubectl` an id with its runtime.
        matcher(text.rsplit('/').next().unwrap_or(text)).map(Self::Container)
    }

    /// Compose and Kubernetes allow no capitals in these names.
    pub fn compose(text: &str) -> Result<Self, String> {
        matcher(&text.to_lowercase()).map(Self::Compose)
    }

    pub fn pod(text: &str) -> Result<Self, String> {
        let text = text.to_lowercase();
        let (namespace, name) = match text.split('/').collect::<Vec<_>>()[..] {
            // `kubectl get -o name` writes `pod/NAME`.
            [name] | ["pod" | "pods", name] => (None, name),
            [namespace, name] => (Some(namespace), name),
            _ => return Err("write it as NAME or NAMESPACE/NAME".into()),
        };
        Ok(Self::Pod { namespace: namespace.map(matcher).transpose()?, name: matcher(name)? })
    }

    pub fn selects(&self, names: &ServiceNames) -> bool {
        let fits = |glob: &GlobMatcher, name: &Option<Name>| {
            name.as_ref().is_some_and(|name| glob.is_match(name.raw()))
        };
        match self {
            Self::Container(glob) => {
                let start = glob.glob().glob().to_lowercase();
                let id = names.container_id.as_ref().filter(|_| start.len() >= SHORTEST_ID);
                fits(glob, &names.container) || id.is_some_and(|id| id.raw().starts_with(&start))
            }
            Self::Compose(project) => fits(project, &names.compose),
            Self::Pod { namespace, name } => {
                fits(name, &names.pod)
                    && namespace.as_ref().is_none_or(|it| fits(it, &names.namespace))
            }
        }
    }
}

impl fmt::Display for ContainerTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Container(name) => write!(f, "container {}", name.glob()),
            Self::Compose(project) => write!(f, "compose {}", project.glob()),
            Self::Pod { namespace: None, name } => write!(f, "pod {}", name.glob()),
            Self::Pod { namespace: Some(it), name } => {
                write!(f, "pod {}/{}", it.glob(), name.glob())
            }
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Containers(pub Vec<ContainerTarget>);

impl Containers {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn select(&self, names: &ServiceNames) -> bool {
        self.0.iter().any(|target| target.selects(names))
    }

    /// Whether a service of this supervisor's could be a target, when its names are not known.
    pub fn may_select(&self, supervisor: Supervisor) -> bool {
        self.0.iter().any(|target| match target {
            ContainerTarget::Container(_) => supervisor.runs_containers(),
            ContainerTarget::Compose(_) => {
                matches!(supervisor, Supervisor::Docker | Supervisor::Podman)
            }
            ContainerTarget::Pod { .. } => supervisor == Supervisor::Kubernetes,
        })
    }

    /// Those that select none of the services, in words.
    pub fn unmatched(&self, services: &[&ServiceNames]) -> Vec<Name> {
        let unmatched = self.0.iter().filter(|it| !services.iter().any(|names| it.selects(names)));
        unmatched.map(|target| target.to_string().as_str().into()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_are_taken_as_the_supervisors_tools_print_them() {
        let names = ServiceNames {
            container: Some("web".into()),
            container_id: Some("3f4e8a1c9b7d2e60".into()),
            compose: Some("shop".into()),
            pod: Some("api-7d9f".into()),
            namespace: Some("shop".into()),
            ..ServiceNames::default()
        };
        let selects = |read: fn(&str) -> Result<ContainerTarget, String>, text| {
            read(text).unwrap().selects(&names)
        };
        for text in ["web", "/web", "w*", "3f4e8a", "3F4E8A1C", "containerd://3f4e8a1c9b7d2e60"] {
            assert!(selects(ContainerTarget::container, text), "{text}");
        }
        for text in ["api-7d9f", "api-*", "shop/api-*", "*/*", "pod/api-7d9f"] {
            assert!(selects(ContainerTarget::pod, text), "{text}");
        }
        assert!(selects(ContainerTarget::compose, "Shop"));
        assert!(!selects(ContainerTarget::container, "3f"));
        assert!(!selects(ContainerTarget::pod, "api"));
        assert!(!selects(ContainerTarget::pod, "bank/api-*"));
        assert!(ContainerTarget::pod("a/b/c").is_err());
    }
}
