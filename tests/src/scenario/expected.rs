//! The right answer for one process.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{
    Report,
    report::{Finding, Sent, Stop},
};

/// What the stop of a process must say. Keys that are left out are not checked.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Expected {
    /// The ending and every finding, as [`Stop::verdict`] writes them.
    verdict: Option<String>,
    /// The ending alone. The findings may then be any notes.
    ending: Option<String>,
    /// Every signal of the stop, such as `SIGTERM handled`.
    signals: Option<Vec<String>>,
    /// The exit status, or the name of the signal that it died of.
    exit: Option<String>,
    grace: Option<ExpectedGrace>,
    /// Text that the message of one of its findings has.
    says: Option<String>,
    /// What particular findings must say, by name.
    #[serde(default)]
    findings: BTreeMap<String, ExpectedFinding>,
    /// How many processes of this name stop in this way.
    #[serde(default = "one")]
    count: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ExpectedGrace {
    source: String,
    /// The shortest and the longest grace that will do.
    seconds: [f64; 2],
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct ExpectedFinding {
    /// Pieces of text that the message has.
    #[serde(default)]
    says: Vec<String>,
    /// Pieces of text that the `fix` has.
    #[serde(default)]
    fix_says: Vec<String>,
    fix_code: Option<ExpectedCode>,
    /// The name of every adjustment that changed the severity.
    because: Option<Vec<String>>,
    /// The name of the finding of which this one is a consequence.
    follows: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum ExpectedCode {
    /// Whether the fix comes with code.
    Given(bool),
    Exactly(String),
}

impl ExpectedFinding {
    fn assert_on(&self, finding: &Finding) {
        for text in &self.says {
            assert!(finding.message.contains(text), "no {text:?} in the message of {finding:#?}");
        }
        for text in &self.fix_says {
            let said = finding.fix.as_ref().is_some_and(|fix| fix.contains(text));
            assert!(said, "no {text:?} in the fix of {finding:#?}");
        }
        match &self.fix_code {
            Some(ExpectedCode::Given(given)) => {
                assert!(finding.fix.is_some(), "no fix in {finding:#?}");
                assert_eq!(finding.fix_code.is_some(), *given, "code in {finding:#?}");
            }
            Some(ExpectedCode::Exactly(code)) => {
                assert_eq!(finding.fix_code.as_ref(), Some(code), "the code in {finding:#?}");
            }
            None => {}
        }
        if let Some(because) = &self.because {
            let names: Vec<_> = finding.because.iter().map(|it| it.name.clone()).collect();
            assert_eq!(&names, because, "the adjustments of {finding:#?}");
        }
        if let Some(cause) = &self.follows {
            let seen = finding.follows.as_ref().map(|it| &it.name);
            assert_eq!(seen, Some(cause), "the cause of {finding:#?}");
        }
    }
}

fn one() -> usize {
    1
}

fn is(stop: &Stop, who: &str, main: i32) -> bool {
    match who {
        "main" => stop.process.pid == main,
        name => stop.process.name == name,
    }
}

impl Expected {
    /// Whether there is nothing more to wait for. A `running` stop comes only as the run ends.
    pub fn has_arrived(&self, report: &Report, who: &str, main: i32) -> bool {
        let stops = report.stops.iter().filter(|stop| is(stop, who, main));
        self.mentions("running") || stops.count() >= self.count
    }

    /// Whether the verdict has this ending or finding.
    pub fn mentions(&self, word: &str) -> bool {
        self.verdict.iter().flat_map(|verdict| verdict.split([',', ' '])).any(|part| part == word)
    }

    /// Whether it lists the findings of `stop`.
    pub fn judges(&self, stop: &Stop, who: &str, main: i32) -> bool {
        self.verdict.is_some() && is(stop, who, main)
    }

    pub fn assert_on(&self, report: &Report, who: &str, main: i32) {
        let stops: Vec<_> = report.stops.iter().filter(|stop| is(stop, who, main)).collect();
        assert_eq!(stops.len(), self.count, "the number of stops of {who}");
        for stop in stops {
            self.assert_on_stop(stop, who);
        }
    }

    fn assert_on_stop(&self, stop: &Stop, who: &str) {
        if let Some(verdict) = &self.verdict {
            assert_eq!(&stop.verdict(), verdict, "the verdict on {who}");
        }
        if let Some(ending) = &self.ending {
            assert_eq!(&stop.ending, ending, "the ending of {who}");
        }
        if let Some(signals) = &self.signals {
            let seen: Vec<_> = stop.signals.iter().map(Sent::outline).collect();
            assert_eq!(&seen, signals, "the signals of {who}");
        }
        if self.exit.is_some() {
            let exit = stop.exit.clone().expect("an exit");
            let seen = exit.signal.or(exit.code.map(|code| code.to_string()));
            assert_eq!(seen, self.exit, "the exit of {who}");
        }
        if let Some(ExpectedGrace { source, seconds: [least, most] }) = &self.grace {
            let grace = stop.grace.as_ref().expect("a grace");
            let fits = &grace.source == source
                && grace.seconds.is_some_and(|it| (*least..=*most).contains(&it));
            assert!(fits, "{who} has {grace:?}, not {least} to {most} s from {source}");
        }
        if let Some(text) = &self.says {
            let said = stop.findings.iter().any(|finding| finding.message.contains(text));
            assert!(said, "no finding on {who} says {text:?}: {:?}", stop.findings);
        }
        for (name, expected) in &self.findings {
            let finding = stop.findings.iter().find(|finding| &finding.name == name);
            expected.assert_on(finding.unwrap_or_else(|| panic!("{who} has no {name}")));
        }
    }
}
