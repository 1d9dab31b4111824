//! Text, JSON, JUnit and captures.

use std::collections::BTreeSet;

use roxmltree::Document;
use serde_json::Value;
use signal_trace_tests::Lab;

use crate::{
    checked::{check, run},
    service::{Runtime, Service},
};

const SWALLOWS: &str = "--ready-log ready -- server --drain 2s";

#[test]
fn a_pass_is_a_line_for_each_round() {
    let text = run(&Lab::open(), &format!("{SWALLOWS} --abort-with 3")).success();
    let starts =
        ["server was ready", "PASS  stop", "PASS  repeat", "PASS  interrupt", "check passed"];
    assert_eq!(text.lines().count(), starts.len(), "{text}");
    assert!(text.lines().zip(starts).all(|(line, start)| line.starts_with(start)), "{text}");
}

#[test]
fn a_variable_in_place_of_the_command_reaches_no_output() {
    let lab = Lab::open();
    let run = run(&lab, "--junit out.xml -- DB=hunter2 server");
    assert_eq!(run.status.code(), Some(2));
    let all = [run.stdout, run.stderr, lab.read("out.xml")].concat();
    assert!(all.contains("cannot start DB") && !all.contains("hunter2"), "{all}");
}

#[test]
fn a_failure_shows_the_timeline_the_fix_and_the_last_output() {
    let service = Service::new(Runtime::Python);
    let (work, command) = (service.work(), service.command("swallows", 60));
    let arguments =
        format!("--ready-port {} {work} -- sh -c 'echo hello; exec {command}'", service.port);
    let run = run(&service.lab, &arguments);
    assert_eq!(run.status.code(), Some(1));
    for part in
        ["FAIL  repeat", "SIGTERM", "swallowed-repeat", "os._exit(3)", "| hello", "check failed"]
    {
        assert!(run.stdout.contains(part), "no {part:?} in {}", run.stdout);
    }
}

#[test]
fn json_lines_carry_their_round_and_add_up() {
    let checked = check(&Lab::open(), SWALLOWS);
    let [ready, between @ .., summary] = &checked.lines[..] else { panic!("too few lines") };
    assert_eq!(ready["type"], "ready");
    let mut rounds: Vec<_> = between.iter().map(|line| &line["round"]).collect();
    rounds.dedup();
    assert_eq!(rounds, ["stop", "repeat", "interrupt"]);
    let ids: BTreeSet<_> = checked.all("stop").map(|stop| stop["id"].as_u64()).collect();
    assert_eq!(ids, [1, 2, 3].map(Some).into());
    let finding = checked.all("finding").find(|line| line["name"] == "swallowed-repeat");
    assert_eq!(finding.expect("the finding")["stop"], checked.stop("repeat")["id"]);
    assert_eq!([&summary["stops"], &summary["errors"], &summary["warnings"]], [3, 1, 0]);
}

/// Each test case of the JUnit report, as its name and how it did not pass.
fn junit(arguments: &str) -> Vec<String> {
    let lab = Lab::open();
    lab.write("junit.xml", "an old report");
    run(&lab, &format!("--junit junit.xml {arguments}"));
    let text = lab.read("junit.xml");
    let document = Document::parse(&text).expect("well-formed XML");
    let cases = document.descendants().filter(|node| node.has_tag_name("testcase"));
    let outline = |case: roxmltree::Node| {
        let results = case.children().filter(|node| !node.has_tag_name("system-out"));
        let result =
            results.flat_map(|node| [Some(node.tag_name().name()), node.attribute("type")]);
        let words = [case.attribute("name")].into_iter().chain(result).flatten();
        words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
    };
    cases.map(outline).collect()
}

#[test]
fn junit_has_a_case_for_each_round_whatever_the_service_prints() {
    let noisy = r#"sh -c 'printf "]]></testcase>&\001\033[31m\377\n"; exec server --drain 2s'"#;
    let cases = junit(&format!("--ready-log ready -- {noisy}"));
    assert_eq!(cases, ["stop", "repeat failure swallowed-repeat", "interrupt"]);
}

#[test]
fn junit_shows_what_was_not_tested() {
    let cases = junit("--ready-log ready -- server");
    assert_eq!(cases, ["stop", "repeat skipped not-exercised", "interrupt"]);
    assert_eq!(junit("-- ./absent"), ["check error"]);
}

#[test]
fn a_capture_replays_to_the_same_stops() {
    let lab = Lab::open();
    let checked = check(&lab, &format!("--record capture {SWALLOWS}"));
    let replayed = lab.replay_unprivileged("capture");
    let lines = replayed.lines().map(|line| serde_json::from_str(line).expect("a line of JSON"));
    let stops: Vec<Value> = lines.filter(|line: &Value| line["type"] == "stop").collect();
    assert_eq!(stops.len(), 3, "{replayed}");
    for (again, live) in stops.iter().zip(checked.all("stop")) {
        for field in ["time", "process", "ending", "exit", "signals", "findings"] {
            assert_eq!(again[field], live[field], "the {field} of round {}", live["round"]);
        }
    }
}

#[test]
fn a_capture_is_not_overwritten() {
    let lab = Lab::open();
    lab.write("capture", "precious");
    run(&lab, "--record capture -- server").refused("--force");
    assert_eq!(lab.read("capture"), "precious");
}
