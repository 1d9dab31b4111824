//! How fast each command and output is, on a usual input and on one ten times as large.

mod captures;
mod live;
mod stacks;
mod tui;

use std::{
    env,
    path::{self, Path},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

pub use self::stacks::prepare as prepare_stacks;
use super::{
    estimate::sorted,
    table::{Table, judged},
    value_name,
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Row {
    /// `record`, `report` and `replay`, with 100,000 signals and 500 stops
    Captures,
    /// From the start until ready, beside 2,000 processes
    Start,
    /// From a signal to its line, amid 10,000 others a second
    Lines,
    /// The same for the screen, and from a key to the screen, after 500 stops
    Tui,
    /// A round of `check`, on a service with 10 workers
    Check,
    /// The verdict on a server that is killed with 2,000 requests in flight
    Clients,
    /// A scrape of --metrics, after stops of 50 services
    Metrics,
    /// `audit` of 300 processes
    Audit,
    /// A look into a hung drain with 3 threads, and with 200 threads or 10,000 goroutines
    Stacks,
    /// 50 drains that hang at once
    Hung,
}

#[derive(Clone, Copy)]
enum Target {
    None,
    AtMost(f64),
    AtLeast(f64),
}

struct Figure {
    name: String,
    value: f64,
    target: Target,
}

impl Target {
    fn on(self, name: impl Into<String>, value: f64) -> Figure {
        Figure { name: name.into(), value, target: self }
    }
}

impl Figure {
    fn cell(&self) -> String {
        let is_met = match self.target {
            Target::None => true,
            Target::AtMost(most) => self.value <= most,
            Target::AtLeast(least) => self.value >= least,
        };
        judged(&format!("{:.*}", if self.value < 10.0 { 2 } else { 0 }, self.value), is_met)
    }
}

pub fn measure(rows: &[Row], tool: &Path) -> Result<()> {
    let (tool, home) = (path::absolute(tool)?, env::current_dir()?);
    println!("The interfaces of {}", tool.display());
    for row in rows {
        let mut table = Table::new(["", "target", "usual", "ten times"]);
        let measure = match row {
            Row::Captures => captures::measure,
            Row::Start => live::start,
            Row::Lines => live::lines,
            Row::Tui => tui::measure,
            Row::Check => live::check,
            Row::Clients => live::clients,
            Row::Metrics => live::metrics,
            Row::Audit => live::audit,
            Row::Stacks => stacks::measure,
            Row::Hung => stacks::crowd,
        };
        let [usual, large] = [1, 10].map(|scale| {
            let scratch = tempfile::tempdir()?;
            env::set_current_dir(&scratch)?;
            measure(&tool, scale).with_context(|| format!("{} × {scale}", value_name(row)))
        });
        for (usual, large) in usual?.iter().zip(large?) {
            let target = match usual.target {
                Target::None => String::new(),
                Target::AtMost(most) => format!("≤ {most}"),
                Target::AtLeast(least) => format!("≥ {least}"),
            };
            table.add([usual.name.clone(), target, usual.cell(), large.cell()]);
        }
        table.print(&format!("{}:", value_name(row)));
    }
    Ok(env::set_current_dir(home)?)
}

fn milliseconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let started = Instant::now();
    work()?;
    Ok(started.elapsed().as_secs_f64() * 1e3)
}

/// The least of three figures.
fn least(mut measure: impl FnMut() -> Result<f64>) -> Result<f64> {
    Ok(measure()?.min(measure()?).min(measure()?))
}

/// The median and the 90th percentile of 30 delays, at moments that follow no rhythm of the tool's.
fn delays(
    name: &str,
    target: Target,
    mut measure: impl FnMut(usize) -> Result<f64>,
) -> Result<[Figure; 2]> {
    let once = |turn: usize| {
        thread::sleep(Duration::from_millis(20 + turn as u64 * 37 % 100));
        measure(turn)
    };
    let delays = sorted((0..30).map(once).collect::<Result<_>>()?);
    Ok([("median", 15), ("90th percentile", 26)]
        .map(|(which, rank)| target.on(format!("{name}: ms, {which}"), delays[rank])))
}
