//! The judging options.

use std::time::Duration;

use globset::GlobMatcher;

use crate::model::{FindingKind, Name, Severity, SignalSet};

/// The grace that Kubernetes gives, used where none is known.
pub const ASSUMED_GRACE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Rules {
    pub grace: Option<Duration>,
    /// How long a process may take to respond to a signal.
    pub react: Duration,
    /// The stop signals besides SIGTERM.
    pub declared: SignalSet,
    pub allow: Vec<Selector>,
    pub deny: Vec<Selector>,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            grace: None,
            react: Duration::from_secs(1),
            declared: SignalSet::default(),
            allow: Vec::new(),
            deny: Vec::new(),
        }
    }
}

impl Rules {
    pub(super) fn grace_or_assumed(&self) -> Duration {
        self.grace.unwrap_or(ASSUMED_GRACE)
    }

    /// The severity that the user has set for a finding on a process with these names. A selector
    /// with a name beats one without, and between equals `--deny` wins.
    pub(super) fn severity(&self, kind: FindingKind, names: &[&Name]) -> Option<Severity> {
        let allowed = self.allow.iter().map(|selector| (selector, Severity::Note));
        let denied = self.deny.iter().map(|selector| (selector, Severity::Error));
        allowed
            .chain(denied)
            .filter(|(selector, _)| selector.selects(kind, names))
            .max_by_key(|(selector, severity)| (selector.name.is_some(), *severity))
            .map(|(_, severity)| severity)
    }
}

/// `FINDING[:NAME]`.
#[derive(Clone, Debug)]
pub struct Selector {
    pub kind: FindingKind,
    pub name: Option<GlobMatcher>,
}

impl Selector {
    fn selects(&self, kind: FindingKind, names: &[&Name]) -> bool {
        /// A process that dies at once is known only by the name that the kernel cuts to this.
        const COMM_BYTES: usize = 15;
        let matches = |glob: &GlobMatcher, name: &str| {
            glob.is_match(name)
                || (name.len() == COMM_BYTES && glob.glob().glob().starts_with(name))
        };
        self.kind == kind
            && self
                .name
                .as_ref()
                .is_none_or(|glob| names.iter().any(|name| matches(glob, name.raw())))
    }
}
