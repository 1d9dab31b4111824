//! What the TUI remembers of a run, within bounds.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use crate::{
    judge::episodes::episodes,
    model::{
        Ending, Episode, Moment, Name, Ready, Role, SignalLine, Summary, Supervisor, Update,
        Verdict,
    },
};

pub(super) const STOPS: usize = 5_000;
/// These are kept whatever their verdict, or a history full of bad stops would hide every good one.
const NEWEST_STOPS: usize = 500;
pub(super) const SIGNALS: usize = 5_000;
const OUTPUT_LINES: usize = 2_000;

#[derive(Clone)]
pub(super) struct Stop {
    pub verdict: Arc<Verdict>,
    /// Its verdict is provisional.
    pub open: bool,
    /// What a filter searches. Making it anew for every stop would take most of a frame.
    pub searchable: OnceCell<String>,
}

impl Stop {
    fn new(verdict: Arc<Verdict>, open: bool) -> Self {
        Self { verdict, open, searchable: OnceCell::new() }
    }

    pub fn is_running(&self) -> bool {
        self.open && self.verdict.ending == Ending::Running
    }

    /// An open stop has no ending yet, so this says how it stands.
    pub fn standing(&self) -> String {
        let steps = &self.verdict.signals;
        let state = match steps {
            _ if !self.is_running() => return self.verdict.ending.to_string(),
            _ if steps.iter().any(|step| step.role == Role::Kill) => "dying",
            _ if steps
                .iter()
                .any(|step| step.role != Role::Other && step.disposition.is_taken()) =>
            {
                "draining"
            }
            _ => "asked",
        };
        state.into()
    }

    /// How much of its grace is used, up to `now` while it runs.
    pub fn grace_used(&self, now: Option<Moment>) -> Duration {
        let grace = self.verdict.grace;
        now.filter(|_| self.is_running()).map_or(grace.used, |now| now - grace.began)
    }

    pub fn drain(&self, now: Option<Moment>) -> Duration {
        now.filter(|_| self.is_running()).map_or(self.verdict.drain, |now| now - self.verdict.began)
    }
}

#[derive(Clone, Default)]
pub(super) struct History {
    pub ready: Option<Ready>,
    pub hosts: BTreeSet<Name>,
    pub unreached: BTreeSet<Supervisor>,
    /// `None` in a replay, where nothing is running now.
    pub now: Option<Moment>,
    pub stops: BTreeMap<u64, Stop>,
    pub open: BTreeSet<u64>,
    /// The stops that closed last, each with whether it is bad.
    newest: VecDeque<(bool, u64)>,
    /// The other closed stops in the order in which they are forgotten: the healthy first, then by age.
    closed: BTreeSet<(bool, u64)>,
    /// Worked out when they are first wanted after a change.
    episodes: OnceCell<Vec<Episode>>,
    pub signals: VecDeque<SignalLine>,
    /// Counts the forgotten too.
    pub signals_seen: u64,
    pub output: VecDeque<Name>,
    pub lines_seen: u64,
    pub summary: Summary,
}

impl History {
    pub fn apply(&mut self, update: Update) {
        self.summary.add(&update);
        if matches!(update, Update::Withdrawn(_) | Update::Progress(_) | Update::Stop(_)) {
            self.episodes.take();
        }
        match update {
            Update::Ready { ready, .. } => {
                self.hosts.insert(ready.host.clone());
                self.unreached.extend(&ready.unreached);
                self.ready = Some(ready);
            }
            Update::Unreached { supervisor, .. } => _ = self.unreached.insert(supervisor),
            Update::Reached { supervisor, .. } => _ = self.unreached.remove(&supervisor),
            Update::Signal(line) => {
                self.signals_seen += 1;
                push(&mut self.signals, line, SIGNALS);
            }
            Update::Finding(_) | Update::Lost { .. } | Update::Summary(_) => {}
            Update::Withdrawn(id) => {
                self.open.remove(&id);
                self.stops.remove(&id);
            }
            Update::Progress(verdict) => {
                self.open.insert(verdict.id);
                self.stops.insert(verdict.id, Stop::new(verdict, true));
            }
            Update::Stop(verdict) => {
                self.open.remove(&verdict.id);
                let older = push(&mut self.newest, (verdict.is_bad(), verdict.id), NEWEST_STOPS);
                self.closed.extend(older);
                self.stops.insert(verdict.id, Stop::new(verdict, false));
                if self.closed.len() + self.newest.len() > STOPS
                    && let Some((_, forgotten)) = self.closed.pop_first()
                {
                    self.stops.remove(&forgotten);
                }
            }
        }
    }

    pub fn set_now(&mut self, now: Option<Moment>) {
        self.now = now;
        if !self.open.is_empty() {
            self.episodes.take();
        }
    }

    /// The episode that a stop is part of, and its place there.
    pub fn episode_of(&self, stop: u64) -> Option<(&Episode, usize)> {
        let stops = self.stops.values().map(|it| (&it.verdict, self.now.filter(|_| it.open)));
        let episodes = self.episodes.get_or_init(|| episodes(stops));
        episodes.iter().find_map(|episode| Some((episode, episode.place_of(stop)?)))
    }

    pub fn add_output(&mut self, line: Name) {
        self.lines_seen += 1;
        push(&mut self.output, line, OUTPUT_LINES);
    }

    /// The totals with the open stops' provisional findings, which are on the screen too.
    pub fn tally(&self) -> Summary {
        let mut tally = self.summary;
        for stop in self.open.iter().filter_map(|id| self.stops.get(id)) {
            tally.count(&stop.verdict);
        }
        tally
    }
}

/// Returns the item that had to make room.
fn push<T>(recent: &mut VecDeque<T>, item: T, most: usize) -> Option<T> {
    let oldest = (recent.len() == most).then(|| recent.pop_front()).flatten();
    recent.push_back(item);
    oldest
}

/// The items of a bounded queue, newest first, each with its number since the run began.
pub(super) fn numbered<T>(recent: &VecDeque<T>, seen: u64) -> impl Iterator<Item = (u64, &T)> {
    (0..seen).rev().zip(recent.iter().rev())
}

/// The item that [`numbered`] gave `number`.
pub(super) fn by_number<T>(recent: &VecDeque<T>, seen: u64, number: u64) -> Option<&T> {
    let age = usize::try_from(seen.checked_sub(number)?).ok()?;
    recent.get(recent.len().checked_sub(age)?)
}
