use jiff::tz::TimeZone;
use proptest::prelude::*;

use super::{
    drawing::{self, Drawing},
    parties::Participants,
};
use crate::{
    judge::{
        Policy,
        episodes::tests::stack,
        tests::script::{END, Script, child, from, process, relayed, systemd, verdicts},
    },
    model::{Coverage, EndReason, Exit, Narrowing, Period, Signal, Summary, Thinned},
    show::report::Report,
};

/// Of a script that ends within the hour, on hosts that were recorded between these hours.
fn report(script: Script, recorded: &[(&str, u8, u8)]) -> Report {
    let hour = |hour| format!("2027-01-02T{hour:02}:00:00Z").parse().unwrap();
    let periods = recorded.iter().map(|&(host, from, to)| Period {
        host: host.into(),
        boot: "5f0c1d2e".into(),
        from: hour(from),
        to: hour(to),
        watching: "whole host".into(),
        ending: EndReason::Asked,
        lost: 0,
        thinned: None,
        due_since: None,
        has_stops: true,
    });
    let coverage = Coverage { periods: periods.collect(), notices: Vec::new() };
    let stops = verdicts(&script.run(Policy::default(), 3_600_000, END));
    Report::new(stops, Summary::default(), coverage, &Narrowing::default(), TimeZone::UTC)
}

fn page(report: &Report) -> String {
    let mut page = Vec::new();
    super::write(report, &mut page).unwrap();
    String::from_utf8(page).unwrap()
}

#[test]
fn a_missing_recording_is_no_quiet_night() {
    assert!(page(&report(Script::new(), &[])).contains("Nothing was recorded"));

    let recorded = [("db", 12, 13), ("db", 14, 16), ("queue", 12, 16), ("web-3", 15, 16)];
    let page = page(&report(Script::new(), &recorded));
    for expected in [
        "<b>db</b> <strong>1h00m not recorded",
        r#"class="gap" style="left:25.00%;width:25.00%""#,
        "<b>queue</b> <small>recorded throughout",
        "<b>web-3</b> <strong>3h00m not recorded",
    ] {
        assert!(page.contains(expected), "{expected}");
    }
}

#[test]
fn the_last_time_on_the_axis_stays_inside_it() {
    let page = page(&report(Script::new(), &[("db", 12, 16)]));
    assert!(page.contains(r#"<span class="last" style="left:100.00%">16:00<"#));
}

#[test]
fn a_thinned_recording_is_not_called_whole() {
    let mut report = report(Script::new(), &[("db", 12, 16)]);
    let period = &mut report.periods[0];
    period.thinned = Some(Thinned { stops: 7, until: period.to });
    let page = page(&report);
    assert!(page.contains("<b>db</b> <small>7 healthy stops left out"));
    assert!(!page.contains("recorded throughout"));
}

#[test]
fn names_stay_text() {
    let name = "\"'><x-evil>";
    let (sender, server) = (process(9, name), process(10, name));
    let script = Script::new().term(0, from(&sender), &server).exit(5, &server, Exit::Code(1));
    let page = page(&report(script, &[("web-3", 14, 15), (name, 14, 15)]));
    assert!(page.contains("x-evil"));
    assert!(["<x-evil", "x-evil>", "\"'"].iter().all(|raw| !page.contains(raw)));
}

#[test]
fn children_get_lanes_up_to_a_limit() {
    let (master, stranger) = (process(10, "master"), process(11, "stranger"));
    let mut script = Script::new().term(0, systemd(), &master).term(0, systemd(), &stranger);
    for pid in 20..28 {
        let worker = child(&master, pid, "child");
        script = script.term(5, relayed(&master, 0), &worker).exit(9, &worker, Exit::Code(0));
    }
    let report = report(script.exit(20, &master, Exit::Code(1)), &[]);
    let subject = report.stops.iter().find(|stop| stop.process.id == master.id).unwrap();
    let parties = Participants::of(subject, &report.stops);
    let names: Vec<_> = parties.parties.iter().map(|party| party.caption().0).collect();
    assert_eq!(names.join(" "), "systemd master child child child child child child");
    assert_eq!(parties.children_left_out, 2);
}

proptest! {
    #[test]
    fn labels_and_arrows_keep_apart(
        signals in prop::collection::vec((prop_oneof![1..3_u64, 1..9000_u64], 1..11_u32, any::<bool>()), 0..40),
        rest in prop_oneof![Just(1), 1..620_000_u64],
    ) {
        let server = process(10, "server");
        let (mut script, mut now) = (Script::new().term(0, systemd(), &server), 0);
        for (pause, sender, is_term) in signals {
            now += pause;
            let signal = if is_term { Signal::TERM } else { Signal::INT };
            script = script.handled(now, signal, from(&process(sender, "kill")), &server);
        }
        let report = report(script.exit(now + rest, &server, Exit::Code(1)), &[]);
        for frame in [drawing::WIDE, drawing::NARROW] {
            let Drawing { lanes, arrows, .. } = Drawing::of(&Participants::of(&report.stops[0], &[]), frame);
            prop_assert!(arrows.iter().all(|arrow| (frame.left..=frame.right).contains(&arrow.x)));
            prop_assert!(arrows.windows(2).all(|pair| pair[1].x - pair[0].x >= 4));
            let labels: Vec<_> = lanes.iter().flat_map(|lane| &lane.labels).collect();
            for (index, one) in labels.iter().enumerate() {
                let end = one.x + drawing::width(&one.text());
                let is_clear = |other: &&drawing::Label| other.x >= end || other.y.abs_diff(one.y) >= 14;
                prop_assert!(labels[index + 1..].iter().all(is_clear));
            }
        }
    }
}

#[test]
fn an_episode_is_drawn_with_its_names_as_text() {
    let page = page(&report(stack("\"'><x-evil>"), &[]));
    assert_eq!(page.matches("<div class=\"bars\">").count(), 5);
    assert!(page.contains(r#"<i class="held" style="left:13.50%;width:66.66%">"#));
    assert!(["<x-evil", "x-evil>", "\"'"].iter().all(|raw| !page.contains(raw)));
}
