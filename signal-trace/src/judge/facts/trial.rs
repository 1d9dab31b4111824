//! What only a test can know: who does the work, what became of it, and how other rounds went.

use std::{fmt, time::Duration};

use foldhash::HashMap;

use super::Facts;
use crate::model::{Ending, Exit, Load, Name, Program, RoundName, Severity, Signal};

/// One round of `check`, as it was played.
pub struct Trial {
    pub round: RoundName,
    /// What fails the round.
    pub failing: Severity,
    /// What the service is asked to stop with.
    pub signal: Signal,
    /// The pid of the process that is signalled.
    pub main: u32,
    /// The processes that do the work: the topmost that listen, or else the main one.
    pub servers: Vec<u32>,
    /// What its processes run, by pid. One that dies of its signal cannot be asked afterwards.
    pub programs: HashMap<u32, Program>,
    /// The name of the main process, where the command exited and left that running.
    pub daemon: Option<Name>,
    /// What was still running `--react` after the main process had gone.
    pub leftovers: Vec<Leftover>,
    pub work: Work,
    /// The first that failed, of several.
    pub failed_work: Option<WorkPosition>,
    pub load: Option<Load>,
    /// How the round `stop` went.
    pub baseline: Option<Baseline>,
    /// How the round `repeat` saw it abort.
    pub abort: Option<Exit>,
    /// In `repeat`, how long the drain would take if the repeat changed nothing.
    pub usual_drain: Option<Duration>,
    /// It was not played, or told nothing.
    pub is_skipped: bool,
    /// In `reload`, how it failed.
    pub reload: Option<Reload>,
}

pub struct Leftover {
    pub pid: u32,
    pub parent: u32,
    pub name: Name,
    pub listens: bool,
}

/// What became of `--work`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Work {
    NotGiven,
    /// It was given, and this round does not wait for it.
    NotAwaited,
    Finished,
    /// With no exit, it never finished.
    Failed(Option<Exit>),
}

/// Names one of several `--work` commands, whose text may hold a secret.
#[derive(Clone, Copy)]
pub struct WorkPosition {
    /// From 1.
    pub number: usize,
    pub of: usize,
}

#[derive(Clone, Copy)]
pub struct Baseline {
    pub ending: Ending,
    pub exit: Option<Exit>,
    pub work: Work,
    pub has_passed: bool,
    /// It finished what it had taken on, though the round may have failed for something else.
    pub has_drained: bool,
    pub is_under_load: bool,
}

/// A SIGHUP that the service did not survive.
#[derive(Clone)]
pub struct Reload {
    /// "first" or "second".
    pub which: &'static str,
    /// The test of readiness that it then failed. With none, it ended.
    pub unready: Option<String>,
    pub exit: Option<Exit>,
}

impl fmt::Display for WorkPosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "--work {} of {}", self.number, self.of)
    }
}

impl Work {
    #[must_use]
    pub fn has_failed(self) -> bool {
        matches!(self, Self::Failed(_))
    }
}

impl Trial {
    /// A round of which nothing is known yet.
    #[must_use]
    pub fn new(round: RoundName, failing: Severity, signal: Signal) -> Self {
        Self {
            round,
            failing,
            signal,
            main: 0,
            servers: Vec::new(),
            programs: HashMap::default(),
            daemon: None,
            leftovers: Vec::new(),
            work: Work::NotGiven,
            failed_work: None,
            load: None,
            baseline: None,
            abort: None,
            usual_drain: None,
            is_skipped: false,
            reload: None,
        }
    }

    /// What became of `--load` in the round that answers for it.
    pub(in crate::judge) fn load_at_stop(&self) -> Option<Load> {
        self.load.filter(|_| self.round == RoundName::Stop)
    }

    /// Whether a `drain` was clearly shorter than the usual one.
    pub(in crate::judge) fn is_beaten_by(&self, drain: Duration) -> bool {
        const CLEARLY: f64 = 0.9;
        self.usual_drain.is_some_and(|usual| drain <= usual.mul_f64(CLEARLY))
    }
}

/// A stop's part in a round.
#[derive(Clone, Copy)]
pub struct UnderTest<'a> {
    pub trial: &'a Trial,
    /// It speaks for the service.
    pub is_chief: bool,
    /// It does the work.
    pub serves: bool,
}

/// A whole round, for the rules that judge more than one stop.
pub struct RoundFacts<'a> {
    pub trial: &'a Trial,
    pub react: Duration,
    /// In the order in which they began.
    pub stops: Vec<Facts<'a>>,
}

impl<'a> RoundFacts<'a> {
    /// The stop that speaks for the service: that of the process which does the work, if it was asked.
    pub fn chief(&self) -> Option<&Facts<'a>> {
        self.stops.iter().find(|facts| facts.test.is_some_and(|test| test.is_chief))
    }
}
