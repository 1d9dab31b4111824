//! What `audit` works out about a process that nobody has signalled.

use crate::model::{KillMode, Process, Sample, Signal, SignalSet, Subject, Terms, ThreadState};

/// What would become of a signal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Taken,
    Blocked,
    Ignored,
    Shielded,
    Fatal,
}

pub struct AuditFacts<'a> {
    pub process: &'a Process,
    pub subject: &'a Subject,
    pub sample: &'a Sample,
    /// What it may be waiting for, with `signalfd` or `sigwait`.
    pub awaited: SignalSet,
    /// What it would be asked to stop with.
    pub signal: Signal,
    pub terms: &'a Terms,
}

impl AuditFacts<'_> {
    /// What would become of a request to stop. `None` where its supervisor sends none.
    pub fn request(&self) -> Option<Fate> {
        let is_asked = self.signal != Signal::KILL && self.terms.kill_mode != KillMode::None;
        is_asked.then(|| self.fate(self.signal))
    }

    pub fn fate(&self, signal: Signal) -> Fate {
        let sample = self.sample;
        // A program that is at work may have blocked the signal just for now.
        let is_held = sample.blocked.contains(signal) && !sample.has(ThreadState::Running);
        if self.awaited.contains(signal) {
            Fate::Taken
        } else if is_held {
            Fate::Blocked
        } else if (sample.caught | sample.blocked).contains(signal) {
            Fate::Taken
        } else if (sample.ignored | SignalSet::IGNORED_BY_DEFAULT).contains(signal) {
            Fate::Ignored
        } else if self.process.is_init() {
            Fate::Shielded
        } else {
            Fate::Fatal
        }
    }

    /// Whether its supervisor signals its children too.
    pub fn is_signalled_as_a_group(&self) -> bool {
        self.terms.kill_mode == KillMode::ControlGroup
    }
}
