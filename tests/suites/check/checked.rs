//! One run of `check --json`, and what a test can ask of it.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;
use signal_trace_tests::{
    Finished, Lab,
    report::{Finding, Severity},
};

pub const ALL_PASS: &[&str] = &["stop pass", "repeat pass", "interrupt pass"];
/// A pass with no drain to repeat the signal in.
pub const QUICK_PASS: &[&str] = &["stop pass", "repeat skipped", "interrupt pass"];

pub struct Checked {
    status: Option<i32>,
    pub lines: Vec<Value>,
    summary: Summary,
}

#[derive(Deserialize, Debug)]
struct Summary {
    verdict: String,
    rounds: Vec<Round>,
}

#[derive(Deserialize, Debug)]
pub struct Round {
    name: String,
    result: String,
    pub message: String,
    pub load: Option<Load>,
    pub findings: Vec<Finding>,
}

#[derive(Deserialize, Debug, Clone, Copy)]
pub struct Load {
    pub answered: u32,
    pub cut: u32,
    pub refused: u32,
    pub tested: bool,
}

/// Runs `check` to its end, which none of the lab's processes may outlive.
#[track_caller]
pub fn run(lab: &Lab, arguments: &str) -> Finished {
    let run = lab.command(&format!("signal-trace check {arguments}")).finish();
    assert_eq!(lab.cgroup().members(), [0; 0], "what outlived {run:#?}");
    run
}

/// Runs `check --json` to a verdict.
#[track_caller]
pub fn check(lab: &Lab, arguments: &str) -> Checked {
    Checked::read(&run(lab, &format!("--json {arguments}")))
}

impl Checked {
    #[track_caller]
    pub fn read(run: &Finished) -> Self {
        let parse = |line| serde_json::from_str(line).expect("a line of JSON");
        let lines: Vec<Value> = run.stdout.lines().map(parse).collect();
        let summary = lines.last().and_then(|line| Summary::deserialize(line).ok());
        let summary = summary.unwrap_or_else(|| panic!("no summary in {run:#?}"));
        Self { status: run.status.code(), lines, summary }
    }

    /// Asserts every round's outline, and the verdict and status that follow from them.
    #[track_caller]
    pub fn expect(&self, outlines: &[&str]) -> &Self {
        let rounds = &self.summary.rounds;
        assert_eq!(rounds.iter().map(Round::outline).collect::<Vec<_>>(), outlines, "{rounds:?}");
        let has_failed = rounds.iter().any(|round| round.result == "fail");
        let expected = if has_failed { ("fail", Some(1)) } else { ("pass", Some(0)) };
        assert_eq!((self.summary.verdict.as_str(), self.status), expected);
        self
    }

    /// Asserts the outline of the first round that failed.
    #[track_caller]
    pub fn fails(&self, outline: &str) -> &Self {
        let rounds = &self.summary.rounds;
        let first = rounds.iter().find(|round| round.result == "fail");
        assert_eq!(first.map(Round::outline).as_deref(), Some(outline), "{rounds:?}");
        assert_eq!((self.summary.verdict.as_str(), self.status), ("fail", Some(1)));
        self
    }

    #[track_caller]
    pub fn round(&self, name: &str) -> &Round {
        self.summary.rounds.iter().find(|round| round.name == name).expect("a round of that name")
    }

    /// The lines of one type.
    pub fn all(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.lines.iter().filter(move |line| line["type"] == kind)
    }

    /// The stop that began first in a round.
    #[track_caller]
    pub fn stop(&self, round: &str) -> &Value {
        self.all("stop").find(|stop| stop["round"] == round).expect("a stop in that round")
    }
}

impl Round {
    #[track_caller]
    pub fn finding(&self, name: &str) -> &Finding {
        self.findings.iter().find(|it| it.name == name).unwrap_or_else(|| panic!("{self:?}"))
    }

    /// Its name, its result and its findings above a note: `stop fail, error no-drain`.
    fn outline(&self) -> String {
        let findings = self.findings.iter().filter(|finding| finding.severity > Severity::Note);
        let findings: BTreeSet<_> =
            findings.map(|finding| format!(", {:?} {}", finding.severity, finding.name)).collect();
        format!("{} {}{}", self.name, self.result, String::from_iter(findings)).to_lowercase()
    }
}
