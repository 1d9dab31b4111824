//! The rules that raise findings. Each looks at a case, and states its evidence in a sentence.

mod children;
mod deadline;
mod exit;
mod landing;
mod repeat;

use std::fmt;

pub(super) use self::deadline::{MOST_OF_THE_GRACE, UNKILLABLE_AFTER};
use super::{case::Case, stop::Basis, timeline::Entry};
use crate::model::{Ending, Finding, FindingKind, Severity, Subject};

type Rule = fn(Case<'_>, Ending) -> Option<Finding>;

const RULES: [Rule; 11] = [
    repeat::swallowed,
    repeat::aborted,
    landing::ignored,
    landing::blocked,
    deadline::killed,
    deadline::overrun,
    deadline::near_miss,
    deadline::still_accepting,
    deadline::unkillable,
    children::not_forwarded,
    exit::ended_badly,
];

impl Case<'_> {
    pub fn findings(self, ending: Ending, subject: &Subject) -> Vec<Finding> {
        let mut findings: Vec<_> = RULES.iter().filter_map(|rule| rule(self, ending)).collect();
        for finding in findings.iter_mut().filter(|finding| self.is_excused(finding.kind)) {
            finding.severity = Severity::Note;
        }
        self.rules.settle(&mut findings, &subject.names());
        findings
    }

    /// Whether the circumstances make a finding no more than a note.
    fn is_excused(self, kind: FindingKind) -> bool {
        use FindingKind as K;
        if matches!(kind, K::OomKilled | K::Unkillable) {
            return false;
        }
        let own_doing = self.first().from.is(self.stop.id());
        // These conclude from a signal that was not seen, and it may be among those lost.
        let rests_on_absence = matches!(
            kind,
            K::NotForwarded
                | K::KilledWithoutWarning
                | K::DirtyExit
                | K::DiedOnReload
                | K::StopBlocked
        );
        self.stop.basis == Basis::Tentative
            || own_doing
            || self.is_hangup()
            || (self.is_retired_worker() && !matches!(kind, K::GraceOverrun | K::CrashedInDrain))
            || (self.stop.loss.is_some() && rests_on_absence)
    }

    /// Whether it began with a closed terminal.
    fn is_hangup(self) -> bool {
        let closed = |stop: &super::stop::Stop| {
            stop.basis == Basis::Reload && stop.timeline.requests().any(|request| request.hangup)
        };
        // A terminal emulator signals the whole group of its session's leader.
        closed(self.stop) || (self.stop.basis == Basis::Reload && self.parent().is_some_and(closed))
    }
}

/// A finding at the severity that the catalog gives it.
fn raise(kind: FindingKind, message: String) -> Finding {
    Finding { kind, severity: crate::catalog::entry(kind).severity, message }
}

impl Finding {
    fn at(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }
}

/// "SIGTERM from systemd (1)".
impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} from {}", self.signal, self.from)
    }
}
