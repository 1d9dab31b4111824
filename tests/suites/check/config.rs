//! `check --config`: each service of a file, in every output.

use std::collections::BTreeSet;

use roxmltree::Document;
use serde_json::{Value, json};
use signal_trace_tests::Lab;

use crate::checked::{check, run};

const TEAM: &str = r#"
[[service]]
name = "billing"
grace = "7s"
signal = "QUIT"
allow = [{ finding = "near-miss", reason = "a slow flush" }]
[service.check]
command = ["server", "--signal", "QUIT"]
ready-log = "ready"
rounds = ["stop"]

[[service]]
name = "cache"
match = { name = "redis-server" }

[[service]]
name = "search"
[service.check]
command = ["server", "--exit", "3"]
ready-log = "ready"
rounds = "stop"
"#;

const UNUSED: &str = "near-miss is accepted (a slow flush), but no round raised it";

fn team(text: &str) -> Lab {
    let lab = Lab::open();
    lab.write("team.toml", text);
    lab
}

#[test]
fn each_service_is_checked_on_its_own_terms() {
    let lab = team(TEAM);
    let checked = check(&lab, "--config team.toml --record capture");
    checked.expect(&["stop pass", "stop fail, error dirty-exit"]);
    let outline = |stop: &Value| {
        json!([stop["id"], stop["service"], stop["signals"][0]["signal"], stop["grace"]["seconds"]])
    };
    assert_eq!(
        checked.all("stop").map(outline).collect::<Vec<_>>(),
        [json!([1, "billing", "SIGQUIT", 7.0]), json!([2, "search", "SIGTERM", 30.0])]
    );
    let summary = checked.lines.last().expect("a summary");
    assert_eq!([&summary["stops"], &summary["errors"]], [2, 1]);
    assert_eq!(summary["rounds"][1]["service"], "search");
    let unused = json!([{"service": "billing", "finding": "near-miss", "reason": "a slow flush"}]);
    assert_eq!(summary["unused"], unused);
    assert_eq!(checked.all("ready").count(), 1);
    assert_eq!(lab.replay_unprivileged("capture").matches(r#"{"type":"stop""#).count(), 2);
}

#[test]
fn one_that_cannot_be_checked_does_not_hide_the_others() {
    let broken = "[[service]]\nname = \"mail\"\ncheck.command = [\"./absent\"]\n";
    let lab = team(&format!("{broken}{TEAM}"));
    let run = run(&lab, "--config team.toml --junit junit.xml");
    run.refused("mail: cannot start ./absent");
    run.refused("cache is left out");
    for line in [
        &format!("NOTE  allow      {UNUSED}"),
        "billing passed: 1 round passed; 0 errors, 0 warnings",
        "check failed: 1 service passed; failed: search; could not be checked: mail",
    ] {
        assert!(run.stdout.lines().any(|it| it == line), "no {line:?} in {}", run.stdout);
    }
    let text = lab.read("junit.xml");
    let document = Document::parse(&text).expect("well-formed XML");
    let suites = document.descendants().filter(|node| node.has_tag_name("testsuite"));
    let outline = |suite: roxmltree::Node| {
        ["name", "errors", "failures"].map(|key| suite.attribute(key).expect(key)).join(" ")
    };
    assert_eq!(suites.map(outline).collect::<Vec<_>>(), ["mail 1 0", "billing 0 0", "search 0 1"]);
    assert!(text.contains(UNUSED), "{text}");
}

#[test]
fn on_github_each_annotation_and_summary_names_its_service() {
    let lab = team(TEAM);
    let line =
        "env GITHUB_ACTIONS=true GITHUB_STEP_SUMMARY=summary signal-trace check --config team.toml";
    let run = lab.command(line).finish();
    let titles = run.stdout.lines().filter_map(|line| line.split("::").nth(1));
    let expected = [
        "error title=signal-trace%3A dirty-exit in round stop of search",
        "notice title=signal-trace%3A an unused allow of billing",
    ];
    assert_eq!(titles.collect::<BTreeSet<_>>(), expected.into());
    let summary = lab.read("summary");
    for part in ["## signal-trace: billing", "no round raised it", "## signal-trace: search"] {
        assert!(summary.contains(part), "no {part:?} in {summary}");
    }
}

#[test]
fn the_command_line_chooses_services_and_beats_the_file() {
    let lab = team(TEAM);
    let checked = check(&lab, "--config team.toml --grace 9s billing billing");
    assert_eq!(checked.expect(&["stop pass"]).stop("stop")["grace"]["seconds"], 9.0);
    check(&lab, "--config team.toml search -- server").expect(&["stop pass"]);
    check(&lab, "--config team.toml cache --rounds stop -- server").expect(&["stop pass"]);
}

#[test]
fn an_accepted_finding_passes_with_its_reason() {
    let allow = r#"allow = [{ finding = "dirty-exit", reason = "three is its habit" }]"#;
    let lab = team(&TEAM.replace("name = \"search\"", &format!("name = \"search\"\n{allow}")));
    let checked = check(&lab, "--config team.toml search");
    assert!(checked.expect(&["stop pass"]).round("stop").message.contains("three is its habit"));
    assert_eq!(checked.lines.last().expect("a summary").get("unused"), None);
}

#[test]
fn a_choice_that_cannot_be_met_is_refused() {
    let lab = team(TEAM);
    lab.write("empty.toml", "");
    for (arguments, cause) in [
        ("--config team.toml biling", "did you mean `billing`"),
        ("--config team.toml billing cache", "cache: it has no command"),
        ("--config team.toml -- server", "name the one service"),
        ("--config team.toml --junit team.toml", "is an input of this run"),
        ("--config empty.toml", "no service to check"),
        ("./server", "A command goes after `--`"),
    ] {
        run(&lab, arguments).refused(cause);
    }
}

#[test]
fn a_command_in_one_word_is_to_be_split() {
    for (words, advice) in [
        (r#""server --exit 3""#, "cannot start server…"),
        (r#""server --exit 3""#, "split them"),
        (r#""KEY=value", "server""#, "put the word `env` before it"),
    ] {
        let lab = team(&format!("[[service]]\nname = \"mail\"\ncheck.command = [{words}]\n"));
        run(&lab, "--config team.toml").refused(advice);
    }
}
