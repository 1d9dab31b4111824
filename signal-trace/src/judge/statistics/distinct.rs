//! Counts a stop once, though two recorders saw it.

use std::{sync::Arc, time::Duration};

use crate::model::Verdict;

/// Two recorders on one host stamp the same signal no further apart than this.
const SAME_STOP: Duration = Duration::from_millis(10);

/// Sorts stops by time, and keeps the fuller of two records of the same one.
pub fn distinct(mut stops: Vec<Arc<Verdict>>) -> Vec<Arc<Verdict>> {
    let process =
        |verdict: &Verdict| (verdict.process.id, verdict.boot.clone(), verdict.host.clone());
    stops.sort_by_cached_key(|verdict| (process(verdict), verdict.began));
    stops.dedup_by(|later, earlier| {
        let is_same =
            later.began - earlier.began <= SAME_STOP && process(later) == process(earlier);
        if is_same && (later.exit.is_some(), later.drain) > (earlier.exit.is_some(), earlier.drain)
        {
            std::mem::swap(later, earlier);
        }
        is_same
    });
    stops.sort_by_key(|verdict| (verdict.time, verdict.id));
    stops
}
