//! What a tracer takes for itself. The tool watches a whole pid namespace, and a peer one process.

use std::{
    iter, thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use super::{
    Row,
    process::{Place, Running},
    table::{Table, judged},
    tracer::{DETACHED, Scope, Subject, Tracer},
    workload::Workload,
};

const SETTLE: Duration = Duration::from_secs(1);
const IDLE: Duration = Duration::from_secs(10);

pub fn measure(rows: &[Row], tracers: &[Tracer], rounds: u32) -> Result<()> {
    let headings = ["", "target"].map(String::from).into_iter();
    let mut table = Table::new(headings.chain(tracers.iter().map(Tracer::name)));
    let mut add = |name: &str, target: f64, figures: Vec<f64>| {
        let cells = iter::zip(tracers, figures).map(|(tracer, figure)| {
            judged(&format!("{figure:.1}"), figure <= target || !tracer.is_tool())
        });
        table.add([name.to_owned(), target.to_string()].into_iter().chain(cells));
    };

    let scratch = tempfile::tempdir()?;
    let workload = Workload::start(Place::Apart, 3, 0)?;
    let subject =
        Subject { sender: workload.pid(), receiver: workload.pid(), scope: Scope::Namespace };
    let start = |tracer: &Tracer| {
        let folder = tempfile::tempdir_in(&scratch)?.keep();
        tracer.start(subject, &folder.join("output")).context(tracer.name())
    };

    if rows.contains(&Row::Ready) {
        let mut fastest = vec![f64::INFINITY; tracers.len()];
        for _ in 0..rounds {
            for (tracer, fastest) in iter::zip(tracers, &mut fastest) {
                thread::sleep(DETACHED);
                let started = Instant::now();
                let _running = start(tracer)?;
                *fastest = fastest.min(started.elapsed().as_secs_f64() * 1e3);
            }
        }
        add("ms until ready", 100.0, fastest);
    }

    if rows.contains(&Row::Idle) {
        let running = tracers.iter().map(start).collect::<Result<Vec<_>>>()?;
        let read = |figure: fn(&Running) -> Result<u32>| -> Result<Vec<_>> {
            running.iter().map(|running| figure(running).map(f64::from)).collect()
        };
        thread::sleep(SETTLE);
        let before = read(Running::sleeps)?;
        thread::sleep(IDLE);
        let sleeps = iter::zip(read(Running::sleeps)?, before).map(|(now, before)| now - before);
        add("idle wake-ups a second", 1.0, sleeps.map(|it| it / IDLE.as_secs_f64()).collect());
        let resident = read(Running::resident_kib)?.into_iter();
        add("idle MB resident", 20.0, resident.map(|kib| kib * 1024e-6).collect());
    }
    table.print("The tracer's own footprint:");
    Ok(())
}
