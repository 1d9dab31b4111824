//! What is counted.

use signal_trace_tests::{
    Lab,
    Signal::{SIGCONT, SIGKILL, SIGTERM, SIGUSR1},
    eventually,
};

use crate::exporter::{Exporter, overrun};

#[test]
fn stops_findings_and_drains_are_counted_by_service() {
    let lab = Lab::open();
    let exporter = Exporter::start(&lab, "--grace 1s --allow dirty-exit");
    lab.start("wrapper --exit 1").terminate();
    overrun(&lab);
    // This one was never asked, so it has no drain.
    let mut unasked = lab.start("server");
    unasked.signal(SIGKILL);
    unasked.wait();

    let scrape = exporter.after_stops(3);
    for (series, value) in [
        (r#"stops_total{service="server",ending="killed"}"#, 2),
        (r#"stops_total{service="wrapper",ending="failed"}"#, 1),
        (r#"findings_total{service="server",finding="grace-overrun",severity="error"}"#, 1),
        (r#"findings_total{service="wrapper",finding="dirty-exit",severity="note"}"#, 1),
        (r#"drain_seconds_bucket{service="server",le="1"}"#, 0),
        (r#"drain_seconds_count{service="server"}"#, 1),
        (r#"grace_used_ratio_bucket{service="server",le="1"}"#, 0),
        (r#"grace_used_ratio_count{service="server"}"#, 1),
        (r#"grace_used_ratio_bucket{service="wrapper",le="1"}"#, 1),
        ("lost_events_total", 0),
    ] {
        scrape.assert(series, &[value]);
    }
    for grace in [10, 15, 20, 25, 30, 45, 60, 90] {
        scrape.assert(&format!(r#"drain_seconds_bucket{{service="server",le="{grace}"}}"#), &[1]);
    }
}

#[test]
fn an_early_warning_is_not_counted() {
    let lab = Lab::open();
    let mut server = lab.start("server --handler ignore");
    let tool = lab.start(&format!("signal-trace --plain --metrics 0 --pid {}", server.pid()));
    let mut exporter = Exporter::of(&lab, tool);
    server.signal(SIGTERM);
    exporter.tool.expect("stop-ignored");
    exporter.scrape().assert("findings_total", &[]);

    server.signal(SIGKILL);
    server.wait();
    exporter
        .after_stops(1)
        .assert(r#"findings_total{service="server",finding="stop-ignored""#, &[1]);
}

#[test]
fn the_histograms_leave_out_workers_and_an_assumed_grace() {
    let lab = Lab::open();
    let exporter = Exporter::start(&lab, "");
    let mut master = lab.command("server --workers 3 --worker-name worker").spawn();
    master.expect("server ready");
    master.terminate();
    let scrape = exporter.after_stops(4);
    scrape.assert("drain_seconds_count", &[1]);
    scrape.assert("grace_used_ratio_count", &[]);
}

#[test]
fn the_tui_counts_too() {
    let lab = Lab::open();
    let mut server = lab.start("server");
    let tui = lab.command(&format!("signal-trace --metrics 0 --pid {}", server.pid()));
    let mut exporter = Exporter::of(&lab, tui.on_terminal(80, 24).spawn());
    exporter.tool.expect("Stops");
    server.terminate();
    exporter.after_stops(1).assert(r#"stops_total{service="server",ending="drained"}"#, &[1]);
}

#[test]
fn lost_events_are_counted() {
    let lab = Lab::open();
    let sink = lab.start("server --handler ignore --signal USR1");
    let exporter = Exporter::start(&lab, "");
    exporter.tool.suspend();
    (0..200_000).for_each(|_| sink.signal(SIGUSR1));
    exporter.tool.signal(SIGCONT);
    let scrape = eventually("a loss", || {
        Some(exporter.scrape()).filter(|scrape| scrape.sum("lost_events_total") > 0)
    });
    scrape.assert("lost_stop_events_total", &[0]);
}
