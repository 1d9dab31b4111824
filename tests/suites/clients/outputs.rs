//! One harmful stop, in each output.

use signal_trace_tests::{Lab, http, until};

use crate::{proxies::FRONT, support::FIXTURES};

#[test]
fn lines_metrics_and_reports_tell_what_clients_saw() {
    let lab = Lab::open();
    lab.enter_new_network();
    let mut server = lab.start("server --listen 80 --accept 3");
    let options = format!("--pid {} --metrics 127.0.0.1:9000 --record capture.jsonl", server.pid());
    let mut trace = lab.watch(&options);
    let _clients = ["/quick", "/slow", "/slow"].map(|path| http::send(FRONT, path));
    server.expect("accepted");
    server.terminate();
    trace.stop(server.pid());
    let counted = r#"signal_trace_requests_cut_total{service="server"} 2"#;
    until("the metric", || lab.run("curl -s 127.0.0.1:9000/metrics").contains(counted));
    trace.end();
    for command in ["replay --plain", "report", "report --format markdown", "report --format html"]
    {
        let text = lab.run(&format!("signal-trace {command} capture.jsonl"));
        assert!(text.contains("closed 3 connections (2 unanswered, 1 idle)"), "{text}");
        assert!(text.contains("It cut 2 requests") && !text.contains("not observed"), "{text}");
    }

    let mut tui = lab.command("signal-trace replay capture.jsonl").on_terminal(140, 40).spawn();
    tui.expect("requests-cut");
    tui.expect("unanswered,");
}

#[test]
fn a_capture_from_before_says_that_clients_were_not_observed() {
    let capture =
        concat!(env!("CARGO_MANIFEST_DIR"), "/../signal-trace/src/capture/samples/version-1.jsonl");
    let report = Lab::open().run(&format!("signal-trace report {capture}"));
    assert_eq!(report.matches("clients were not observed").count(), 1, "{report}");
}

#[test]
fn check_fails_a_server_that_cuts_its_work() {
    let lab = Lab::open();
    lab.enter_new_network();
    let check = |manner| {
        let options = format!("--ready-cmd 'curl -s {FRONT}/health' --work 'curl -sf {FRONT}'");
        let backend = format!("node {FIXTURES}/backend.mjs 80 {manner}");
        lab.command(&format!("signal-trace check {options} -- {backend}")).finish()
    };
    let failed = check("hasty");
    assert!(failed.stdout.contains("error requests-cut: It cut 1 request"), "{failed:#?}");
    assert!(!check("patient").success().contains("requests-cut"));
}
