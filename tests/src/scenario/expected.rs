//! The right answer for one process.

use serde::Deserialize;

use crate::{
    Report,
    report::{Sent, Stop},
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
    }
}
