//! Keeps looks out of a capture until their stop goes wrong, so that a healthy one leaves no stacks.

use foldhash::HashMap;

use crate::{
    judge::Engine,
    model::{Observation, ProcessId, Update},
};

#[derive(Default)]
pub(super) struct WithheldLooks(HashMap<ProcessId, Vec<Observation>>);

impl WithheldLooks {
    pub fn hold(&mut self, process: ProcessId, look: Observation) {
        self.0.entry(process).or_default().push(look);
    }

    /// Gives the looks that these updates call for, and forgets those of stops that ended well.
    pub fn release(&mut self, updates: &[Update], engine: &Engine) -> Vec<Observation> {
        let mut released = Vec::new();
        if self.0.is_empty() {
            return released;
        }
        for update in updates {
            match update {
                Update::Progress(verdict) | Update::Stop(verdict) if verdict.keeps_looks() => {
                    released.extend(self.0.remove(&verdict.process.id).into_iter().flatten());
                }
                Update::Stop(verdict) => _ = self.0.remove(&verdict.process.id),
                _ => {}
            }
        }
        if updates.iter().any(|update| matches!(update, Update::Withdrawn(_))) {
            self.0.retain(|process, _| engine.is_judging(*process));
        }
        released
    }

    /// For a capture that ends here: a stop that is still open has not shown itself healthy.
    pub fn release_all(&mut self) -> Vec<Observation> {
        self.0.drain().flat_map(|(_, looks)| looks).collect()
    }
}
