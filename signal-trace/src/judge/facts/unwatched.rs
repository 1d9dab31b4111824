//! What a request from before the run has left to go by, where only a SIGKILL was seen.

use std::time::Duration;

use super::Facts;
use crate::model::{Moment, Signal, Terms};

/// When a run began. No signal from before then was seen.
#[derive(Clone, Copy, Default)]
pub struct Beginning {
    pub at: Moment,
    /// How long the host had been suspended by then.
    pub suspended_us: u64,
}

/// Why a SIGKILL is taken to follow a request that came before the run.
#[derive(Clone, Copy)]
pub enum EarlierRequest {
    UnitWasStopping,
    StillPending(Signal),
    /// Its killer asks first and then waits this long, which is longer than the run had lasted.
    WithinGrace(Duration),
}

impl Facts<'_> {
    /// How long the run had lasted at the first signal, if the process is older than the run.
    pub fn watched_for(&self) -> Option<Duration> {
        let Beginning { at, suspended_us } = self.run.began;
        // A start counts the time spent suspended, and is 0 where it is unknown.
        let is_older = (1..at.0.saturating_add(suspended_us)).contains(&self.stop.id().start);
        is_older.then(|| self.first.at - at)
    }

    /// For a stop that began with its SIGKILL.
    pub fn earlier_request(&self) -> Option<EarlierRequest> {
        let watched = self.watched_for()?;
        if let Some(signal) = self.pending_request() {
            return Some(EarlierRequest::StillPending(signal));
        }
        if let Some(since) = self.family.stopping_since(self.first.at) {
            return (since < self.run.began.at).then_some(EarlierRequest::UnitWasStopping);
        }
        // A helper is killed without being asked as a matter of routine.
        let grace = self.killers_grace().filter(|grace| self.stop.process.main && watched < *grace);
        grace.map(EarlierRequest::WithinGrace)
    }

    fn pending_request(&self) -> Option<Signal> {
        let declared =
            self.run.policy.declared | self.terms().map(Terms::signals).unwrap_or_default();
        let mut requests = [Signal::TERM, Signal::INT]
            .into_iter()
            .chain(declared.iter())
            .chain(self.run.policy.own_signal());
        requests.find(|signal| self.stop.untaken.contains(*signal))
    }

    /// How long its killer may have been waiting, if that is one who keeps a timer.
    fn killers_grace(&self) -> Option<Duration> {
        let (process, policy, kill) = (&self.stop.process, self.run.policy, self.first);
        if !process.is_supervised_by(&kill.from) {
            return self.family.manages(&kill.from).then(|| policy.grace_or_assumed());
        }
        let was_running = process.was_active(self.run.began.at) || process.was_active(kill.at);
        let known = self.terms().filter(|terms| !terms.grace_unknown);
        let set = known.map_or(Some(policy.grace_or_assumed()), |terms| terms.grace);
        policy.grace.or(set).filter(|_| !was_running)
    }
}
