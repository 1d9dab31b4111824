//! Each format on one night's stops, and the gaps in coverage.

use std::time::Duration;

use insta::assert_snapshot;
use jiff::{Timestamp, tz::TimeZone};
use unicode_width::UnicodeWidthStr as _;

use super::{Format, Report};
use crate::{
    judge::{
        Policy,
        episodes::tests::{crowd, stack},
        tests::script::{END, Script, process, systemd, verdicts},
    },
    model::{Coverage, EndReason, Exit, Narrowing, Period, Summary, is_printable},
};

fn at(time: &str) -> Timestamp {
    format!("2027-01-02T{time}Z").parse().unwrap()
}

fn period(from: &str, to: &str, boot: &str, ending: EndReason) -> Period {
    Period {
        host: "web-3".into(),
        boot: boot.into(),
        from: at(from),
        to: at(to),
        watching: "whole host".into(),
        ending,
        lost: 0,
        thinned: None,
        due_since: None,
        has_stops: true,
    }
}

fn night() -> Script {
    let (api, hostile) = (process(10, "api"), process(11, "<b>|*x* @all\x1b"));
    Script::new()
        .term(1_000, systemd(), &api)
        .term(4_000, systemd(), &api)
        .term(7_000, systemd(), &api)
        .kill(11_000, systemd(), &api)
        .term(20_000, systemd(), &hostile)
        .exit(20_500, &hostile, Exit::Code(1))
        .term(30_000, systemd(), &process(12, "api"))
        .exit(31_000, &process(12, "api"), Exit::Code(0))
}

fn report(runs: &[(Script, u64)], periods: Vec<Period>, scope: &Narrowing) -> Report {
    let policy = Policy { grace: Some(Duration::from_secs(10)), ..Policy::default() };
    let stops = runs.iter().flat_map(|(script, end)| {
        let mut script = script.clone();
        script.0.retain(|event| event.at.0 <= end * 1000);
        verdicts(&script.run(policy.clone(), *end, END))
    });
    Report::new(
        stops.collect(),
        Summary::default(),
        Coverage { periods, notices: Vec::new() },
        scope,
        TimeZone::UTC,
    )
}

#[test]
fn formats() {
    let periods = vec![
        period("14:00", "14:10", "5f0c1d2e", EndReason::Cut),
        period("14:25", "15:00", "77aa01bc", EndReason::Asked),
    ];
    let report = report(&[(night(), 60_000)], periods, &Narrowing::default());
    for (name, format) in [
        ("text", Format::Text),
        ("markdown", Format::Markdown),
        ("junit", Format::Junit),
        ("json", Format::Json),
    ] {
        assert_snapshot!(name, written(&report, format));
    }
}

#[test]
fn changes_in_each_format() {
    let stop = |script: Script, pid, name, took, code| {
        let it = process(pid, name);
        script.term(0, systemd(), &it).exit(took, &it, Exit::Code(code))
    };
    let last_week = stop(stop(Script::new(), 20, "api", 300, 1), 21, "<i>|db", 200, 1);
    let mut earlier = report(&[(last_week, 60_000)], Vec::new(), &Narrowing::default());
    let mut report = report(&[(night(), 60_000)], Vec::new(), &Narrowing::default());
    earlier.notices.push("It was damaged.".into());
    report.compare(earlier.into_baseline());
    assert_eq!(report.notices, ["Baseline: It was damaged."]);
    for (name, format, from, to) in [
        ("changes_text", Format::Text, "SINCE", "3 stops,"),
        ("changes_markdown", Format::Markdown, "## Since", "## Worst"),
        ("changes_html", Format::Html, "<section id=\"changes", "<section id=\"bad"),
        ("changes_junit", Format::Junit, "<testsuite name=\"baseline", "</testsuites"),
        ("changes_json", Format::Json, "\"baseline", ",\"episodes"),
    ] {
        let whole = written(&report, format);
        assert_snapshot!(name, whole[whole.find(from).unwrap()..whole.find(to).unwrap()]);
    }
    let junit = written(&report, Format::Junit);
    assert!(junit.find("<failure") > junit.find("<testsuite name=\"baseline"), "{junit}");
}

#[test]
fn a_terminal_gets_all_that_is_worse_and_only_some_of_the_rest() {
    let dirty = |pids: std::ops::Range<u32>, offset| {
        let script = pids.fold(Script::new(), |script, pid| {
            let it = process(pid + offset, &format!("api{pid}"));
            script.term(0, systemd(), &it).exit(9, &it, Exit::Code(1))
        });
        report(&[(script, 60_000)], Vec::new(), &Narrowing::default())
    };
    let mut report = dirty(100..160, 0);
    report.compare(dirty(100..130, 1_000).into_baseline());
    let text = written(&report, Format::Text);
    assert_eq!(["\n  new ", "\n  known "].map(|row| text.matches(row).count()), [30, 20]);
    assert!(text.contains("Not shown: 10 more rows"), "{text}");
}

#[test]
fn a_stop_that_two_recorders_saw_counts_once_by_its_fuller_record() {
    let both = report(&[(night(), 2_000), (night(), 60_000)], Vec::new(), &Narrowing::default());
    let endings: Vec<_> = both.stops.iter().map(|verdict| verdict.ending.to_string()).collect();
    assert_eq!(endings, ["killed", "failed", "drained"]);
    assert_eq!(both.summary.errors, 2);
}

#[test]
fn whatever_part_of_the_scope_was_not_recorded_is_a_gap() {
    let periods = || {
        [("14:00", "14:30"), ("14:10", "14:20"), ("14:40", "15:00")]
            .map(|(from, to)| period(from, to, "boot", EndReason::Asked))
            .to_vec()
    };
    let gaps = |since, until| {
        let scope =
            Narrowing { since: Some(at(since)), until: Some(at(until)), ..Narrowing::default() };
        let gaps = report(&[], periods(), &scope).gaps;
        gaps.iter()
            .map(|gap| format!("{}-{}", gap.from.strftime("%R"), gap.to.strftime("%R")))
            .collect::<Vec<_>>()
    };
    assert_eq!(gaps("13:00", "16:00"), ["13:00-14:00", "14:30-14:40", "15:00-16:00"]);
    assert_eq!(gaps("14:05", "14:35"), ["14:30-14:35"]);
    assert_eq!(gaps("02:00", "03:00"), ["02:00-03:00"]);
    assert_eq!(gaps("14:45", "14:50"), [""; 0]);
}

fn written(report: &Report, format: Format) -> String {
    let mut bytes = Vec::new();
    report.write(format, &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

/// The section on what stopped together.
fn together(script: Script, format: Format) -> String {
    let whole = written(&report(&[(script, 100_000)], Vec::new(), &Narrowing::default()), format);
    let (from, to) = match format {
        Format::Text => ("STOPPED TOGETHER", "WORST STOPS"),
        Format::Markdown => ("## Stopped together", "## Worst stops"),
        _ => ("\"episodes\"", ",\"stops\":[{"),
    };
    whole[whole.find(from).unwrap()..whole.find(to).unwrap()].into()
}

#[test]
fn a_stack_is_drawn_on_one_axis() {
    assert_snapshot!("stack_text", together(stack("worker"), Format::Text));
    assert_snapshot!("stack_markdown", together(stack("<b>|*x* @all\x1b"), Format::Markdown));
    assert_snapshot!("stack_json", together(stack("worker"), Format::Json));
}

#[test]
fn a_crowd_and_a_hostile_name_keep_to_a_screen() {
    let crowd = together(crowd(499), Format::Text);
    assert_snapshot!("crowd_text", crowd);
    for text in [crowd, together(stack(&"\x1b[2J\n漢字".repeat(9)), Format::Text)] {
        assert!(
            text.lines().all(|line| line.width() <= 80 && line.chars().all(is_printable)),
            "{text}"
        );
    }
}
