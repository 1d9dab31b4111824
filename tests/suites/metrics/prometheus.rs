//! A real Prometheus, with the alerts that are shipped.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt as _};

use serde_json::{Value, json};
use signal_trace_tests::{Lab, Process, eventually, pause, programs};

use crate::exporter::{Exporter, overrun};

const ALERTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../signal-trace/deploy/alerts.yaml");
const ALERT_TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/suites/metrics/alerts.test.yaml");
const GUIDE: &str = include_str!("../../../docs/fleets.md");

pub struct Prometheus<'a> {
    lab: &'a Lab,
    address: String,
    _server: Process,
}

impl<'a> Prometheus<'a> {
    /// Returns once it has scraped.
    pub fn start(lab: &'a Lab, exporter: &Exporter<'_>) -> Self {
        // JSON is YAML.
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [ALERTS],
            "scrape_configs": [{"job_name": "signal-trace", "static_configs": [{"targets": [exporter.address]}]}],
        });
        lab.write("prometheus.yaml", &config.to_string());
        let mut server = lab
            .command("prometheus --config.file prometheus.yaml --storage.tsdb.path data")
            .with(|command| command.arg("--web.listen-address=127.0.0.1:0"))
            .spawn();
        let address = eventually("Prometheus's address", || {
            let log = server.output.text();
            Some(log.split_once("\"Listening on\" address=")?.1.split_once('\n')?.0.to_owned())
        });
        server.expect("ready to receive web requests");
        let prometheus = Self { lab, address, _server: server };
        prometheus.wait_for("up == 1", "job", 1);
        prometheus
    }

    /// The data of its API's answer. Each parameter is `NAME=VALUE`.
    #[track_caller]
    pub fn ask(&self, path: &str, parameters: &[String]) -> Value {
        let curl = format!("curl -sSG --fail-with-body http://{}/api/v1/{path}", self.address);
        let parameters = parameters.iter().flat_map(|it| ["--data-urlencode", it]);
        let answer = self.lab.command(&curl).with(|curl| curl.args(parameters)).finish().success();
        serde_json::from_str::<Value>(&answer).expect("JSON")["data"].take()
    }

    /// Waits until `query` gives that many series, and returns this label of each.
    #[track_caller]
    pub fn wait_for(&self, query: &str, label: &str, series: usize) -> Vec<String> {
        eventually(query, || {
            pause("200ms");
            let answer = self.ask("query", &[format!("query={query}")]);
            let found = answer["result"].as_array().expect("a vector").iter();
            let mut labels: Vec<_> =
                found.map(|it| it["metric"][label].as_str().unwrap_or_default().into()).collect();
            labels.sort();
            (labels.len() == series).then_some(labels)
        })
    }
}

#[test]
fn the_alerts_pass_their_unit_tests() {
    Lab::open().run(&format!("promtool test rules '{ALERT_TESTS}'"));
}

/// `--deny` can make an error of any finding.
#[test]
fn every_finding_that_is_an_error_fires_one_warning() {
    let lab = Lab::open();
    let listed = lab.run("signal-trace explain");
    let rows = listed.lines().take_while(|line| !line.is_empty());
    let findings: Vec<_> = rows.filter_map(|row| row.split(' ').next()).collect();
    assert!(findings.contains(&"oom-killed") && findings.contains(&"not-exercised"), "{listed}");

    let series = findings.iter().map(|finding| {
        let labels = format!(r#"{{service="api",finding="{finding}",severity="error"}}"#);
        let series = format!("signal_trace_last_finding_timestamp_seconds{labels}");
        json!({"series": series, "values": "_ 60 60"})
    });
    let alerts = findings
        .iter()
        .map(|finding| json!({"labels": format!(r#"{{finding="{finding}"}}"#), "value": 1}));
    let test = json!({
        "interval": "1m",
        "input_series": series.collect::<Vec<_>>(),
        "promql_expr_test": [{
            "expr": r#"count by (finding) (ALERTS{alertstate="firing",severity="warning"})"#,
            "eval_time": "2m",
            "exp_samples": alerts.collect::<Vec<_>>(),
        }],
    });
    lab.write("test.yaml", &json!({"rule_files": [ALERTS], "tests": [test]}).to_string());
    lab.run("promtool test rules test.yaml");
}

#[test]
fn a_first_overrun_fires_its_alert_and_shows_in_the_guides_queries() {
    let lab = Lab::open();
    let exporter = Exporter::start(&lab, "--grace 1s");
    let prometheus = Prometheus::start(&lab, &exporter);
    overrun(&lab);
    let firing = r#"ALERTS{alertstate="firing",service="server"}"#;
    assert_eq!(prometheus.wait_for(firing, "alertname", 1), ["SignalTraceGraceOverrun"]);

    let block = GUIDE.split("```").find_map(|block| block.strip_prefix("promql\n"));
    for query in block.expect("queries in the guide").split("\n\n") {
        assert_eq!(prometheus.wait_for(query, "service", 1), ["server"]);
    }
}

#[test]
fn hostile_names_arrive_as_text() {
    let names: [(&[u8], &str); 6] = [
        (br#"a",x="y"} 1"#, r#"a",x="y"} 1"#),
        (br"b\", r"b\"),
        (b"c\nup 0\r", r"c\nup 0\r"),
        (b"d\xff\xfe", "d\u{fffd}\u{fffd}"),
        (b"e\x1b[2J", r"e\u{1b}[2J"),
        (b"{{ 1 }} # EOF", "{{ 1 }} # EOF"),
    ];
    let lab = Lab::open();
    let exporter = Exporter::start(&lab, "");
    for name in names.map(|(name, _)| OsStr::from_bytes(name)) {
        lab.link(programs::fixture(), name);
        lab.program(name).start().terminate();
    }
    exporter.after_stops(6);
    let prometheus = Prometheus::start(&lab, &exporter);
    let labels = prometheus.wait_for("signal_trace_stops_total", "service", names.len());
    assert_eq!(labels, names.map(|(_, label)| label));
}
