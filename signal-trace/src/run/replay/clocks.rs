//! Puts recordings and boots in their true order, though a host's wall clock was wrong for a time.

use std::{collections::BTreeMap, time::Duration};

use foldhash::{HashMap, HashSet};
use jiff::{SignedDuration, Timestamp};

use super::recordings::Recording;
use crate::{
    capture::{ClockNews, Header},
    judge::Clock,
    model::{Moment, Name, time::Brief},
};

/// A smaller step makes up for drift, and the times before it were as right as those after.
const CORRECTION: Duration = Duration::from_mins(1);
/// 2020. Nothing was recorded before then, so a clock that says so had not been set.
const EARLIEST_SECOND: i64 = 1_577_836_800;

/// What to add to the wall clock's readings in one recording, from each moment on.
#[derive(Default)]
pub(super) struct Corrections(BTreeMap<Moment, SignedDuration>);

impl Corrections {
    pub fn apply(&self, at: Moment, reads: Timestamp) -> Timestamp {
        self.0.range(..=at).next_back().map_or(reads, |(_, shift)| shifted(reads, *shift))
    }
}

fn shifted(time: Timestamp, shift: SignedDuration) -> Timestamp {
    time.checked_add(shift).unwrap_or(time)
}

fn clock(header: &Header) -> Clock {
    Clock { at: header.at, reads: header.time }
}

fn step(from: Clock, to: Clock) -> SignedDuration {
    to.reads.duration_since(from.time(to.at))
}

/// Whether the wall clock ran on from one header to the other, with no step.
pub(super) fn agree(earlier: &Header, later: &Header) -> bool {
    step(clock(earlier), clock(later)).unsigned_abs() < Duration::from_millis(1)
}

/// Carries each correction of a clock back to the times before it. Each run's recordings must be
/// together, and in order.
pub(super) fn correct(recordings: &mut [Recording], notices: &mut Vec<String>) {
    let mut runs: Vec<_> = recordings.chunk_by_mut(Recording::is_of_the_same_run).collect();
    runs.sort_by_key(|run| run[0].header().at);
    let mut boots: HashMap<_, Later> = HashMap::default();
    for run in runs.into_iter().rev() {
        let Header { host, boot, .. } = run[0].header().clone();
        let later = boots.entry((host.clone(), boot)).or_default();
        let mut largest = SignedDuration::ZERO;
        later.is_another_run = true;
        for recording in run.iter_mut().rev() {
            for part in recording.main.iter_mut().rev() {
                let first = ClockNews::Reads(clock(&part.header));
                for news in part.clock_news.iter().rev().copied().chain([first]) {
                    let reading = match news {
                        ClockNews::Reads(reading) => reading,
                        ClockNews::Slept(time) => {
                            later.slept = later.slept.saturating_add(time);
                            continue;
                        }
                    };
                    later.go_back_to(reading);
                    recording.corrections.0.entry(reading.at).or_insert(later.shift);
                    largest = std::cmp::max_by_key(largest, later.shift, |it| it.unsigned_abs());
                }
                part.header.time = shifted(part.header.time, later.shift);
            }
        }
        if largest.unsigned_abs() >= CORRECTION {
            notices.push(format!(
                "The clock of {host} was stepped, and is taken to have been {} {} in the run from {:.0}. Times are shown as corrected, so its own logs differ by that much.",
                Brief(largest.unsigned_abs()),
                if largest.is_negative() { "fast" } else { "slow" },
                run[0].header().time,
            ));
        }
    }
}

/// The next reading of a boot's clock, to one who goes through them backwards.
#[derive(Default)]
struct Later {
    reading: Option<Clock>,
    /// What corrects that reading.
    shift: SignedDuration,
    /// How long the host was suspended just before that reading.
    slept: Duration,
    is_another_run: bool,
}

impl Later {
    fn go_back_to(&mut self, reading: Clock) {
        let step = self.reading.map_or(SignedDuration::ZERO, |later| step(reading, later));
        let slept = std::mem::take(&mut self.slept).try_into().unwrap_or(SignedDuration::ZERO);
        let step = step.saturating_sub(slept);
        // A step that no run saw may be the host's sleep, which leaves the earlier times right.
        let was_wrong = !self.is_another_run || reading.reads.as_second() < EARLIEST_SECOND;
        if step.unsigned_abs() >= CORRECTION {
            self.shift =
                if was_wrong { self.shift.saturating_add(step) } else { SignedDuration::ZERO };
        }
        (self.reading, self.is_another_run) = (Some(reading), false);
    }
}

/// Each host's boots, the earliest first.
pub(super) type Boots = BTreeMap<Name, Vec<Name>>;

/// Orders boots by their last runs, whose clocks have had the longest to be set, but for where a
/// flight recorder's numbers say otherwise.
pub(super) fn boots(recordings: &[Recording], notices: &mut Vec<String>) -> Boots {
    let mut headers: Vec<_> = recordings.iter().map(Recording::header).collect();
    headers.sort_by_key(|header| header.at);
    let mut times: BTreeMap<_, _> =
        headers.iter().map(|header| ((&header.host, &header.boot), header.time)).collect();
    for (host, numbered) in numbered_boots(recordings) {
        let mut sorted: Vec<_> = numbered.iter().map(|boot| times[&(host, *boot)]).collect();
        if !sorted.is_sorted() {
            notices.push(format!(
                "The clock of {host} was wrong throughout a boot, and so are that boot's times and gaps. --boot goes by the numbers of the files."
            ));
            sorted.sort();
            times.extend(numbered.into_iter().map(|boot| (host, boot)).zip(sorted));
        }
    }
    let mut times = Vec::from_iter(times);
    times.sort_by_key(|(_, time)| *time);
    let mut boots = Boots::new();
    for ((host, boot), _) in times {
        boots.entry(host.clone()).or_default().push(boot.clone());
    }
    boots
}

/// The host and the boots of each flight recorder's folder, in the order of its files.
fn numbered_boots(recordings: &[Recording]) -> Vec<(&Name, Vec<&Name>)> {
    let mut folders: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for part in recordings.iter().flat_map(|recording| &recording.main) {
        if let Some((folder, number)) = part.place() {
            let files = folders.entry((&part.header.host, folder)).or_default();
            files.push((number, &part.header.boot));
        }
    }
    let ordered = folders.into_iter().filter_map(|((host, _), mut files)| {
        files.sort();
        let is_number_shared = files.windows(2).any(|pair| pair[0].0 == pair[1].0);
        let mut boots: Vec<_> = files.into_iter().map(|(_, boot)| boot).collect();
        boots.dedup();
        let is_boot_split = boots.iter().collect::<HashSet<_>>().len() < boots.len();
        // Either shows that two folders were copied into one.
        (!is_number_shared && !is_boot_split).then_some((host, boots))
    });
    ordered.collect()
}
