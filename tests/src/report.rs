//! The tool's JSON lines, read as any consumer would: without the tool's own types.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

/// The lines of one run, by type.
#[derive(Default)]
pub struct Report {
    pub ready: Option<Ready>,
    pub signals: Vec<Sent>,
    /// The early warnings. The final findings are in the stops.
    pub findings: Vec<Finding>,
    pub stops: Vec<Stop>,
    /// The sum of the `lost` lines.
    pub lost: usize,
    /// The supervisors that did not answer, at the start or later.
    pub unreached: BTreeSet<String>,
    pub summary: Option<Summary>,
    /// Every line, as it was written.
    pub lines: Vec<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
enum Line {
    Ready(Ready),
    Signal(Box<Sent>),
    Finding(Box<Finding>),
    Stop(Box<Stop>),
    Lost {
        events: usize,
    },
    Unreached {
        supervisor: String,
    },
    Summary(Summary),
    #[serde(other)]
    Other,
}

#[derive(Deserialize, Debug, Clone)]
pub struct Ready {
    pub schema: u32,
    pub time: String,
    pub host: String,
    pub kernel: String,
    #[serde(default)]
    pub unreached: Vec<String>,
    pub unobserved: Option<String>,
}

#[derive(Deserialize, Debug, Clone)]
pub struct Party {
    pub pid: i32,
    pub name: String,
    pub ns_pid: Option<i32>,
    pub uid: Option<u32>,
    pub run_by: Option<String>,
    pub service: Option<String>,
    pub unit: Option<String>,
    pub container: Option<String>,
    pub container_id: Option<String>,
    pub compose: Option<String>,
    pub pod: Option<String>,
    pub namespace: Option<String>,
    pub pod_uid: Option<String>,
    pub restarts: Option<u32>,
}

#[derive(Deserialize, Debug, Clone)]
pub struct Sent {
    pub time: String,
    pub signal: String,
    pub from: Option<Party>,
    /// The receiver, which is absent within a stop.
    pub to: Option<Party>,
    pub cause: Option<String>,
    pub disposition: String,
    /// The signal's part in its stop, which is present only within one.
    pub role: Option<String>,
}

/// Stops that were parts of one event, in a JSON report.
#[derive(Deserialize, Debug)]
pub struct Episode {
    pub kind: String,
    pub length_s: f64,
    pub culprits: Vec<u64>,
    pub chain: Vec<Link>,
    pub members: Vec<Member>,
}

#[derive(Deserialize, Debug)]
pub struct Link {
    pub stop: u64,
    pub held_s: f64,
}

#[derive(Deserialize, Debug)]
pub struct Member {
    pub stop: u64,
    pub asked_by: Option<u64>,
    pub after: Option<u64>,
    pub waited_for: Option<u64>,
}

#[derive(Deserialize, Debug, Clone)]
pub struct Finding {
    pub name: String,
    pub severity: Severity,
    pub message: String,
    pub fix: Option<String>,
    pub fix_code: Option<String>,
    /// The adjustments that changed the finding's severity.
    #[serde(default)]
    pub because: Vec<Named>,
    /// The finding of which this one is a consequence.
    pub follows: Option<Named>,
    /// The process concerned, which is absent within a stop.
    pub process: Option<Party>,
    pub dependent: Option<Party>,
    pub dependency: Option<Party>,
}

/// An adjustment or a finding that another finding refers to.
#[derive(Deserialize, Debug, Clone)]
pub struct Named {
    pub name: String,
}

#[derive(Deserialize, Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Note,
    Warning,
    Error,
}

#[derive(Deserialize, Debug, Clone)]
pub struct Stop {
    pub id: u64,
    pub time: String,
    pub host: String,
    pub process: Party,
    pub ending: String,
    pub exit: Option<Exit>,
    pub drain_s: Option<f64>,
    pub grace: Option<Grace>,
    pub stopping_since: Option<String>,
    pub signals: Vec<Sent>,
    pub findings: Vec<Finding>,
    pub sample: Option<Sample>,
    #[serde(default)]
    pub clients: Clients,
    #[serde(default)]
    pub uncertain: bool,
}

#[derive(Deserialize, Debug, Clone, Default)]
pub struct Clients {
    pub requests_cut: usize,
    pub connections_refused: usize,
    /// By the state that the connections were in.
    pub closed: BTreeMap<String, usize>,
    pub listener: Option<Listener>,
    pub refused: Option<Refused>,
}

#[derive(Deserialize, Debug, Clone)]
pub struct Listener {
    pub port: u16,
    pub closed: String,
}

#[derive(Deserialize, Debug, Clone)]
pub struct Refused {
    pub count: usize,
    pub over_s: f64,
}

impl Clients {
    /// The closed connections, such as `2 idle, 3 unanswered`.
    pub fn outline(&self) -> String {
        let states = self.closed.iter().map(|(state, count)| format!("{count} {state}"));
        states.collect::<Vec<_>>().join(", ")
    }
}

#[derive(Deserialize, Debug, Clone, PartialEq, Eq)]
pub struct Exit {
    pub code: Option<i32>,
    pub signal: Option<String>,
}

#[derive(Deserialize, Debug, Clone, PartialEq)]
pub struct Grace {
    /// The length of the grace, which is absent where there is no deadline.
    pub seconds: Option<f64>,
    pub source: String,
    pub killed_after_s: Option<f64>,
    /// How long the supervisor's timer had run when the stop ended.
    pub used_s: Option<f64>,
}

#[derive(Deserialize, Debug, Clone)]
pub struct Sample {
    pub time: String,
    pub listening: Vec<String>,
    /// The count is unknown where the tool may not read the descriptors of the process.
    pub connections: Option<usize>,
    pub threads: Vec<Threads>,
    pub children: Vec<serde_json::Value>,
    #[serde(default)]
    pub look: serde_json::Value,
}

#[derive(Deserialize, Debug, Clone)]
pub struct Threads {
    pub state: String,
    pub wait: Option<String>,
    pub count: usize,
}

#[derive(Deserialize, Debug, Clone, PartialEq, Eq)]
pub struct Summary {
    pub stops: usize,
    pub errors: usize,
    pub warnings: usize,
    pub lost: usize,
}

impl Report {
    /// Reads the whole output of a run.
    pub fn parse(output: &str) -> Self {
        let mut report = Self::default();
        output.lines().for_each(|line| report.add(line.into()));
        report.assert_whole();
        report
    }

    /// The one stop of a process.
    #[track_caller]
    pub fn stop(&self, pid: i32) -> &Stop {
        let stops: Vec<_> = self.stops.iter().filter(|stop| stop.process.pid == pid).collect();
        assert_eq!(stops.len(), 1, "the stops of process {pid}");
        stops[0]
    }

    /// Asserts that each of these processes has signals and one stop, and that no other shows.
    #[track_caller]
    pub fn assert_only(&self, pids: impl IntoIterator<Item = i32>) {
        let pids: BTreeSet<_> = pids.into_iter().collect();
        let mut stopped: Vec<_> = self.stops.iter().map(|stop| stop.process.pid).collect();
        stopped.sort_unstable();
        assert_eq!(stopped, Vec::from_iter(pids.clone()), "the processes with a stop");
        let receivers = self.signals.iter().filter_map(|sent| Some(sent.to.as_ref()?.pid));
        assert_eq!(receivers.collect::<BTreeSet<_>>(), pids, "the receivers of signals");
    }

    /// The `signal` lines for a process, each as `SIGTERM handled`.
    pub fn received(&self, pid: i32) -> Vec<String> {
        let to_it = |sent: &&Sent| sent.to.as_ref().is_some_and(|to| to.pid == pid);
        self.signals.iter().filter(to_it).map(Sent::outline).collect()
    }

    /// The `stop` lines and the summary, as they were written.
    pub fn verdicts(&self) -> Vec<&str> {
        let is_final = |line: &&str| {
            matches!(serde_json::from_str(line), Ok(Line::Stop(_) | Line::Summary(_)))
        };
        self.lines.iter().map(String::as_str).filter(is_final).collect()
    }

    pub(crate) fn add(&mut self, text: String) {
        let line =
            serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error} in {text:?}"));
        assert_eq!(
            self.lines.is_empty(),
            matches!(line, Line::Ready(_)),
            "ready comes first: {text}"
        );
        assert!(self.summary.is_none(), "the summary comes last: {text}");
        match line {
            Line::Ready(ready) => {
                self.unreached.extend(ready.unreached.clone());
                self.ready = Some(ready);
            }
            Line::Unreached { supervisor } => _ = self.unreached.insert(supervisor),
            Line::Signal(sent) => self.signals.push(*sent),
            Line::Finding(finding) => self.findings.push(*finding),
            Line::Stop(stop) => self.stops.push(*stop),
            Line::Lost { events } => self.lost += events,
            Line::Summary(summary) => self.summary = Some(summary),
            Line::Other => {}
        }
        self.lines.push(text);
    }

    /// Checks what holds for every finished run.
    pub(crate) fn assert_whole(&self) {
        let findings = || self.stops.iter().flat_map(|stop| &stop.findings);
        let count = |severity| findings().filter(|finding| finding.severity == severity).count();
        let summary = Summary {
            stops: self.stops.len(),
            errors: count(Severity::Error),
            warnings: count(Severity::Warning),
            lost: self.lost,
        };
        assert_eq!(self.summary, Some(summary), "the summary counts the lines before it");
        let ids: BTreeSet<_> = self.stops.iter().map(|stop| stop.id).collect();
        assert_eq!(ids.len(), self.stops.len(), "each stop has an id of its own");
        for stop in &self.stops {
            let unseen = matches!(stop.ending.as_str(), "running" | "unknown");
            assert_eq!(stop.exit.is_none(), unseen, "the exit of {stop:?}");
        }
    }
}

impl Sent {
    /// The signal and its disposition, such as `SIGTERM handled`.
    pub fn outline(&self) -> String {
        format!("{} {}", self.signal, self.disposition)
    }
}

impl Stop {
    /// Those on the stacks of the last look into its drain.
    #[must_use]
    pub fn functions(&self) -> Vec<&str> {
        let stacks = self.sample.iter().filter_map(|it| it.look["stacks"].as_array()).flatten();
        let frames = stacks.filter_map(|stack| stack["frames"].as_array()).flatten();
        frames.filter_map(|frame| frame["function"].as_str()).collect()
    }

    #[track_caller]
    pub fn finding(&self, name: &str) -> &Finding {
        let found = self.findings.iter().find(|finding| finding.name == name);
        found.unwrap_or_else(|| panic!("no {name} in {self:#?}"))
    }

    /// The ending, then the findings by name, such as `killed, error grace-overrun`.
    pub fn verdict(&self) -> String {
        let mut findings: Vec<_> = self.findings.iter().collect();
        findings.sort_by_key(|finding| &finding.name);
        let findings =
            findings.iter().map(|finding| format!("{:?} {}", finding.severity, finding.name));
        let parts: Vec<_> = [self.ending.clone()].into_iter().chain(findings).collect();
        parts.join(", ").to_lowercase()
    }
}
