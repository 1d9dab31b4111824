//! Places an episode's bars and ticks along its axis.

use std::{ops::Range, time::Duration};

use super::Share;
use crate::{
    model::{Episode, time::Brief},
    show::axis::Row,
};

/// The most ticks after the first.
const TICKS: u64 = 6;

pub struct Bar {
    pub left: Share,
    pub width: Share,
}

impl Bar {
    fn of(span: &Range<Duration>, episode: &Episode) -> Self {
        Self {
            left: Share::of(span.start, episode.length),
            width: Share::of(span.end.saturating_sub(span.start), episode.length),
        }
    }

    pub fn whole(row: &Row<'_>) -> Self {
        Self::of(&row.member().span, row.episode)
    }

    /// Its parts of the chain that are wide enough to see.
    pub fn held(row: &Row<'_>) -> Vec<Self> {
        let bars = row.member().held.iter().map(|part| Self::of(part, row.episode));
        bars.filter(|bar| bar.width.0 >= Share::WHOLE / 500).collect()
    }
}

/// Round times, from 0.
pub fn ticks(episode: &Episode) -> Vec<(Share, String)> {
    let length = u64::try_from(episode.length.as_millis()).unwrap_or(u64::MAX);
    let short = [20, 50, 100, 200, 500, 1_000, 2_000, 5_000, 10_000, 20_000, 30_000];
    let minutes = (0..40).map(|doublings| 60_000 << doublings);
    let step =
        short.into_iter().chain(minutes).find(|step| length / step <= TICKS).unwrap_or(length);
    let times = (0..=length / step).map(|tick| Duration::from_millis(tick * step));
    let label = |at: Duration| if at.is_zero() { "0".into() } else { Brief(at).to_string() };
    times.map(|at| (Share::of(at, episode.length), label(at))).collect()
}
