//! Floods and stalls, which must cost no verdict and leave nothing uncounted.

use signal_trace_tests::{
    Lab, Process, Report,
    Signal::{SIGCONT, SIGTERM, SIGUSR1},
    Trace, pause,
};

/// A server that is to be flooded, and one that is to stop in the midst of it.
struct Flood {
    sink: Process,
    server: Process,
    trace: Trace,
}

impl Flood {
    fn prepare(lab: &Lab) -> Self {
        let sink = lab.start("server --handler ignore --signal USR1 --signal TERM");
        let server = lab.start("server --exit 1");
        let trace = lab.watch(&format!("--pid {} --pid {}", sink.pid(), server.pid()));
        Self { sink, server, trace }
    }

    /// Sends about `signals`, and asserts on the verdict and the count.
    fn run(mut self, signals: usize) -> Report {
        let half = || {
            for _ in 0..signals / 4 {
                self.sink.signal(SIGUSR1);
                self.sink.signal(SIGTERM);
            }
        };
        half();
        self.server.signal(SIGTERM);
        half();
        self.server.wait();
        let stalled = self.trace.tool.status("State").starts_with('T');
        if stalled {
            self.trace.tool.signal(SIGCONT);
        }

        let report = self.trace.end();
        assert_eq!(report.stop(self.server.pid()).verdict(), "failed, warning dirty-exit");
        assert_eq!(report.received(self.server.pid()), ["SIGTERM handled"]);
        assert_eq!(report.received(self.sink.pid()).len() + report.lost, signals);
        report
    }
}

#[test]
fn a_flood_costs_no_verdict_and_every_signal_is_counted() {
    let lab = Lab::open();
    Flood::prepare(&lab).run(20_000);
}

#[test]
fn a_flood_that_overflows_the_ring_does_not_either() {
    let lab = Lab::open();
    let flood = Flood::prepare(&lab);
    flood.trace.tool.suspend();
    assert!(flood.run(200_000).lost > 0, "the flood was too small to test a loss");
}

#[test]
fn a_stalled_tool_raises_no_false_overrun() {
    let lab = Lab::open();
    let mut server = lab.start("server --drain-until done");
    let mut trace = lab.watch(&format!("--grace 4s --pid {}", server.pid()));
    server.signal(SIGTERM);
    trace.wait_for("the request", |report| report.signals.first().cloned());
    trace.tool.suspend();
    lab.write("done", "");
    server.wait();
    pause("4500ms");
    trace.tool.signal(SIGCONT);
    assert_eq!(trace.stop(server.pid()).verdict(), "drained");
    assert!(trace.end().findings.is_empty());
}
