//! `dependency-stopped-first`: its drain needed a server that had already stopped.

use std::time::Duration;

use super::Rule;
use crate::{
    judge::{advice::Software, facts::Facts, stops::Server},
    model::{
        Attempts, Ending, FindingKind, Fix, Misorder, Peer, ServiceNames, Severity, time::Brief,
    },
};

/// A client library that reconnects by itself does so within this long, needed or not.
const REFLEX: Duration = Duration::from_millis(200);

pub struct DependencyStoppedFirst {
    dependent: Peer,
    within: ServiceNames,
    server: Server,
    attempts: Attempts,
}

impl Rule for DependencyStoppedFirst {
    const KIND: FindingKind = FindingKind {
        name: "dependency-stopped-first",
        severity: Severity::Warning,
        title: "its drain needed a server that had already stopped",
        meaning: "While it drained, the process tried to connect or write to another on this host, which had \
            been asked to stop and had closed its port. Only holding a connection to that does not count. \
            Both must be watched.",
    };
    const ADVICE: &str = "Stop the dependency only once its clients have exited: with After= in systemd, \
        depends_on in Compose, priority in supervisord, or a native sidecar in Kubernetes.";

    fn check(facts: &Facts<'_>) -> Option<Self> {
        let (server, attempts) = facts.stop.clients.as_ref()?.missed.clone()?;
        let process = &facts.stop.process;
        // The members of one cluster or one pool have no order among them.
        let is_its_own_kind = server.title == *facts.stop.title()
            || (process.forked && [server.process.id, server.parent].contains(&process.parent));
        let has_suffered =
            !matches!(facts.ending, Ending::Drained | Ending::Running | Ending::Unknown);
        let was_needed = has_suffered || attempts.last.at - server.closed > REFLEX;
        (facts.accepted.is_some() && !is_its_own_kind && was_needed).then(|| Self {
            dependent: facts.stop.peer(),
            within: facts.subject.within.clone(),
            server,
            attempts,
        })
    }

    fn message(&self) -> String {
        let Attempts { count, last } = self.attempts;
        let times = if count == 1 { String::new() } else { format!(" {count} times") };
        format!(
            "In its drain it tried{times} to reach {} ({}), which had closed port {} {} earlier.",
            self.server.title,
            self.server.process.id.pid,
            last.port,
            Brief(last.at - self.server.closed)
        )
    }

    fn fix(&self, _: &Software) -> Option<Fix> {
        let (own, its) = (&self.within, &self.server.within);
        let is_same = |own: &Option<_>, its| own.is_some() && own == its;
        let text = match (&own.unit, &its.unit, &its.container) {
            (.., Some(container))
                if is_same(&own.pod_uid, &its.pod_uid) && own.container != its.container =>
            {
                format!(
                    "Make {container} a native sidecar: move it to initContainers, with restartPolicy: Always."
                )
            }
            (.., Some(container))
                if is_same(&own.compose, &its.compose) && own.container != its.container =>
            {
                format!(
                    "List the service of {container} under this one's depends_on; Compose stops them in reverse."
                )
            }
            (Some(own), Some(its), None) if own != its && its.raw().ends_with(".service") => {
                format!(
                    "Add After={its} to {own}; systemd stops units in the reverse of that order."
                )
            }
            _ => Self::ADVICE.into(),
        };
        Some(Fix::saying(text))
    }

    fn misorder(&self) -> Option<Misorder> {
        Some(Misorder {
            dependent: self.dependent.clone(),
            dependency: self.server.process.clone(),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::DependencyStoppedFirst;
    use crate::{
        judge::{rules::DirtyExit, tests::prelude::*},
        model::{Attempts, Finding, Missed, Service, ServiceNames},
    };

    fn database() -> Process {
        process(20, "postgres")
    }

    /// The server closes its port at 10 ms, and is long gone when the client tries it.
    fn tries(client: &Process, server: &Process, at: u64) -> Script {
        let missed =
            Missed { dependency: server.id, attempts: Attempts { count: 1, last: on_port(at) } };
        let script = Script::new().term(0, systemd(), server).close(10, server, Closed::default());
        let script = script.exit(11, server, OK).term(at - 5, systemd(), client);
        script.hear(at, client, ClientNews { missed: Some(missed), ..ClientNews::default() })
    }

    fn ending(script: Script, code: u8) -> Option<Finding> {
        found::<DependencyStoppedFirst>(script.exit(9_000, &api(), Exit::Code(code)))
    }

    #[test]
    fn it_names_both() {
        let finding = ending(tries(&api(), &database(), 3_010), 0);
        let json = serde_json::to_value(&finding).unwrap();
        assert_eq!(
            (&json["dependent"]["pid"], &json["dependency"]["pid"]),
            (&10.into(), &20.into())
        );
        assert_says(finding, "postgres (20), which had closed port 80 3s earlier", "After=");
    }

    #[test]
    fn a_reflex_counts_only_if_the_drain_then_fails() {
        assert_eq!(ending(tries(&api(), &database(), 210), 0), None);
        assert!(ending(tries(&api(), &database(), 211), 0).is_some());
        assert!(ending(tries(&api(), &database(), 20), 1).is_some());
    }

    #[test]
    fn the_failure_of_that_drain_follows_from_it() {
        let script = tries(&api(), &database(), 3_010).exit(9_000, &api(), Exit::Code(1));
        let cause = found::<DirtyExit>(script).unwrap().follows.unwrap();
        assert_eq!(cause.kind.name, "dependency-stopped-first");
    }

    #[test]
    fn a_peer_and_a_server_that_is_back_are_not_missed() {
        assert_eq!(ending(tries(&api(), &process(20, "api"), 3_000), 1), None);
        let back = ClientNews { reopened: Some(on_port(900)), ..ClientNews::default() };
        assert_eq!(ending(tries(&api(), &database(), 3_000).hear(900, &database(), back), 1), None);
    }

    #[test]
    fn the_fix_is_in_the_supervisors_terms() {
        let fix = |supervisor, names: fn(&str) -> ServiceNames| {
            let [client, server] = [api(), database()].map(|it| {
                let service = Service { supervisor, names: names(it.name.raw()), terms: None };
                Process { service: Some(Arc::new(service)), ..it }
            });
            ending(tries(&client, &server, 3_000), 0)
        };
        let unit = |name: &str| ServiceNames {
            unit: Some(format!("{name}.service").as_str().into()),
            ..Default::default()
        };
        assert_says(fix(Supervisor::Systemd, unit), "", "After=postgres.service to api.service");
        let compose = |name: &str| ServiceNames {
            container: Some(name.into()),
            compose: Some("shop".into()),
            ..Default::default()
        };
        assert_says(fix(Supervisor::Docker, compose), "", "postgres under this one's depends_on");
        let pod = |name: &str| ServiceNames {
            container: Some(name.into()),
            pod_uid: Some("1f".into()),
            ..Default::default()
        };
        assert_says(fix(Supervisor::Kubernetes, pod), "", "postgres a native sidecar");
    }
}
