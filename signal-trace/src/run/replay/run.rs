//! One recording, through an engine of its own.

use std::{collections::BTreeMap, iter::Peekable, sync::mpsc};

use anyhow::Result;
use foldhash::HashMap;

use super::{
    Progress, Scope,
    clocks::Corrections,
    narrow::Selection,
    pieces::{self, Piece},
    recordings::Recording,
};
use crate::{
    capture::{Header, Stream},
    judge::{Clock, Engine, Output, Overrides},
    model::{
        EndReason, Event, Moment, Name, Observation, Period, SignalSet, Supervisor, Thinned, Update,
    },
    show::words,
};

/// The pieces that are taken before their updates are handed on.
const BATCH: usize = 1024;

pub(super) struct Run {
    /// Its stops' ids among those of all the runs.
    pub numbers: HashMap<u64, u64>,
    header: Header,
    pieces: Peekable<std::iter::Flatten<mpsc::IntoIter<Vec<Piece>>>>,
    engine: Engine,
    selection: Selection,
    clock: Clock,
    corrections: Corrections,
    now: Moment,
    lost: u64,
    thinned: Option<Thinned>,
    /// With the reason, where that was recorded.
    unreached: BTreeMap<Supervisor, Option<Name>>,
    ending: Option<EndReason>,
    is_exhausted: bool,
    out: Output,
}

impl Run {
    pub fn start(
        mut recording: Recording,
        progress: &Progress,
        overrides: &Overrides,
        scope: &Scope,
        notices: &mut Vec<String>,
    ) -> Result<Self> {
        let header = recording.header().clone();
        let recorded = header.policy()?;
        let watched = SignalSet::REQUESTS | recorded.all_declared();
        let policy = recorded.overridden(overrides);
        note_shortcomings(&recording, policy.all_declared().without(watched), notices);
        let mut run = Self {
            numbers: HashMap::default(),
            corrections: std::mem::take(&mut recording.corrections),
            pieces: pieces::read(recording, progress)?.into_iter().flatten().peekable(),
            engine: Engine::new(policy),
            selection: Selection::new(&scope.targets),
            clock: Clock { at: header.at, reads: header.time },
            now: header.at,
            lost: 0,
            thinned: None,
            unreached: header.unreached.iter().map(|supervisor| (*supervisor, None)).collect(),
            ending: None,
            is_exhausted: false,
            out: Output { verdicts_only: scope.verdicts_only, ..Output::default() },
            header,
        };
        run.engine.handle(run.header.start(), &mut run.out);
        if run.header.mid_stop {
            run.engine.doubt(run.now);
        }
        Ok(run)
    }

    pub fn host(&self) -> &Name {
        &self.header.host
    }

    pub fn has_ended(&self) -> bool {
        self.is_exhausted
    }

    /// When it next has something to say, in microseconds of the wall clock.
    pub fn next_time(&mut self) -> i64 {
        let next = match self.pieces.peek() {
            Some(Piece::Event(event)) if self.out.updates.is_empty() => {
                self.engine.due().map_or(event.at, |due| due.min(event.at))
            }
            _ => self.now,
        };
        self.clock
            .reads
            .as_microsecond()
            .saturating_add(next.0.wrapping_sub(self.clock.at.0).cast_signed())
    }

    /// Judges up to `until`, or for a batch's worth, and returns what is in scope.
    pub fn advance(
        &mut self,
        until: i64,
        scope: &Scope,
        notices: &mut Vec<String>,
    ) -> Result<Vec<Update>> {
        for _ in 0..BATCH {
            self.piece(notices)?;
            if self.is_exhausted
                || (until != i64::MAX && (!self.out.updates.is_empty() || self.next_time() > until))
            {
                break;
            }
        }
        // Nobody can be sampled now.
        self.out.forget_wishes();
        let mut updates = std::mem::take(&mut self.out.updates);
        updates.retain_mut(|update| scope.includes(update) && self.selection.admits(update));
        Ok(updates)
    }

    fn piece(&mut self, notices: &mut Vec<String>) -> Result<()> {
        // What falls due between two events is merged with other runs at its own time.
        if let (Some(Piece::Event(next)), Some(due)) = (self.pieces.peek(), self.engine.due())
            && due < next.at
        {
            self.engine
                .handle(Event { at: Moment(due.0 + 1), what: Observation::Tick }, &mut self.out);
            return Ok(());
        }
        match self.pieces.next() {
            Some(Piece::Event(event)) => self.handle(event),
            Some(Piece::Damage(notice)) => {
                notices.extend(notice);
                // The next good line is the first that is known to come after the missing ones.
                let until = if let Some(Piece::Event(next)) = self.pieces.peek() {
                    next.at.max(self.now)
                } else {
                    self.now
                };
                self.handle(Event {
                    at: self.now,
                    what: Observation::Lost { events: 1, critical: 1, until },
                });
            }
            Some(Piece::Notice(notice)) => notices.push(notice),
            Some(Piece::Failed(error)) => return Err(error),
            None => {
                self.is_exhausted = true;
                let ending = *self.ending.get_or_insert(EndReason::Cut);
                self.engine
                    .handle(Event { at: self.now, what: Observation::End(ending) }, &mut self.out);
            }
        }
        Ok(())
    }

    fn handle(&mut self, mut event: Event) {
        match &event.what {
            // Without the stream that has the exits, a request would look as if it hung for ever.
            Observation::Sent(_)
                if self.header.stream == Stream::Signals && self.engine.concerns_a_stop(&event) =>
            {
                return;
            }
            // The other stream begins where it was rotated, which may be before this one does.
            Observation::Sent(_)
                if self.header.segment > 0
                    && event.at + crate::model::SAME_REQUEST < self.header.at =>
            {
                return;
            }
            Observation::Clock(reads) => {
                self.clock =
                    Clock { at: event.at, reads: self.corrections.apply(event.at, *reads) };
                event.what = Observation::Clock(self.clock.reads);
            }
            Observation::Lost { events, .. } => self.lost = self.lost.saturating_add(*events),
            Observation::Thinned { stops: stops @ 1.. } => {
                let stops = stops.saturating_add(self.thinned.map_or(0, |so_far| so_far.stops));
                self.thinned = Some(Thinned { stops, until: self.clock.time(event.at) });
            }
            Observation::Contact { supervisor, problem: problem @ Some(_) } => {
                self.unreached.insert(*supervisor, problem.clone());
            }
            // An editor may have moved it, and what follows is still evidence.
            Observation::End(reason) => {
                (self.ending, event.what) = (Some(*reason), Observation::Tick);
            }
            _ => {}
        }
        self.now = self.now.max(event.at);
        self.selection.learn(&event.what);
        self.engine.handle(event, &mut self.out);
    }

    pub fn close(self, notices: &mut Vec<String>) -> Period {
        notices.extend(self.selection.shortcomings());
        let Header { host, boot, time, filter, stream, resumed, unobserved, .. } = self.header;
        let blind = unobserved.map(|what| format!("On {host}, {}", words::unobserved(what)));
        notices.extend(blind.filter(|notice| !notices.contains(notice)));
        notices.extend(resumed.iter().map(|it| {
            format!("On {host}, recording began again at {time:.0} after a fault: {}.", it.after)
        }));
        for (supervisor, reason) in &self.unreached {
            let notice = format!("On {host}, {}", words::unreached(*supervisor, reason.as_ref()));
            notices.extend((!notices.contains(&notice)).then_some(notice));
        }
        Period {
            host,
            boot,
            from: time,
            to: self.clock.time(self.now).max(time),
            watching: filter.watching,
            ending: self.ending.unwrap_or(EndReason::Cut),
            lost: self.lost,
            thinned: self.thinned,
            due_since: resumed.map(|resumed| resumed.began),
            has_stops: stream == Stream::Stops,
        }
    }
}

/// Says what a recording lacks. `undeclared` are the stop signals that it was not made for.
fn note_shortcomings(recording: &Recording, undeclared: SignalSet, notices: &mut Vec<String>) {
    let Some(first) = recording.main.first() else {
        return;
    };
    let (name, header) = (&first.name, &first.header);
    for signal in undeclared.iter() {
        notices.push(if SignalSet::ROUTINE.contains(signal) && !header.filter.all_signals {
            format!("{name} has no {signal}, which is routine and was not recorded; record with --signal {signal}.")
        } else {
            format!("{name} was not recorded with --signal {signal}, so its stops by {signal} lack samples and children.")
        });
    }
    if header.stream == Stream::Signals {
        notices.push(format!("{name} has only signals that were part of no stop; the stops are in its folder's other files."));
    }
    if header.segment == 0 && recording.signals.first().is_some_and(|part| part.header.segment > 0)
    {
        notices.push(format!(
            "{name}: the oldest signals that were part of no stop have been rotated away."
        ));
    }
}
