//! Scenarios: a program, what is done to it, and the right verdict, written in TOML.

mod expected;
mod playback;
mod step;

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Table;

use self::{expected::Expected, playback::Playback, step::Step};
use crate::{Report, report::Severity};

/// Where each scenario is recorded.
const CAPTURE: &str = "capture.jsonl";

/// One table of a file under `scenarios/`. Its file's `[defaults]` fill in the keys that it lacks.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Scenario {
    /// Files to write into the lab, by name.
    #[serde(default)]
    files: BTreeMap<String, String>,
    /// Commands to run before the program.
    #[serde(default)]
    setup: Vec<String>,
    /// The program's command line.
    run: String,
    /// Where the program runs.
    #[serde(default)]
    place: Place,
    /// Whether the program and the other commands run without privileges.
    #[serde(default)]
    unprivileged: bool,
    /// What to wait for before the steps begin.
    #[serde(default = "Step::default_readiness")]
    ready: Vec<Step>,
    /// How the tool is pointed at the program.
    #[serde(default)]
    target: Target,
    /// The tool's other options.
    #[serde(default)]
    options: String,
    /// The tool's exit status, which is the program's where that is its `CMD`.
    #[serde(default)]
    status: i32,
    #[serde(default)]
    steps: Vec<Step>,
    /// The stops that must be reported, by process name; `main` is the program itself. Any other
    /// stop may have notes at most.
    #[serde(default)]
    stops: BTreeMap<String, Expected>,
    /// The seconds that every drain must stay below, whether or not `stops` lists it.
    drains_below: Option<f64>,
    /// Early errors and warnings that the final verdicts withdraw.
    #[serde(default)]
    withdrawn: Vec<String>,
}

#[derive(Deserialize, Default, Clone, Copy)]
#[serde(rename_all = "kebab-case")]
enum Place {
    /// In a session of its own.
    #[default]
    Session,
    /// As PID 1 of a new pid namespace.
    Pid1,
    /// On a pseudo-terminal.
    Terminal,
}

#[derive(Deserialize, Default, Clone, Copy, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
enum Target {
    /// `--pid`, once it is ready.
    #[default]
    Pid,
    /// `--cgroup`, so that no process is a main one.
    Cgroup,
    /// `-- CMD`.
    Command,
}

impl Scenario {
    /// The scenario called `name` in the text of a file.
    pub fn parse(file: &str, name: &str) -> Self {
        let mut tables: BTreeMap<String, Table> = toml::from_str(file).expect("tables of TOML");
        let mut table = tables.remove("defaults").unwrap_or_default();
        table.extend(tables.remove(name).expect("a scenario of that name"));
        table.try_into().unwrap_or_else(|error| panic!("in {name}: {error}"))
    }

    /// Plays it on the real kernel, and asserts the whole verdict, live and replayed.
    pub fn test(&self) {
        let lab = self.furnish();
        let mut playback = Playback::start(self, &lab);
        self.steps.iter().for_each(|step| playback.perform(step));
        let main = playback.main();
        for (who, expected) in &self.stops {
            playback.trace().wait_for(format_args!("the stop of {who}"), |report| {
                expected.has_arrived(report, who, main).then_some(())
            });
        }
        let live = playback.finish();
        self.assert_on(&live, main);
        let replayed = Report::parse(&lab.replay_unprivileged(CAPTURE));
        assert_eq!(replayed.verdicts(), live.verdicts(), "the replay, and the live run");
    }

    /// Asserts that `report` is the right one for a program whose pid was `main`.
    pub fn assert_on(&self, report: &Report, main: i32) {
        assert_eq!(report.lost, 0, "events were lost");
        for (who, expected) in &self.stops {
            expected.assert_on(report, who, main);
        }

        let foreseen = |name: &str| self.stops.values().any(|expected| expected.mentions(name));
        for finding in report.findings.iter().filter(|finding| finding.severity > Severity::Note) {
            let withdrawn = self.withdrawn.contains(&finding.name);
            assert!(withdrawn || foreseen(&finding.name), "a false alarm: {finding:?}");
        }
        for stop in &report.stops {
            let judged = self.stops.iter().any(|(who, expected)| expected.judges(stop, who, main));
            let quiet = stop.findings.iter().all(|finding| finding.severity == Severity::Note);
            assert!(judged || quiet, "{} is blamed: {}", stop.process.name, stop.verdict());
            assert!(!stop.uncertain, "no gate would pass {stop:#?}");
            if let Some(limit) = self.drains_below {
                assert!(stop.drain_s.is_none_or(|drain| drain < limit), "too long: {stop:#?}");
            }
        }
    }
}
