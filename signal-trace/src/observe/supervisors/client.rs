//! Lookups, each within a time limit, and the task that keeps one service's answer fresh.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use tokio::{
    sync::{Semaphore, mpsc::UnboundedSender, watch},
    time::{sleep, timeout},
};

use super::{Place, cri, engine_api, systemd::Managers};
use crate::model::{Moment, Service, Supervisor, time::Brief};

/// An engine answers for a container only once it has finished starting it.
const TIME_LIMIT: Duration = Duration::from_secs(15);
/// The lookups that one engine or runtime is given at once.
const AT_ONCE: usize = 4;
/// A lookup that failed, or that came before there was a main process, is repeated after this, and
/// then after four times as long.
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_mins(5);
/// A service that has no main process by this retry is taken to have none.
const LAST_LOOK_FOR_MAIN: Duration = Duration::from_secs(8);
/// The pause between lookups of one service. It doubles while more are asked for.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(640);

pub(super) struct Client {
    systemd: Managers,
    docker: Semaphore,
    podman: Semaphore,
    kubernetes: Semaphore,
}

pub(super) struct Answer {
    pub place: Place,
    /// A moment before the lookup began.
    pub after: Moment,
    pub service: Result<Option<Service>>,
    /// The answer lacks something, so the lookup will be repeated.
    pub is_wanting: bool,
}

impl Default for Client {
    fn default() -> Self {
        let [docker, podman, kubernetes] = [AT_ONCE; 3].map(Semaphore::new);
        Self { systemd: Managers::default(), docker, podman, kubernetes }
    }
}

impl Client {
    /// The service at `place`, or `None` if its supervisor does not know it.
    async fn look_up(&self, place: &Place, now: Moment) -> Result<Option<Service>> {
        let lookup = async {
            let turns = match place.supervisor {
                Supervisor::Systemd => return self.systemd.look_up(place, now).await,
                Supervisor::Docker => &self.docker,
                Supervisor::Podman => &self.podman,
                Supervisor::Kubernetes => &self.kubernetes,
            };
            let _turn = turns.acquire().await?;
            match place.supervisor {
                Supervisor::Kubernetes => cri::look_up(place).await,
                _ => engine_api::look_up(place).await,
            }
        };
        // Boxed, so that the many tasks which only wait stay small.
        timeout(TIME_LIMIT, Box::pin(lookup)).await.unwrap_or_else(|_| Err(silence(TIME_LIMIT)))
    }

    /// Looks a service up now, and again each time that it is `asked`, until that is closed.
    pub async fn follow(
        self: Arc<Self>,
        place: Place,
        mut asked: watch::Receiver<Moment>,
        answers: UnboundedSender<Answer>,
    ) {
        let (mut retry, mut pause) = (FIRST_RETRY, SHORTEST_PAUSE);
        loop {
            let after = *asked.borrow_and_update();
            let service = self.look_up(&place, after).await;
            // CRI-O makes a container's cgroup before it knows of the container.
            let is_wanting = service.as_ref().map_or(true, |service| {
                let main = service.as_ref().and_then(Service::main);
                main.is_none() && !place.is_scope() && retry <= LAST_LOOK_FOR_MAIN
            });
            if answers.send(Answer { place: place.clone(), after, service, is_wanting }).is_err() {
                return;
            }
            sleep(pause).await;
            let is_flood = asked.has_changed().unwrap_or(false);
            pause = if is_flood { LONGEST_PAUSE.min(pause * 2) } else { SHORTEST_PAUSE };
            tokio::select! {
                changed = asked.changed() => match changed {
                    Ok(()) => retry = FIRST_RETRY,
                    Err(_) => return,
                },
                () = sleep(retry), if is_wanting => retry = LONGEST_RETRY.min(retry * 4),
            }
        }
    }
}

pub(super) fn silence(time: Duration) -> anyhow::Error {
    anyhow!("it did not answer within {}", Brief(time))
}
