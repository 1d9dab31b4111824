//! What the user has said: the grace, the stop signal, the time to react, and accepted findings.

mod matching;
mod membership;
mod service;

use std::{fmt, str::FromStr, sync::Arc, time::Duration};

use globset::GlobMatcher;

pub use self::{
    matching::{Condition, Fit, Match, MatchKey},
    membership::{Membership, Services},
    service::{Acceptance, ServicePolicy},
};
use super::rules;
use crate::model::{Finding, FindingKind, GraceSource, Name, Severity, Signal, SignalSet};

/// The grace that Kubernetes gives, used where none is known.
pub const ASSUMED_GRACE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Policy {
    pub grace: Option<Duration>,
    /// How long a process may take to respond to a signal.
    pub react: Duration,
    /// The stop signals besides SIGTERM.
    pub declared: SignalSet,
    pub allow: Vec<Selector>,
    pub deny: Vec<Selector>,
    /// Those of the config file. What one of them sets comes before all the above but the selectors.
    pub services: Vec<Arc<ServicePolicy>>,
    /// Set in the policy of one of those.
    pub service: Option<Arc<ServicePolicy>>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            grace: None,
            react: Duration::from_secs(1),
            declared: SignalSet::default(),
            allow: Vec::new(),
            deny: Vec::new(),
            services: Vec::new(),
            service: None,
        }
    }
}

/// The judging options as they were given, with nothing filled in.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub grace: Option<Duration>,
    pub react: Option<Duration>,
    pub declared: SignalSet,
    pub allow: Vec<Selector>,
    pub deny: Vec<Selector>,
    /// `None` where no config file was read.
    pub services: Option<Vec<Arc<ServicePolicy>>>,
}

impl Policy {
    /// For a run in which every process belongs to `service`, whatever its `match` says.
    #[must_use]
    pub fn of_one(service: &ServicePolicy, options: &Overrides) -> Self {
        let service = Arc::new(service.clone());
        // Each round of `check` has the last word on the times.
        let everything = Arc::new(ServicePolicy {
            matching: Some(Match::default()),
            grace: None,
            react: None,
            ..ServicePolicy::clone(&service)
        });
        let own = Self {
            declared: service.signal.into_iter().collect(),
            services: vec![Arc::clone(&everything)],
            service: Some(everything),
            ..Self::default().for_service(&service)
        };
        own.overridden(&Overrides { services: None, ..options.clone() })
    }

    /// These rules, but for what was given later.
    #[must_use]
    pub fn overridden(self, later: &Overrides) -> Self {
        let merge = |mut earlier: Vec<Selector>, given: &[Selector]| {
            earlier.retain(|old| !later.allow.iter().chain(&later.deny).any(|new| new.covers(old)));
            [&earlier, given].concat()
        };
        let services = later.services.as_ref().unwrap_or(&self.services);
        Self {
            services: services.iter().map(|it| Arc::new(it.giving_way_to(later))).collect(),
            service: self.service,
            grace: later.grace.or(self.grace),
            react: later.react.unwrap_or(self.react),
            declared: if later.declared.is_empty() { self.declared } else { later.declared },
            allow: merge(self.allow, &later.allow),
            deny: merge(self.deny, &later.deny),
        }
    }

    /// The policy of the processes of `service`.
    fn for_service(&self, service: &Arc<ServicePolicy>) -> Self {
        Self {
            grace: service.grace.or(self.grace),
            react: service.react.unwrap_or(self.react),
            declared: self.declared,
            allow: self.allow.clone(),
            deny: self.deny.clone(),
            services: Vec::new(),
            service: Some(Arc::clone(service)),
        }
    }

    /// The stop signal of its service.
    pub(super) fn own_signal(&self) -> Option<Signal> {
        self.service.as_ref()?.signal
    }

    fn services_signals(&self) -> SignalSet {
        self.services.iter().filter(|it| it.matching.is_some()).filter_map(|it| it.signal).collect()
    }

    /// What stops any process, besides SIGTERM.
    #[must_use]
    pub fn all_declared(&self) -> SignalSet {
        self.declared | self.services_signals()
    }

    /// The longest time to react that any process has.
    #[must_use]
    pub fn longest_react(&self) -> Duration {
        self.services.iter().filter_map(|it| it.react).fold(self.react, Duration::max)
    }

    /// The longest grace that any process has, where one that is not set is `usual`.
    #[must_use]
    pub fn longest_grace(&self, usual: Duration) -> Duration {
        let general = self.grace.unwrap_or(usual);
        self.services.iter().filter_map(|it| it.grace).fold(general, Duration::max)
    }

    /// Who set `grace`.
    pub(super) fn grace_source(&self) -> GraceSource {
        let is_its_services = self.service.as_ref().is_some_and(|it| it.grace.is_some());
        if is_its_services { GraceSource::Config } else { GraceSource::Flag }
    }

    #[must_use]
    pub fn grace_or_assumed(&self) -> Duration {
        self.grace.unwrap_or(ASSUMED_GRACE)
    }

    /// The severity that the user has set for a finding on a process with these names. A selector
    /// with a name beats one without, and between equals `--deny` wins.
    pub(super) fn severity(&self, kind: &FindingKind, names: &[&Name]) -> Option<Severity> {
        let allowed = self.allow.iter().map(|selector| (selector, Severity::Note));
        let denied = self.deny.iter().map(|selector| (selector, Severity::Error));
        allowed
            .chain(denied)
            .filter(|(selector, _)| selector.selects(kind, names))
            .max_by_key(|(selector, severity)| (selector.name.is_some(), *severity))
            .map(|(_, severity)| severity)
    }

    /// Whether the user may have set another severity for `finding`, under a name that is not known.
    pub(super) fn may_name(&self, finding: &Finding, names: &[&Name]) -> bool {
        let awaits_a_name = |it: &Selector| it.kind == finding.kind && !it.selects(it.kind, names);
        (finding.severity != Severity::Note && self.allow.iter().any(awaits_a_name))
            || (finding.severity != Severity::Error && self.deny.iter().any(awaits_a_name))
    }
}

/// `FINDING[:NAME]`.
#[derive(Clone, Debug)]
pub struct Selector {
    pub kind: &'static FindingKind,
    pub name: Option<GlobMatcher>,
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (finding, name) =
            text.split_once(':').map_or((text, None), |(finding, name)| (finding, Some(name)));
        let name = name.map(crate::model::glob).transpose()?.map(|glob| glob.compile_matcher());
        Ok(Self { kind: rules::named(finding)?.kind, name })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.kind)?;
        self.name.as_ref().map_or(Ok(()), |name| write!(f, ":{}", name.glob()))
    }
}

impl Selector {
    fn covers(&self, other: &Self) -> bool {
        self.kind == other.kind && (self.name.is_none() || self.to_string() == other.to_string())
    }

    fn selects(&self, kind: &FindingKind, names: &[&Name]) -> bool {
        self.kind == kind
            && self
                .name
                .as_ref()
                .is_none_or(|glob| names.iter().any(|name| crate::model::is_named(glob, name)))
    }
}
