//! Tells apart the loose processes that run a script of the same name, by their folders.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::model::{Name, ServiceStops, Subject, Verdict};

/// A folder's names, from the root down.
type Levels = Vec<String>;

/// Calls each `billing/server.js` or `search/server.js`, where `server.js` would not do.
pub fn tell_apart<'a>(stops: impl IntoIterator<Item = &'a mut Arc<Verdict>>) {
    let mut namesakes: BTreeMap<Name, Vec<_>> = BTreeMap::new();
    for verdict in stops {
        let process = &verdict.process;
        if is_a_loose_script(process) {
            namesakes.entry(process.title.clone()).or_default().push(verdict);
        }
    }
    for (title, verdicts) in namesakes {
        // One copy of a script, such as a server's launcher, can be run in several folders.
        let by_folder = [script_folder, working_folder].into_iter().find_map(|folder| {
            let folders: Vec<_> = verdicts.iter().map(|it| folder(&it.process)).collect();
            folders.iter().any(|it| *it != folders[0]).then_some(folders)
        });
        let Some(folders) = by_folder else { continue };
        let endings = shortest_endings(&folders);
        for (verdict, folder) in verdicts.into_iter().zip(&folders) {
            let name = format!("{}/{}", endings[folder].join("/"), title.raw());
            Arc::make_mut(verdict).process.title_in_folder = Some(name.as_str().into());
        }
    }
}

/// The name that one report has for each script in each folder. It depends on what else stopped.
pub struct ScriptNames(BTreeMap<(Name, Levels, Levels), Name>);

impl ScriptNames {
    pub fn of(services: &[ServiceStops]) -> Self {
        let stops = services.iter().flat_map(|service| &service.verdicts);
        let scripts = stops.map(|verdict| &verdict.process).filter(|it| is_a_loose_script(it));
        let entry = |it: &Subject| {
            ((it.title.clone(), script_folder(it), working_folder(it)), it.workload())
        };
        let mut names = BTreeMap::new();
        names.extend(scripts.map(entry));
        Self(names)
    }

    /// For each of these names, the one that `other` has for the same script in the same folder.
    pub fn translated(self, other: &Self) -> BTreeMap<Name, Name> {
        let pair = |(script, name)| Some((name, other.0.get(&script)?.clone()));
        self.0.into_iter().filter_map(pair).collect()
    }
}

fn is_a_loose_script(process: &Subject) -> bool {
    process.service.is_none() && process.script_folder.is_some() && process.cwd.is_some()
}

fn working_folder(process: &Subject) -> Levels {
    levels(process.cwd.as_ref().map_or("", Name::raw))
}

fn script_folder(process: &Subject) -> Levels {
    match process.script_folder.as_ref().map_or("", Name::raw) {
        whole if whole.starts_with('/') => levels(whole),
        rest => levels(&format!("{}/{rest}", process.cwd.as_ref().map_or("", Name::raw))),
    }
}

/// The releases of one service are one folder.
fn levels(path: &str) -> Levels {
    let mut levels = Levels::new();
    for level in path.split('/') {
        match level {
            ".." => _ = levels.pop(),
            "" | "." | "current" | "releases" => {}
            _ if is_a_version(level) => {}
            _ => levels.push(level.into()),
        }
    }
    levels
}

/// `20270102`, `v1.4` or a commit's hash.
fn is_a_version(level: &str) -> bool {
    const SHORT_HASH: usize = 7;
    let is_hex = level.chars().all(|c| c.is_ascii_hexdigit());
    let is_numeric = level.chars().all(|c| c.is_ascii_digit() || "vTZ.-_:".contains(c));
    level.contains(|c: char| c.is_ascii_digit())
        && (is_numeric || (is_hex && level.len() >= SHORT_HASH))
}

/// For each folder, as few of its last levels as no other folder ends with.
fn shortest_endings(folders: &[Levels]) -> BTreeMap<&Levels, &[String]> {
    let mut backwards: Vec<_> = folders.iter().collect::<BTreeSet<_>>().into_iter().collect();
    backwards.sort_by(|one, other| one.iter().rev().cmp(other.iter().rev()));
    let shared = |one: &Levels, other: &Levels| {
        one.iter().rev().zip(other.iter().rev()).take_while(|(one, other)| one == other).count()
    };
    let endings = backwards.iter().enumerate().map(|(place, &folder)| {
        let neighbours = [place.wrapping_sub(1), place + 1].map(|it| backwards.get(it));
        let most = neighbours.into_iter().flatten().map(|other| shared(folder, other)).max();
        (folder, &folder[folder.len().saturating_sub(most.unwrap_or(0) + 1)..])
    });
    endings.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        judge::{
            Policy,
            tests::script::{END, Script, process, systemd, verdicts},
        },
        model::{Exit, Lineage, Observation, Process, interpreter},
    };

    /// The names of scripts that are each run by node in a folder.
    fn names(runs: &[(&str, &str)]) -> Vec<String> {
        let mut script = Script::new();
        for (pid, (cwd, path)) in (10..).zip(runs) {
            let lineage = Lineage { cwd: Some((*cwd).into()), ..Lineage::default() };
            let node = Process { lineage: Some(Arc::new(lineage)), ..process(pid, "node") };
            let program =
                interpreter::program(b"node", format!("node\0{path}\0").as_bytes(), false);
            let runs = Observation::Runs { process: node.id, program: Box::new(program) };
            let at = u64::from(pid) * 100;
            script =
                script.term(at, systemd(), &node).at(at, runs).exit(at + 9, &node, Exit::Code(0));
        }
        let mut stops = verdicts(&script.run(Policy::default(), 9_000, END));
        tell_apart(&mut stops);
        stops.iter().map(|it| it.process.workload().to_string()).collect()
    }

    #[test]
    fn a_name_takes_as_much_of_its_folder_as_tells_it_from_the_others() {
        let runs = [
            ("/srv/billing", "server.js"),
            ("/", "/srv/billing/server.js"),
            ("/srv/billing", "../search/dist/server.js"),
            ("/srv/mail", "./dist/server.js"),
            ("/srv/mail", "cron.js"),
        ];
        let apart = ["billing/", "billing/", "search/dist/", "mail/dist/"];
        assert_eq!(names(&runs)[..4], apart.map(|it| format!("{it}server.js")));
        assert_eq!(names(&runs)[4], "cron.js");
    }

    #[test]
    fn one_script_is_told_apart_by_where_it_runs() {
        let runs = [("/srv/app1", "/usr/bin/serve"), ("/srv/app2", "/usr/bin/serve")];
        assert_eq!(names(&runs), ["app1/serve", "app2/serve"]);
    }

    #[test]
    fn the_releases_of_a_service_are_not() {
        let folders = ["releases/20270102", "releases/v1.4", "releases/9f3c2ab", "current"];
        let folders = folders.map(|it| format!("/srv/shop/{it}"));
        assert_eq!(names(&folders.each_ref().map(|it| (it.as_str(), "app.js"))), ["app.js"; 4]);
    }
}
