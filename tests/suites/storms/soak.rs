//! Memory and kernel maps over a long run. `SIGNAL_TRACE_SOAK=10` makes it ten times as long.

use std::{
    collections::BTreeSet,
    env, fs,
    io::BufRead as _,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use serde_json::Value;
use signal_trace_tests::{Lab, Process, Signal::SIGCONT, pause, until};

use crate::support::{Storm, resident_kib};

/// Ten of these make a soak. They count as the tool writes them, so dropped ones do not.
const EVENTS: usize = 100_000;
const PROCESSES: usize = 10_000;
/// By then the tool's buffers and caches have reached their size.
const WARM_UP: usize = 3;

/// The hash entries and the taken slots of a process's BPF programs, and the bytes in all their maps.
fn kernel_maps(lab: &Lab, process: &Process) -> (usize, u64) {
    let ask = |question: String| -> Value {
        serde_json::from_str(&lab.run(&format!("bpftool --json {question}"))).expect("JSON")
    };
    let mut ids = BTreeSet::new();
    for descriptor in fs::read_dir(format!("/proc/{}/fdinfo", process.pid())).expect("a process") {
        let info = fs::read_to_string(descriptor.expect("an entry").path()).unwrap_or_default();
        if let Some(id) = info.lines().find_map(|line| line.strip_prefix("prog_id:\t")) {
            let program = ask(format!("prog show id {id}"));
            ids.extend(program["map_ids"].as_array().into_iter().flatten().map(Value::to_string));
        }
    }
    let (mut entries, mut bytes) = (0, 0);
    for id in ids {
        let map = ask(format!("map show id {id}"));
        bytes += map["bytes_memlock"].as_u64().expect("a size");
        // The LRU maps are meant to fill, and make room by themselves.
        if map["type"] == "hash" || map["name"] == "MARK_SLOTS" {
            let dump = ask(format!("map dump id {id}"));
            // A slot begins with the pid that holds it.
            let is_taken = |entry: &&Value| {
                map["type"] == "hash" || (0..4).any(|byte| entry["value"][byte] != "0x00")
            };
            entries += dump.as_array().expect("a list").iter().filter(is_taken).count();
        }
    }
    assert!(entries > 0, "no map holds the sinks");
    (entries, bytes)
}

#[test]
fn memory_and_kernel_maps_stay_flat() {
    let scale = env::var("SIGNAL_TRACE_SOAK").map_or(1, |scale| scale.parse().expect("a number"));
    let mut storm = Storm::open();
    storm.order("crowd sink 2");
    // With a target every process gets a mark in the kernel, and without one only some do.
    let recorder = storm.start("signal-trace record -o flight --keep 1M --name storm");
    let (watcher, json) = storm.watch("");
    let lines = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&lines);
    thread::spawn(move || json.lines().for_each(|_| _ = counter.fetch_add(1, Relaxed)));

    // Buffers grow to the largest backlog so far, so that comes first.
    let tools = [&watcher, &recorder];
    for tool in tools {
        tool.suspend();
    }
    storm.flood(EVENTS / 2);
    storm.order(&format!("churn {PROCESSES}"));
    for tool in tools {
        tool.signal(SIGCONT);
    }

    let mut run = |laps| {
        for _ in 0..laps {
            let goal = lines.load(Relaxed) + EVENTS;
            storm.order(&format!("churn {PROCESSES}"));
            storm.order("flood SIGUSR1 SIGTERM --to sink");
            until("more events", || lines.load(Relaxed) >= goal);
            storm.order("calm");
        }
        // A stop is kept for `--react` after its exit, and a backlog's memory until a lull.
        pause("3s");
        tools.map(|tool| (resident_kib(tool), kernel_maps(&storm.lab, tool)))
    };
    // At a lull the recorder has one of two sizes, 2 MiB apart, so its warm one takes several readings.
    let readings = [WARM_UP, 1, 1, 1].map(&mut run);
    let warm = [0, 1].map(|tool| readings.iter().map(|it| it[tool]).max().expect("a reading"));
    let end = run(10 * scale - WARM_UP);
    println!("resident KiB, map entries and map bytes: {warm:?}, and then {end:?}");
    for ((warm_kib, warm_maps), (end_kib, end_maps)) in warm.into_iter().zip(end) {
        assert!(end_kib <= warm_kib + 2_048, "it grew from {warm_kib} to {end_kib} KiB");
        assert_eq!(end_maps, warm_maps);
    }
}
