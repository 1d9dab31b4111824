//! The table of services.

use std::time::Duration;

use crate::{
    model::{DrainTimes, Name, ServiceStops, time::Brief},
    show::words,
};

pub const COLUMNS: [&str; 11] = [
    "Service",
    "Stops",
    "Errors",
    "Warnings",
    "Median",
    "95th",
    "Longest",
    "Unfinished",
    "Grace",
    "Enough",
    "Endings",
];

pub const LEGEND: &str = "Median, 95th and Longest are of the drains that finished. Unfinished is the \
    longest that did not, whose true time is unknown. Enough is the least grace under which no stop \
    would have been a near-miss.";

pub fn label(name: &Name, workers: bool) -> String {
    format!("{name}{}", if workers { " (workers)" } else { "" })
}

/// A row under [`COLUMNS`].
pub fn cells(service: &ServiceStops) -> [String; 11] {
    let or_blank = |cell: Option<String>| cell.unwrap_or_else(|| "-".into());
    let finished = |time: fn(&DrainTimes) -> Duration| {
        or_blank(service.finished.as_ref().map(|times| Brief(time(times)).to_string()))
    };
    let enough = service.enough_grace.map(|grace| Brief(grace).to_string());
    let endings: Vec<_> =
        service.endings.iter().map(|(ending, count)| format!("{count} {ending}")).collect();
    [
        label(&service.name, service.workers),
        service.stops.to_string(),
        service.errors.to_string(),
        service.warnings.to_string(),
        finished(|times| times.median),
        finished(|times| times.p95),
        finished(|times| times.longest),
        or_blank(service.unfinished.as_ref().map(|times| at_least(times.longest))),
        or_blank(service.slowest().map(|times| words::period_of(times.grace))),
        or_blank(enough.or_else(|| service.slowest().map(|_| "unknown".into()))),
        endings.join(", "),
    ]
}

/// ">10.0s".
fn at_least(time: Duration) -> String {
    if time.as_millis() == 0 { ">0ms".into() } else { format!(">{}", Brief(time)) }
}
