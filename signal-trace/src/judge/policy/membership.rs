//! Finds the service of the config file that a process belongs to, and so the policy that it is judged by.

use std::sync::Arc;

use super::{Fit, Match, Policy};
use crate::model::{Process, Program, Signal, SignalSet, Subject};

/// A policy for each service that can match a process, in the order of the file.
#[derive(Default)]
pub struct Services {
    each: Vec<(Match, Arc<Policy>)>,
    signals: SignalSet,
}

#[derive(Clone, Default)]
pub struct Membership {
    /// That of its service, if it has one.
    pub policy: Option<Arc<Policy>>,
    /// The pid of the process that answers for the service, if that is another.
    pub leader: Option<u32>,
    /// It was taken from its parent's.
    pub is_inherited: bool,
    /// Something that was not recorded could have put it in another service, or in one at all.
    pub is_doubtful: bool,
}

impl Services {
    #[must_use]
    pub fn of(policy: &Policy) -> Self {
        let each = policy.services.iter().filter_map(|service| {
            Some((service.matching.clone()?, Arc::new(policy.for_service(service))))
        });
        Self { each: each.collect(), signals: policy.services_signals() }
    }

    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.each.is_empty()
    }

    /// Whether `signal` stops some of them, and not every process.
    #[must_use]
    pub fn declare(&self, signal: Signal) -> bool {
        signal != Signal::TERM && self.signals.contains(signal)
    }

    /// How well a process fits the likeliest of those that stop by `signal`.
    #[must_use]
    pub fn fit(&self, signal: Signal, process: &Process, program: Option<&Program>) -> Fit {
        let declaring = self.each.iter().filter(|(_, policy)| policy.own_signal() == Some(signal));
        declaring.map(|(matching, _)| matching.fit(process, program)).max().unwrap_or(Fit::No)
    }

    /// The first service that a process matches, or else that of its nearest ancestor. `parent` is
    /// what is known of its parent's.
    #[must_use]
    pub fn membership(
        &self,
        process: &Process,
        program: Option<&Program>,
        parent: &Membership,
    ) -> Membership {
        let mut is_doubtful = false;
        let own = self.each.iter().find(|(matching, _)| {
            let fit = matching.fit(process, program);
            is_doubtful |= fit == Fit::Maybe;
            fit == Fit::Yes
        });
        // A main process answers for itself, whoever started it.
        if process.main {
            let policy = own.map(|(_, policy)| Arc::clone(policy));
            return Membership { policy, is_doubtful, ..Membership::default() };
        }
        let is_parents = |policy| parent.policy.as_ref().is_some_and(|it| Arc::ptr_eq(it, policy));
        if parent.policy.is_some() && own.is_none_or(|(_, policy)| is_parents(policy)) {
            let leader = parent.leader.or(Some(process.parent.pid));
            return Membership { leader, is_inherited: true, is_doubtful, ..parent.clone() };
        }
        let by_ancestor = || {
            process.ancestors().iter().find_map(|ancestor| {
                self.each.iter().find(|(matching, _)| matching.fits_below(ancestor, process))
            })
        };
        let Some((matching, policy)) = own.or_else(by_ancestor) else {
            return Membership { is_doubtful, ..Membership::default() };
        };
        let leader = matching.leader_of(process);
        Membership { policy: Some(Arc::clone(policy)), leader, is_inherited: false, is_doubtful }
    }
}

impl Membership {
    /// The policy of its service, or else the `general` one.
    #[must_use]
    pub fn policy_or<'a>(&'a self, general: &'a Policy) -> &'a Policy {
        self.policy.as_deref().unwrap_or(general)
    }

    /// A process under the name of its service.
    #[must_use]
    pub fn name(&self, subject: Subject) -> Subject {
        let Some(service) = self.policy.as_ref().and_then(|it| it.service.as_ref()) else {
            return subject;
        };
        let service = Some(service.name.clone());
        Subject { service, is_configured: true, leader: self.leader, ..subject }
    }
}
