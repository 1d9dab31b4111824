//! Each host's recorded periods, gaps and stops, along one clock.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{Mark, Share};
use crate::{
    model::{Name, time::Brief},
    show::{
        report::{Report, Stretch},
        words,
    },
};

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const MOST_TICKS: i64 = 7;

/// From the first moment that the report speaks of to the last.
#[derive(Clone, Copy)]
pub struct Window {
    pub from: Timestamp,
    pub to: Timestamp,
}

pub struct Strips<'a> {
    pub window: Window,
    pub hosts: Vec<Strip<'a>>,
    pub ticks: Vec<(Share, String)>,
}

pub struct Strip<'a> {
    pub host: &'a Name,
    pub stretches: &'a [Stretch<'a>],
    /// How much of the window has no recording of this host, also before its first and after its last.
    pub missing: Option<Brief>,
    /// The healthy stops that were left out to make room.
    pub thinned: Option<String>,
    pub marks: Vec<Mark<'a>>,
}

impl<'a> Strips<'a> {
    /// `None` if nothing was recorded.
    pub fn of(report: &'a Report, stretches: &'a [Stretch<'a>]) -> Option<Self> {
        let window = Window {
            from: stretches.iter().map(|stretch| stretch.from).min()?,
            to: stretches.iter().map(|stretch| stretch.to).max()?,
        };
        let hosts = stretches.chunk_by(|one, other| one.host == other.host).map(|stretches| {
            let host = stretches[0].host;
            let stops = report.stops.iter().filter(|verdict| verdict.host == *host);
            let marks = stops.map(|verdict| Mark { at: window.place(verdict.time), verdict });
            Strip {
                host,
                stretches,
                missing: window.missing(stretches),
                thinned: thinned(stretches),
                marks: Mark::thin(marks),
            }
        });
        Some(Self { window, hosts: hosts.collect(), ticks: window.ticks(report) })
    }
}

impl Window {
    pub fn length(self) -> Duration {
        between(self.from, self.to)
    }

    pub fn place(self, time: Timestamp) -> Share {
        Share::of(between(self.from, time), self.length())
    }

    /// Where a stretch begins, and its width.
    pub fn extent(self, stretch: &Stretch) -> (Share, Share) {
        (self.place(stretch.from), Share::of(stretch.length().0, self.length()))
    }

    fn missing(self, stretches: &[Stretch]) -> Option<Brief> {
        let (mut missing, mut covered) = (Duration::ZERO, self.from);
        for period in stretches.iter().filter(|stretch| stretch.period.is_some()) {
            missing += between(covered, period.from);
            covered = covered.max(period.to);
        }
        missing += between(covered, self.to);
        (!missing.is_zero()).then_some(Brief(missing))
    }

    /// A few round times on the reader's clock.
    fn ticks(self, report: &Report) -> Vec<(Share, String)> {
        let least = self.to.duration_since(self.from).as_secs() / MOST_TICKS + 1;
        let within_hour =
            [1, MINUTE].into_iter().flat_map(|unit| [1, 2, 5, 10, 15, 30].map(|n| n * unit));
        let mut round = within_hour.chain([1, 2, 3, 6, 12].map(|hours| hours * HOUR));
        let step = round.find(|step| *step >= least).unwrap_or((least + DAY - 1) / DAY * DAY);
        let format = match step {
            ..MINUTE => "%T",
            MINUTE..DAY if least * MOST_TICKS < DAY => "%H:%M",
            MINUTE..DAY => "%a %H:%M",
            _ => "%b %-d",
        };
        let local = |time: Timestamp| time.to_zoned_datetime(report.zone.clone());
        let start = self.from.as_second();
        let first = start + step
            - (start + i64::from(local(self.from).offset().seconds())).rem_euclid(step);
        let times = (0..MOST_TICKS).filter_map(|n| Timestamp::from_second(first + n * step).ok());
        times
            .filter(|time| *time <= self.to)
            .map(|time| (self.place(time), local(time).strftime(format).to_string()))
            .collect()
    }
}

fn thinned(stretches: &[Stretch]) -> Option<String> {
    let counts = stretches.iter().filter_map(|stretch| Some(stretch.period?.thinned?.stops));
    counts.reduce(u64::saturating_add).map(|stops| words::count(stops, "healthy stop"))
}

fn between(from: Timestamp, to: Timestamp) -> Duration {
    to.duration_since(from).max(SignedDuration::ZERO).unsigned_abs()
}
