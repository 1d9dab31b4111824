//! Which supervisors have services here and do not answer.

use std::collections::BTreeMap;

use super::tracked::Tracked;
use crate::model::{Name, Observation, Supervisor};

/// The supervisors that were not reached, with the reason for each.
#[derive(Default)]
pub(super) struct Unreached(pub BTreeMap<Supervisor, Name>);

impl Unreached {
    /// Returns what has changed. A supervisor stays unreached until it answers, even if its services go.
    pub fn review<'a>(&mut self, services: impl Iterator<Item = &'a Tracked>) -> Vec<Observation> {
        let (mut problems, mut answering) = (BTreeMap::new(), Vec::new());
        for tracked in services {
            let supervisor = tracked.service.supervisor;
            problems.extend(tracked.problem().map(|problem| (supervisor, problem)));
            answering.extend(tracked.is_answered.then_some(supervisor));
        }
        let back =
            self.0.extract_if(.., |it, _| answering.contains(it) && !problems.contains_key(it));
        let mut changes: Vec<_> = back
            .map(|(supervisor, _)| Observation::Contact { supervisor, problem: None })
            .collect();
        for (supervisor, problem) in problems {
            if self.0.insert(supervisor, problem.clone()).is_none() {
                changes.push(Observation::Contact { supervisor, problem: Some(problem.clone()) });
            }
        }
        changes
    }
}
