//! The process that a verdict is about, and what it is called.

use std::{fmt, sync::Arc};

use serde::Serialize;

use super::{Lineage, Name, Process, ProcessId, Program, Runtime, ServiceNames, process::pid};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Subject {
    #[serde(rename = "pid", serialize_with = "pid")]
    pub id: ProcessId,
    pub name: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ns_pid: Option<u32>,
    pub uid: u32,
    /// The program and its script; under `--args`, the whole command line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<Name>,
    /// The script, or else the program, by its whole name.
    #[serde(skip)]
    pub title: Name,
    #[serde(skip)]
    pub program: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime: Option<Runtime>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cgroup: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<Name>,
    /// Set if it runs a script: as in a [`Program`], or empty.
    #[serde(skip)]
    pub script_folder: Option<Name>,
    /// "billing/server.js", where a report has another `server.js`.
    #[serde(skip)]
    pub title_in_folder: Option<Name>,
    #[serde(flatten)]
    pub within: ServiceNames,
    /// Its service in the config file. Or else the unit or container, where the process is part of
    /// it and does not merely run there, as a job runs in cron's unit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<Name>,
    /// The config file gave it `service`.
    #[serde(skip)]
    pub is_configured: bool,
    /// Set where the captures of several hosts are shown together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Name>,
    #[serde(skip)]
    pub lineage: Option<Arc<Lineage>>,
    /// As in a [`Program`].
    #[serde(skip)]
    pub script_unknown: bool,
    /// The master of a worker.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "master")]
    pub master: Option<ProcessId>,
    /// The pid of its service's main process, if that is another.
    #[serde(skip)]
    pub leader: Option<u32>,
}

#[expect(clippy::ref_option, reason = "serde passes fields by reference")]
fn master<S: serde::Serializer>(master: &Option<ProcessId>, to: S) -> Result<S::Ok, S::Error> {
    master.map(|id| id.pid).serialize(to)
}

impl Subject {
    /// `with_service` says that its supervisor is stopping it along with the rest of its service.
    #[must_use]
    pub fn of(process: &Process, program: Option<&Program>, with_service: bool) -> Self {
        let command = program.map(|program| match (&program.line, &program.script) {
            (Some(line), _) => line.clone(),
            (None, Some(script)) => {
                format!("{} {}", program.name.raw(), script.raw()).as_str().into()
            }
            (None, None) => program.name.clone(),
        });
        let main = process.terms().and_then(|terms| terms.main);
        let service = process.service.as_ref().filter(|service| match main {
            _ if service.supervisor.runs_containers() => true,
            Some(main) => {
                with_service
                    || main == process.id.pid
                    || (process.forked && main == process.parent.pid)
            }
            // A scope, such as a login session, is no service.
            None => {
                (with_service || process.parent.pid == 1)
                    && service.names.unit.as_ref().is_some_and(|it| it.raw().ends_with("service"))
            }
        });
        Self {
            id: process.id,
            name: process.name.clone(),
            ns_pid: process.ns_pid,
            uid: process.uid,
            command,
            title: process.title(program).clone(),
            program: program.map(|program| program.name.clone()),
            runtime: process.runtime(program),
            cgroup: process.lineage.as_ref().and_then(|lineage| lineage.cgroups.first().cloned()),
            cwd: process.lineage.as_ref().and_then(|lineage| lineage.cwd.clone()),
            script_folder: program
                .filter(|program| program.script.is_some())
                .map(|program| program.folder.clone().unwrap_or_default()),
            title_in_folder: None,
            is_configured: false,
            within: process.service.as_ref().map(|it| it.names.clone()).unwrap_or_default(),
            service: service.map(|service| service.names.to_string().as_str().into()),
            host: None,
            lineage: process.lineage.clone(),
            script_unknown: program.is_some_and(|program| program.script_unknown),
            master: process.is_worker().then_some(process.parent),
            leader: main.filter(|main| service.is_some() && *main != process.id.pid),
        }
    }

    /// All that it can be called by.
    #[must_use]
    pub fn names(&self) -> Vec<&Name> {
        let ServiceNames { unit, container, pod, .. } = &self.within;
        let others = [&self.program, unit, container, pod].into_iter().flatten();
        let configured = self.service.as_ref().filter(|_| self.is_configured);
        [&self.name, &self.title].into_iter().chain(others).chain(configured).collect()
    }

    /// What its stops are counted under: its service, or else its title.
    #[must_use]
    pub fn service(&self) -> &Name {
        self.service.as_ref().or(self.title_in_folder.as_ref()).unwrap_or(&self.title)
    }

    /// The same, but one for all the pods of a workload.
    #[must_use]
    pub fn workload(&self) -> Name {
        let is_supervisors = self.service.is_some() && !self.is_configured;
        if is_supervisors { self.within.workload() } else { self.service().clone() }
    }

    /// Whether another process answers for its service.
    #[must_use]
    pub fn is_subordinate(&self) -> bool {
        self.master.is_some() || self.leader.is_some()
    }

    /// "api", "queued.service", or "worker in queued.service".
    #[must_use]
    pub fn heading(&self) -> String {
        match &self.service {
            Some(service) if self.is_subordinate() => format!("{} in {service}", self.title),
            _ => self.service().to_string(),
        }
    }

    /// Its heading, after its host where there are several.
    #[must_use]
    pub fn label(&self) -> String {
        self.host
            .as_ref()
            .map_or_else(|| self.heading(), |host| format!("{host}: {}", self.heading()))
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.label(), self.id.pid)
    }
}
