//! The rules that raise findings. Each looks at a case, and states its evidence in a sentence.

mod children;
mod deadline;
mod exit;
mod landing;
mod repeat;
mod supervisor;

use std::fmt;

pub(super) use self::deadline::{MOST_OF_THE_GRACE, UNKILLABLE_AFTER};
use super::{
    case::Case,
    stop::{Basis, Stop},
    timeline::{Entry, SAME_REQUEST},
};
use crate::{
    judge::catalog::raise,
    model::{Ending, Finding, FindingKind, Network, Severity, Subject},
};

type Rule = fn(Case<'_>, Ending) -> Option<Finding>;

const RULES: [Rule; 13] = [
    repeat::swallowed,
    repeat::aborted,
    landing::ignored,
    landing::blocked,
    deadline::killed,
    deadline::overrun,
    deadline::near_miss,
    deadline::still_accepting,
    deadline::unkillable,
    supervisor::watchdog,
    supervisor::slow_stop_command,
    children::not_forwarded,
    exit::ended_badly,
];

impl Case<'_> {
    pub fn findings(self, ending: Ending, subject: &Subject) -> Vec<Finding> {
        let mut findings: Vec<_> = RULES.iter().filter_map(|rule| rule(self, ending)).collect();
        for finding in findings.iter_mut().filter(|finding| self.is_excused(finding.kind)) {
            finding.severity = Severity::Note;
        }
        self.policy.settle(&mut findings, &subject.names());
        findings
    }

    /// Whether the circumstances make a finding no more than a note.
    fn is_excused(self, kind: FindingKind) -> bool {
        use FindingKind as K;
        if matches!(kind, K::OomKilled | K::Unkillable | K::SlowStopCommand) {
            return false;
        }
        let own_doing = self.first().from.is(self.stop.id());
        // Nobody reads the status of what is left in a login session, and sshd's is 255.
        let is_logged_out =
            self.terms().is_some_and(|terms| terms.hangs_up) && self.timer().is_some();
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
            || (kind == K::DirtyExit && is_logged_out)
            || (self.stop.loss.is_some() && rests_on_absence)
    }

    /// Whether it began with a SIGHUP that meant "go away", and not "reload": a closed terminal, or
    /// a parent that ends its helper that way, as `ssh` does its proxy and a shell its jobs.
    fn is_hangup(self) -> bool {
        let (process, first) = (&self.stop.process, self.first());
        let closed = |stop: &Stop| stop.timeline.requests().any(|request| request.hangup);
        let parent = self.parent().filter(|parent| parent.basis == Basis::Reload);
        let with_parent = parent.is_some_and(|parent| {
            parent.timeline.first().origin.distance(first.origin) <= SAME_REQUEST
        });
        let is_helper =
            !process.main && first.network != Network::Server && process.parent.pid != 1;
        // A terminal emulator signals the whole group of its session's leader.
        self.stop.basis == Basis::Reload
            && (closed(self.stop)
                || parent.is_some_and(closed)
                || (is_helper && (first.from.is(process.parent) || with_parent)))
    }
}

/// "SIGTERM from systemd (1)".
impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} from {}", self.signal, self.from)
    }
}
