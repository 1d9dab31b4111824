//! A service that is a container. Its processes are the engine's children, and not the client's.

mod keeper;
mod line;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::{
    keeper::{ContainerKeeper, SUBCOMMAND},
    line::RunLine,
};
use crate::model::{Name, Terms};

/// How the engine would run and stop a container.
#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    pub terms: Terms,
    pub published: Vec<Published>,
}

/// A TCP port of the host that leads into the container.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Published {
    pub host: u16,
    pub inner: u16,
}

impl Settings {
    /// What `docker stop` would give it. `None` for no limit.
    pub fn grace(&self) -> Option<Duration> {
        const DOCKERS_OWN: Duration = Duration::from_secs(10);
        self.terms.grace.or(self.terms.grace_unknown.then_some(DOCKERS_OWN))
    }

    /// The container's own port, for one that may be the host's.
    pub fn inner_port(&self, port: u16) -> u16 {
        self.published.iter().find(|it| it.host == port).map_or(port, |it| it.inner)
    }
}

/// Whether a process of this name only asks an engine to run something.
pub fn is_a_client(name: &Name) -> bool {
    line::CLIENTS.contains(&name.raw()) || matches!(name.raw(), "docker-compose" | "nerdctl")
}
