//! The benchmark's table.

use std::time::Duration;

/// What one turn measured.
pub struct Figures {
    pub signal_ns: f64,
    /// From the start of the tracer's process until it was ready.
    pub start: Duration,
    /// After the last signal.
    pub resident_kib: u32,
}

/// All the turns of one tracer.
pub struct Row {
    name: &'static str,
    pub watched: Vec<Figures>,
    pub not_watched: Vec<Figures>,
}

impl Row {
    pub fn new(name: &'static str) -> Self {
        Self { name, watched: Vec::new(), not_watched: Vec::new() }
    }
}

/// Prints `rows`, with each cost also as a share of the first row's.
pub fn print(untraced_ns: f64, rows: &[Row]) {
    let added = |turns: &[Figures]| {
        let times = turns.iter().map(|turn| turn.signal_ns);
        times.fold(f64::INFINITY, f64::min) - untraced_ns
    };
    let cost = |turns, peer| {
        let (ns, peer_ns) = (added(turns), added(peer));
        format!("{ns:+.0} ns ({:.2}×)", ns / peer_ns)
    };
    let line = |[name, watched, not_watched, start, resident]: [&str; 5]| {
        println!("{name:<14}{watched:>20}{not_watched:>20}{start:>10}{resident:>11}");
    };

    println!("An untraced signal takes {untraced_ns:.0} ns. Added to each:\n");
    line(["tracer", "watched", "not watched", "ready in", "resident"]);
    for row in rows {
        let start = row.watched.iter().map(|turn| turn.start).min();
        let resident = row.watched.iter().map(|turn| turn.resident_kib).max();
        line([
            row.name,
            &cost(&row.watched, &rows[0].watched),
            &cost(&row.not_watched, &rows[0].not_watched),
            &format!("{} ms", start.unwrap_or_default().as_millis()),
            &format!("{:.1} MiB", f64::from(resident.unwrap_or(0)) / 1024.0),
        ]);
    }
}
