//! What came of one round of `check`.

use std::time::Duration;

use serde::Serialize;

use super::{Finding, Name, Update, Verdict};

/// In the order in which they are played. `reload` may leave the configuration broken.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    strum::Display,
    strum::EnumIter,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RoundName {
    Stop,
    Repeat,
    Interrupt,
    Startup,
    Budget,
    Reload,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Pass,
    Fail,
    Skipped,
}

/// What became of the requests of `--load`.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Load {
    pub answered: usize,
    pub cut: usize,
    pub refused: usize,
    /// Whether any was in flight at the signal, or was sent after it.
    #[serde(rename = "tested")]
    pub has_met_the_stop: bool,
    /// The time from the signal to the first that was refused.
    #[serde(skip)]
    pub refused_after: Option<Duration>,
    #[serde(skip)]
    pub port: u16,
    /// How long after the signal they went on being sent.
    #[serde(skip)]
    pub lag: Duration,
}

#[derive(Clone)]
pub struct Round {
    pub name: RoundName,
    pub outcome: Outcome,
    /// What happened, in a few words.
    pub headline: String,
    /// Its signals and losses, in order.
    pub events: Vec<Update>,
    pub stops: Vec<Verdict>,
    /// The place in `stops` of the one that speaks for the service.
    pub chief: Option<usize>,
    /// The findings that have no stop to belong to.
    pub findings: Vec<Finding>,
    pub load: Option<Load>,
    pub service_output: Vec<Name>,
    /// Kept only if the work failed.
    pub work_output: Vec<Name>,
    pub took: Duration,
}

impl Round {
    #[must_use]
    pub fn chief(&self) -> Option<&Verdict> {
        self.stops.get(self.chief?)
    }

    /// Every finding, with its stop if it has one.
    pub fn all_findings(&self) -> impl Iterator<Item = (Option<&Verdict>, &Finding)> {
        let of_stops = self.stops.iter().flat_map(|verdict| {
            verdict.findings.iter().map(move |finding| (Some(verdict), finding))
        });
        of_stops.chain(self.findings.iter().map(|finding| (None, finding)))
    }

    /// The findings, on any of its stops, that follow from `cause` on the process `pid`.
    pub fn consequences(
        &self,
        pid: u32,
        cause: &Finding,
    ) -> impl Iterator<Item = (&Verdict, &Finding)> {
        self.all_findings()
            .filter(move |(_, finding)| finding.follows_from(pid, cause))
            .filter_map(|(verdict, finding)| Some((verdict?, finding)))
    }
}
