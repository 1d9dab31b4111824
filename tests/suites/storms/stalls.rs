//! The tool falls behind: it is stopped, or cannot write.

use std::{
    fs::File,
    io::{self, Read as _, Write as _},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use signal_trace_tests::{
    Process, Report,
    Signal::{SIGCONT, SIGKILL, SIGTERM},
    programs,
    report::Stop,
};

use crate::support::{Storm, Tally, resident_kib};

const GRACE: Duration = Duration::from_secs(4);
const OPTIONS: &str = "--grace 4s";
/// Many times what the kernel's buffer holds.
const FLOOD: usize = 100_000;

fn outlast_grace(asked: Instant) {
    thread::sleep((GRACE * 9 / 8).saturating_sub(asked.elapsed()));
}

/// Stops that a stall could make look wrong. Each process is named for its part.
struct Scene {
    storm: Storm,
    /// Is asked before the stall, and exits in time during it.
    early: Process,
    /// This server is asked and fails during the stall, while the buffer is overflowing.
    during: Process,
    /// This server does overrun its grace.
    late: Process,
}

impl Scene {
    fn open() -> Self {
        let mut storm = Storm::open();
        storm.order("crowd sink 2");
        let start = |name, options| {
            storm.lab.link(programs::fixture(), name);
            storm.start(&format!("{name} {options}"))
        };
        let early = start("early", "--drain-until done");
        let during = start("during", "--exit 1");
        let late = start("late", "--drain forever");
        Self { storm, early, during, late }
    }

    /// Plays until the grace has passed. The tool must be stalled after `stall` and a flood.
    fn play(&mut self, tool: &Process, stall: impl FnOnce()) {
        let storm = &mut self.storm;
        storm.send(SIGTERM, &[self.early.pid(), self.late.pid()]);
        let asked = Instant::now();
        self.early.expect("draining");
        stall();
        storm.flood(FLOOD / 2);
        storm.lab.write("done", "");
        storm.send(SIGTERM, &[self.during.pid()]);
        self.early.wait();
        self.during.wait();

        storm.flood(FLOOD);
        let before = resident_kib(tool);
        storm.flood(FLOOD * 4);
        let after = resident_kib(tool);
        // Holding those signals would take over 50 MiB.
        assert!(after < before + 8_192, "a stalled tool grew from {before} to {after} KiB");

        outlast_grace(asked);
        storm.send(SIGKILL, &[self.late.pid()]);
        self.late.wait();
    }

    fn judge(&self, tally: &Tally) {
        tally.assert_verdicts(&[
            ("early", "drained", 1),
            ("during", "failed, warning dirty-exit", 1),
            ("late", "killed, error grace-overrun", 1),
        ]);
        let mut alarms =
            tally.report.lines.iter().filter(|line| line.contains(r#""type":"finding""#));
        assert_eq!(alarms.find(|line| line.contains("\"early\"")), None);
        assert!(tally.report.lost > 0, "the flood was too small to test a loss");
        tally.assert_counts(self.storm.sent());
    }
}

#[test]
fn the_tool_is_stopped_for_ten_seconds() {
    let mut scene = Scene::open();
    let (tool, json) = scene.storm.watch(OPTIONS);
    let tally = Tally::begin(json);
    let mut stopped = Instant::now();
    scene.play(&tool, || {
        tool.suspend();
        stopped = Instant::now();
    });
    thread::sleep(Duration::from_secs(10).saturating_sub(stopped.elapsed()));
    tool.signal(SIGCONT);
    scene.judge(&Tally::end(tool, tally));
}

#[test]
fn its_pipe_is_full() {
    let mut scene = Scene::open();
    let (tool, json) = scene.storm.watch(OPTIONS);
    scene.play(&tool, || ());
    scene.judge(&Tally::end(tool, Tally::begin(json)));
}

#[test]
fn its_disk_is_slow() {
    let mut scene = Scene::open();
    scene.storm.lab.run("mkfifo disk");
    let directory = scene.storm.lab.directory().to_owned();
    let (slow, is_slow) = mpsc::channel::<()>();
    let disk = thread::spawn(move || {
        let mut disk = File::open(directory.join("disk"))?;
        let mut capture = File::create(directory.join("c.jsonl"))?;
        let mut block = [0; 4096];
        while is_slow.recv_timeout(Duration::from_millis(20)).is_err() {
            let length = disk.read(&mut block)?;
            capture.write_all(&block[..length])?;
        }
        io::copy(&mut disk, &mut capture)
    });
    let mut tool = scene.storm.start(&format!("signal-trace record -o disk {OPTIONS}"));
    scene.play(&tool, || ());
    slow.send(()).expect("the disk works");
    assert!(tool.terminate().success());
    disk.join().expect("the disk works").expect("a copy");

    let (_replay, json) = scene.storm.spawn("signal-trace replay --json c.jsonl");
    scene.judge(&Tally::begin(json).join().expect("the output is whole"));
}

#[test]
fn a_stall_that_loses_even_exits_says_so_and_blames_nobody() {
    let mut storm = Storm::open();
    let mut server = storm.start("server --drain-until done");
    let mut trace = storm.lab.tool(OPTIONS).inside(&storm.init).trace();
    trace.tool.suspend();
    server.signal(SIGTERM);
    server.expect("draining");
    let asked = Instant::now();
    storm.order("churn 45000");
    storm.lab.write("done", "");
    server.wait();
    outlast_grace(asked);
    trace.tool.signal(SIGCONT);

    let stop = trace.wait_for("the server's stop", |report| {
        report.stops.iter().find(|stop| stop.process.name == "server").cloned()
    });
    assert_eq!(stop.verdict(), "unknown");
    let report = trace.end();
    let mut losses = report.lines.iter().filter(|line| line.contains(r#""type":"lost""#));
    assert!(losses.any(|line| !line.contains(r#""critical":0"#)), "no critical loss was told");
    let summary = report.summary.expect("a summary");
    assert_eq!((summary.errors, summary.warnings, report.findings.len()), (0, 0, 0));
}

#[test]
fn a_crowded_buffer_leaves_each_verdict_right_or_uncertain() {
    let mut storm = Storm::open();
    storm.order("crowd sink 2");
    storm.lab.link(programs::fixture(), "runsv");
    storm.lab.write("job.sh", "trap 'exit 1' TERM; echo ready; read line");
    let _manager = storm.start("runsv -- server");
    let managed = storm.lab.pid_of("server");
    let jobs = ["sh job.sh".into(), format!("sh {}job.sh", "./".repeat(50))];
    let jobs = jobs.map(|line| storm.start(&line));
    let (tool, json) = storm.watch("--allow dirty-exit:job.sh --record c.jsonl");
    let tally = Tally::begin(json);

    tool.suspend();
    storm.flood(FLOOD / 2);
    storm.send(SIGKILL, &[managed]);
    storm.await_none("server");
    for mut job in jobs {
        job.terminate();
    }
    tool.signal(SIGCONT);

    let tally = Tally::end(tool, tally);
    let expected = [
        "server: killed, warning killed-without-warning",
        "sh: failed, note dirty-exit",
        "sh: failed, warning dirty-exit",
    ];
    assert_eq!(tally.verdicts(), expected.map(|it| (it.into(), 1)).into());
    let uncertain = |report: &Report| {
        let stops = report.stops.iter().filter(|it| it.uncertain && it.process.name != "sink");
        stops.map(Stop::verdict).collect::<Vec<_>>()
    };
    assert_eq!(uncertain(&tally.report), ["failed, warning dirty-exit"]);
    // Nothing says which cgroup they were in.
    let narrowed = storm.lab.run("signal-trace replay --json c.jsonl --unit api");
    assert_eq!(uncertain(&Report::parse(&narrowed)).len(), 2);
}
