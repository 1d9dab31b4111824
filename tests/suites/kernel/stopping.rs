//! The tool keeps the contract that it checks.

use std::{
    io::{self, BufRead as _, BufReader, PipeReader},
    time::{Duration, Instant},
};

use signal_trace_tests::{
    Lab, Process,
    Signal::{SIGHUP, SIGINT, SIGTERM, SIGUSR1},
    pause, until,
};

#[test]
fn a_signal_ends_the_run_after_what_is_buffered() {
    for signal in [SIGINT, SIGTERM] {
        let lab = Lab::open();
        let mut server = lab.start("server --drain forever");
        let trace = lab.watch(&format!("--pid {}", server.pid()));
        server.signal(SIGTERM);
        server.expect("draining");
        trace.tool.signal(signal);
        let report = trace.ends_with(0);
        assert_eq!(report.received(server.pid()), ["SIGTERM handled"]);
        assert_eq!(report.stop(server.pid()).verdict(), "running");
        assert!(server.ended().is_none(), "the tool only observes");
    }
}

#[test]
fn duration_ends_the_run() {
    let lab = Lab::open();
    let server = lab.start("server");
    let began = Instant::now();
    lab.watch(&format!("--duration 1500ms --pid {}", server.pid())).ends_with(0);
    assert!(began.elapsed() >= Duration::from_millis(1500));
}

/// A server that ignores SIGUSR1, and a tool that is tracing it into a pipe.
fn trace_into_a_pipe(lab: &Lab) -> (Process, Process, PipeReader) {
    let server = lab.start("server --signal USR1 --handler ignore");
    let (reader, writer) = io::pipe().expect("a pipe");
    let tool = lab.tool(&format!("--pid {}", server.pid())).stdout(writer).spawn();
    let mut ready = String::new();
    BufReader::new(&reader).read_line(&mut ready).expect("a line");
    assert!(ready.contains("ready"), "the tool did not start");
    (server, tool, reader)
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let lab = Lab::open();
    let (server, mut tool, reader) = trace_into_a_pipe(&lab);
    drop(reader);
    until("the tool to end", || {
        server.signal(SIGUSR1);
        tool.ended().is_some()
    });
    assert_eq!(tool.wait().code(), Some(0));
    assert_eq!(tool.output.text(), "");
}

#[test]
fn a_second_signal_ends_it_at_once() {
    let lab = Lab::open();
    let (server, mut tool, _unread) = trace_into_a_pipe(&lab);
    // More lines than the pipe holds, so that its drain cannot finish.
    (0..5000).for_each(|_| server.signal(SIGUSR1));
    tool.signal(SIGTERM);
    pause("500ms");
    assert!(tool.ended().is_none(), "it gave up its buffered events at the first signal");
    assert!(!tool.terminate().success(), "an abort must not look clean");
}

#[test]
fn a_hangup_ends_the_run_in_order() {
    let lab = Lab::open();
    let mut server = lab.start("server --drain forever");
    let trace = lab.watch(&format!("--pid {}", server.pid()));
    server.signal(SIGTERM);
    server.expect("draining");
    trace.tool.signal(SIGHUP);
    assert_eq!(trace.ends_with(0).stop(server.pid()).verdict(), "running");
}
