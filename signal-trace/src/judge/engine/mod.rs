//! Files events into stops, and has each judged afresh whenever it changes or a deadline passes.
//!
//! An early warning and a final finding come from the same rules, and the final one rests
//! on the kernel's timestamps however late they were read.

mod clients;
mod commands;
mod intake;
mod late_terms;
mod looks;
mod members;
mod pending_signals;
mod review;
mod roles;
#[cfg(test)]
mod tests;
mod wall_clock;

use foldhash::HashSet;

pub use self::wall_clock::Clock;
use self::{clients::StoppedServers, members::Descriptions, pending_signals::PendingSignals};
use super::{
    Policy, Services, Trial,
    facts::{Beginning, RunContext},
    stops::{Sighting, Stop, Stops},
};
use crate::model::{
    Event, LookRequest, Moment, Name, Observation, Probe, ProcessId, Reading, Round, Summary,
    Update,
};

/// The version of the JSON output.
pub const SCHEMA: u32 = 1;

/// What the engine has to say. Its caller empties it.
#[derive(Default)]
pub struct Output {
    pub updates: Vec<Update>,
    /// The readings that it would like. It does without them.
    pub probes: Vec<Probe>,
    /// The same for looks, which cost far more.
    pub looks: Vec<LookRequest>,
    /// Set by a caller that has no use for the lines of signals, which are most of the work.
    pub verdicts_only: bool,
    /// Set by a caller that wants each reported process paired with those that its verdict rests on.
    pub relatives: Option<Vec<[ProcessId; 2]>>,
}

impl Output {
    /// For a caller that has no live process to read.
    pub fn forget_wishes(&mut self) {
        self.probes.clear();
        self.looks.clear();
    }
}

pub struct Engine {
    policy: Policy,
    services: Services,
    descriptions: Descriptions,
    clock: Clock,
    host: Name,
    boot: Name,
    began: Beginning,
    now: Moment,
    pending_signals: PendingSignals,
    stops: Stops,
    stopped_servers: StoppedServers,
    numbered: u64,
    /// The end of the last loss that a verdict may depend on.
    loss: Option<Moment>,
    /// The live processes that have taken a SIGHUP and run on.
    reloaded: HashSet<ProcessId>,
    summary: Summary,
    /// Every stop is kept for [`Self::conclude`].
    is_for_a_round: bool,
}

impl Engine {
    #[must_use]
    pub fn new(policy: Policy) -> Self {
        Self {
            services: Services::of(&policy),
            descriptions: Descriptions::default(),
            policy,
            clock: Clock::default(),
            host: Name::default(),
            boot: Name::default(),
            began: Beginning::default(),
            now: Moment::default(),
            pending_signals: PendingSignals::default(),
            stops: Stops::default(),
            stopped_servers: StoppedServers::default(),
            numbered: 0,
            loss: None,
            reloaded: HashSet::default(),
            summary: Summary::default(),
            is_for_a_round: false,
        }
    }

    /// Makes it keep every stop, so that a round of `check` can be judged as a whole.
    pub fn keep_for_a_round(&mut self) {
        self.is_for_a_round = true;
    }

    /// Judges every stop of a run that has ended, with what only a test can know.
    pub fn conclude(&mut self, trial: &Trial) -> Round {
        for id in self.stops.ids() {
            if let Some((stop, program)) = self.stops.get_mut(id).zip(trial.programs.get(&id.pid)) {
                stop.see_program(program);
            }
        }
        super::round::judge(self.context(), trial)
    }

    fn context(&self) -> RunContext<'_> {
        let Self { stops, policy, host, boot, began, .. } = self;
        RunContext { stops, policy, host, boot, began: *began, time: self.clock.time(self.now) }
    }

    pub fn handle(&mut self, event: Event, out: &mut Output) {
        let at = event.at;
        self.advance(at, out);
        match event.what {
            Observation::Start(ready) => {
                self.clock = Clock { at, reads: ready.time };
                self.began =
                    Beginning { at: ready.began.unwrap_or(at), suspended_us: ready.suspended_us };
                (self.host, self.boot) = (ready.host.clone(), ready.boot.clone());
                out.updates.push(Update::Ready { schema: SCHEMA, ready });
            }
            Observation::Clock(reads) => self.clock = Clock { at, reads },
            Observation::Sent(sent) => self.sent(at, sent, out),
            Observation::Delivered { process, signal, disposition, one_shot } => {
                self.learn(at, process, Sighting::Delivered(signal, disposition), one_shot, out);
            }
            Observation::Exited { process, exit, pending } => {
                self.learn(at, process, Sighting::Exited(pending), false, out);
                if let Some(stop) = self.stops.get_mut(process) {
                    stop.untaken = pending;
                }
                self.gone(at, process, Some(exit));
            }
            Observation::Runs { process, program } => {
                self.describe_program(process, &program);
                if let Some(stop) = self.stops.get_mut(process) {
                    stop.program.get_or_insert(*program);
                }
                self.reconsider(process);
            }
            Observation::Orphaned { parent, child, name } => {
                self.orphaned(parent, child, name, out);
            }
            Observation::Sampled { process, began, reading: Reading::Alive(sample) } => {
                self.learn(at, process, Sighting::Sampled(began, &sample), false, out);
                self.sampled(began, process, &sample);
            }
            Observation::Sampled { process, reading: Reading::Gone, .. } => {
                self.gone(at, process, None);
            }
            Observation::Looked { process, began, look } => self.looked(process, began, look),
            Observation::Clients { process, news } => self.heard_of_clients(process, &news),
            Observation::Supervised { process, service } => self.supervised(process, service),
            Observation::Withdrawn(process) => {
                if let Some(stop) = self.stops.get(process).filter(|stop| !stop.is_reported()) {
                    out.updates.extend(stop.number.map(Update::Withdrawn));
                    self.stops.remove(process);
                }
            }
            Observation::Contact { supervisor, problem } => {
                let time = self.clock.time(at);
                out.updates.push(match problem {
                    Some(reason) => Update::Unreached { time, supervisor, reason },
                    None => Update::Reached { time, supervisor },
                });
            }
            Observation::Lost { events, critical, until } => {
                self.lost(events, critical, until, out);
            }
            Observation::Slept { .. } | Observation::Thinned { .. } | Observation::Tick => {}
            Observation::End(_) => self.end(out),
        }
    }

    /// When the engine next needs to be told the time.
    #[must_use]
    pub fn due(&self) -> Option<Moment> {
        match (self.pending_signals.due(), self.stops.due()) {
            (Some(one), Some(other)) => Some(one.min(other)),
            (one, other) => one.or(other),
        }
    }

    /// Whether no verdict and no disposition is still to come.
    #[must_use]
    pub fn is_settled(&self) -> bool {
        let is_open =
            |stop: &Stop| stop.is_under_way() || (!stop.is_reported() && stop.exit().is_some());
        self.pending_signals.is_empty() && !self.stops.iter().any(is_open)
    }

    /// Whether a stop is under way.
    #[must_use]
    pub fn has_open_stops(&self) -> bool {
        self.stops.iter().any(Stop::is_under_way)
    }

    /// Whether a process has a stop whose verdict is still to come.
    #[must_use]
    pub fn is_judging(&self, process: ProcessId) -> bool {
        self.stops.get(process).is_some_and(|stop| !stop.is_reported())
    }

    /// Whether an event that is about to be handled can bear on a verdict.
    #[must_use]
    pub fn concerns_a_stop(&self, event: &Event) -> bool {
        let known = |id| self.stops.get(id).is_some() || self.stops.left_by(id).is_some();
        match &event.what {
            Observation::Sent(sent) => {
                self.can_open(sent)
                    || known(sent.to.id)
                    || (sent.from.is(sent.to.parent) && known(sent.to.parent))
            }
            Observation::Lost { critical, .. } => *critical > 0,
            Observation::Orphaned { .. }
            | Observation::Looked { .. }
            | Observation::Clients { .. } => true,
            other => other.process().is_none_or(known),
        }
    }

    /// Takes it that events before `at` are missing, though nobody can count them.
    pub fn doubt(&mut self, at: Moment) {
        self.loss = self.loss.max(Some(at));
        for id in self.stops.ids() {
            if let Some(stop) = self.stops.get_mut(id).filter(|stop| !stop.is_reported()) {
                stop.loss = self.loss;
                self.touch(id);
            }
        }
    }

    /// Does what fell due before `to`, each thing at its own moment.
    pub fn advance(&mut self, to: Moment, out: &mut Output) {
        while let Some(due) = self.due().filter(|due| *due < to) {
            self.now = self.now.max(due);
            if self.pending_signals.due() == Some(due) {
                self.pending_signals.advance(self.now, out);
            } else if let Some(id) = self.stops.pop_due() {
                self.review(id, out);
            }
        }
        self.now = self.now.max(to);
    }

    fn end(&mut self, out: &mut Output) {
        self.pending_signals.flush(out);
        let mut ids = self.stops.ids();
        ids.sort_by_key(|id| self.stops.get(*id).map(Stop::began));
        for id in ids {
            self.report(id, out);
        }
        if !self.is_for_a_round {
            self.stops = Stops::default();
        }
        out.updates.push(Update::Summary(self.summary));
    }
}
