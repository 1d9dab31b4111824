//! Nobody reads the tool's output, as in a frozen ssh session.

use std::io;

use signal_trace_tests::{Lab, Process, Report, until};

use crate::exporter::Exporter;

const ROUNDS: u64 = 10;

fn watch(lab: &Lab, options: &str) -> String {
    let cgroup = lab.cgroup().path().display();
    format!("signal-trace --cgroup {cgroup} --record capture {options}")
}

/// Makes far more output than a pipe or a terminal holds, and returns how many stops that is.
fn stop_many(lab: &Lab) -> u64 {
    for _ in 0..ROUNDS {
        let mut server = lab.start("server --workers 100 --worker-drain 1ms");
        (0..100).for_each(|_| server.expect("ready"));
        server.terminate();
    }
    ROUNDS * 101
}

#[track_caller]
fn assert_ends_with_a_whole_capture(lab: &Lab, tool: &mut Process, stops: u64) {
    tool.terminate();
    let report = Report::parse(&lab.run("signal-trace replay --json capture"));
    assert_eq!((report.stops.len() as u64, report.lost), (stops, 0));
}

#[test]
fn a_full_pipe_holds_up_neither_metrics_nor_the_capture_nor_the_exit() {
    for format in ["--json", "--plain"] {
        let lab = Lab::open();
        let (_unread, pipe) = io::pipe().expect("a pipe");
        let tool = lab.command(&watch(&lab, &format!("{format} --metrics 0"))).stdout(pipe).spawn();
        let mut exporter = Exporter::of(&lab, tool);
        until("the capture", || lab.directory().join("capture").exists());
        let stops = stop_many(&lab);
        exporter.after_stops(stops);
        assert_ends_with_a_whole_capture(&lab, &mut exporter.tool, stops);
    }
}

#[test]
fn a_frozen_terminal_holds_up_neither_the_capture_nor_the_exit() {
    let lab = Lab::open();
    let mut tool = lab.command(&watch(&lab, "")).on_terminal(400, 200).spawn();
    tool.expect("No stops yet");
    let stops = stop_many(&lab);
    assert_ends_with_a_whole_capture(&lab, &mut tool, stops);
}
