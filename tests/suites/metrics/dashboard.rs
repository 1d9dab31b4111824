//! The Grafana dashboard's queries, asked of a real Prometheus as Grafana would ask them.

use std::{
    collections::BTreeMap,
    time::{SystemTime, UNIX_EPOCH},
};

use serde_json::Value;
use signal_trace_tests::{Lab, http, pause, until};

use crate::{
    exporter::{Exporter, overrun},
    prometheus::Prometheus,
};

const DASHBOARD: &str = include_str!("../../../signal-trace/deploy/dashboard.json");

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap_or_else(|| panic!("no list: {value}")).iter()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("no text: {value}"))
}

/// What is chosen at the dashboard's top, besides every host.
#[derive(Clone, Copy)]
struct View {
    services: &'static str,
    seconds: u64,
}

const ALL: View = View { services: ".*", seconds: 3600 };

fn filled(query: &Value, view: View) -> String {
    let values = [
        ("$__range_s", view.seconds.to_string()),
        ("$__range", format!("{}s", view.seconds)),
        ("$__interval", "2s".into()),
        ("$instance", ".*".into()),
        ("$service", view.services.into()),
    ];
    let query = values.iter().fold(text(query).to_owned(), |it, (name, to)| it.replace(name, to));
    assert!(!query.contains('$'), "{query}");
    query
}

/// The choices of each variable that has a query.
fn choices(prometheus: &Prometheus<'_>, dashboard: &Value) -> BTreeMap<String, Vec<String>> {
    let variables = list(&dashboard["templating"]["list"]).filter(|it| it["type"] != "datasource");
    let of = |variable: &Value| {
        let query = filled(&variable["query"], ALL);
        let arguments = query.strip_prefix("label_values(").and_then(|it| it.strip_suffix(')'));
        let (series, label) = arguments.and_then(|it| it.rsplit_once(", ")).expect("label_values");
        let values =
            prometheus.ask(&format!("label/{label}/values"), &[format!("match[]={series}")]);
        (text(&variable["name"]).into(), list(&values).map(|it| text(it).into()).collect())
    };
    variables.map(of).collect()
}

/// A panel's series, each by its labels' values, with the sum of its points.
fn series(prometheus: &Prometheus<'_>, panel: &Value, view: View) -> BTreeMap<String, f64> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).expect("a time").as_secs() + 1;
    let answers = list(&panel["targets"]).map(|target| {
        let query = format!("query={}", filled(&target["expr"], view));
        if target["instant"] == true {
            return prometheus.ask("query", &[query]);
        }
        let (start, end) = (format!("start={}", now - 600), format!("end={now}"));
        prometheus.ask("query_range", &[query, start, end, "step=2".into()])
    });
    let answers: Vec<_> = answers.collect();
    let of = |series: &Value| {
        let labels = series["metric"].as_object().expect("labels").iter();
        let labels = labels.filter(|(name, _)| *name != "instance").map(|(_, value)| text(value));
        let points = series.get("values").map_or(vec![&series["value"]], |it| list(it).collect());
        let sum = points.iter().map(|it| text(&it[1]).parse::<f64>().expect("a number")).sum();
        (labels.collect::<Vec<_>>().join(" "), sum)
    };
    answers.iter().flat_map(|answer| list(&answer["result"])).map(of).collect()
}

#[test]
fn every_query_gives_data_and_counts_a_services_first_stop() {
    let lab = Lab::open();
    lab.enter_new_network();
    let exporter = Exporter::start(&lab, "--grace 1s");
    let prometheus = Prometheus::start(&lab, &exporter);
    overrun(&lab);
    let mut hasty = lab.start("wrapper --listen 80 --accept 2 --drain 100ms");
    let _clients = ["/slow"; 2].map(|path| http::send("127.0.0.1:80", path));
    hasty.expect("accepted");
    hasty.terminate();
    prometheus.wait_for("count_over_time(signal_trace_stops_total[1h]) > 1", "service", 2);

    let dashboard: Value = serde_json::from_str(DASHBOARD).expect("JSON");
    let choices = choices(&prometheus, &dashboard);
    assert_eq!(choices.keys().collect::<Vec<_>>(), ["instance", "service"]);
    assert_eq!(choices["instance"], [exporter.address.to_string()]);
    assert_eq!(choices["service"], ["server", "wrapper"]);

    // A panel's title, one of its series, and the range of that series' value.
    let expected = [
        ("Stops", "", 2.0..=2.0),
        ("Errors", "", 1.0..=1.0),
        ("Warnings", "", 1.0..=1.0),
        ("Requests cut", "", 2.0..=2.0),
        ("Connections refused", "", 0.0..=0.0),
        ("Lost stop events", "", 0.0..=0.0),
        ("Latest errors and warnings", "grace-overrun server error", 1e12..=1e13),
        ("Stops, by ending", "killed", 1.0..=1.0),
        ("Errors and warnings, by finding", "requests-cut", 1.0..=1.0),
        ("Drain, 95th percentile", "server", 1.2..=10.0),
        ("Share of the grace used, on average", "server", 1.2..=10.0),
        ("Drain over time", "wrapper", 0.1..=0.8),
    ];
    assert_eq!(list(&dashboard["panels"]).count(), expected.len());
    for (panel, (title, labels, range)) in list(&dashboard["panels"]).zip(expected) {
        assert_eq!(panel["title"], title);
        let all = series(&prometheus, panel, ALL);
        assert!(all.get(labels).is_some_and(|value| range.contains(value)), "{title}: {all:?}");
        let is_of_the_host = title == "Lost stop events";
        let of_another = series(&prometheus, panel, View { services: "nobody", ..ALL });
        assert!(is_of_the_host || of_another.is_empty(), "{title}");
    }

    until("the stops to pass out of a short time", || {
        pause("200ms");
        let stops = series(&prometheus, &dashboard["panels"][0], View { seconds: 3, ..ALL });
        stops.get("").is_some_and(|stops| *stops < 1.0)
    });
}
