//! Any user can choose a process's name, and it must stay text in every format.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt as _};

use pulldown_cmark::{Event, Options, Parser, Tag};
use signal_trace_tests::{Lab, programs};

use crate::support::{Captures as _, Postmortem};

/// These must come out as they are.
const MARKUP: [&str; 9] = [
    "<img src=x>",
    "[a](b)![c](d)",
    "a|b\\|c",
    "*a*_b_~~c~~",
    "`a`$b$",
    "]]>&amp;\"'",
    "<!--",
    "# a #",
    "a\\",
];
/// These cannot.
const CONTROLS: [&[u8]; 5] = [
    b"a\x1b[2J\x07\x01",
    b"b\n\nFORGED\r",
    "c\u{202e}\u{9b}\u{2028}".as_bytes(),
    b"d\xff\xfe\xc3",
    "e\u{fffe}\u{ffff}".as_bytes(),
];
const COUNT: usize = MARKUP.len() + CONTROLS.len();

/// The report of a capture in which a process of each name fails to stop cleanly.
fn report(format: &str) -> String {
    let lab = Lab::open();
    lab.record("-o c.jsonl --args", || {
        for name in MARKUP.map(str::as_bytes).into_iter().chain(CONTROLS).map(OsStr::from_bytes) {
            // A copy, since a report goes by the program's own name.
            let mut copy = lab.program("cp");
            copy = copy.with(|command| command.arg(programs::fixture()).arg(name));
            copy.finish().success();
            lab.program(name).with(|command| command.args(["--exit", "1"])).start().terminate();
        }
    });
    lab.edit_header("c.jsonl", "c.jsonl", "host", "<b>|*h*\x1b[2J\nFORGED");
    let report = lab.run(&format!("signal-trace report c.jsonl --format {format}"));
    let acts = |letter: char| letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}');
    for line in report.split('\n') {
        assert!(!line.contains(acts) && !line.starts_with("FORGED"), "{line:?}");
    }
    report
}

#[track_caller]
fn assert_has_the_names(text: &str) {
    for name in MARKUP {
        assert!(text.contains(name), "no {name:?} in {text}");
    }
}

#[test]
fn in_text() {
    assert_has_the_names(&report("text"));
}

#[test]
fn in_json() {
    let document: Postmortem = serde_json::from_str(&report("json")).expect("JSON");
    assert_eq!(document.stops.len(), COUNT);
    assert_has_the_names(
        &document.stops.into_iter().map(|stop| stop.process.name).collect::<String>(),
    );
}

#[test]
fn in_junit() {
    let xml = report("junit");
    let document = roxmltree::Document::parse(&xml).expect("well-formed XML");
    let suite = document.descendants().find(|node| node.attribute("name") == Some("stops"));
    let cases = suite.expect("the stops").children().filter_map(|case| case.attribute("name"));
    let names: Vec<_> = cases.collect();
    assert_eq!(names.len(), COUNT);
    assert_has_the_names(&names.join("\n"));
}

#[test]
fn in_markdown() {
    let markdown = report("markdown");
    let github = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_MATH;
    let mut text = String::new();
    for event in Parser::new_ext(&markdown, github) {
        match event {
            Event::Text(part) => text += &part,
            Event::Code(finding) => assert_eq!(&*finding, "dirty-exit"),
            Event::End(_) => text.push('\n'),
            Event::Start(
                Tag::Heading { .. }
                | Tag::Paragraph
                | Tag::List(_)
                | Tag::Item
                | Tag::Strong
                | Tag::Table(_)
                | Tag::TableHead
                | Tag::TableRow
                | Tag::TableCell,
            ) => {}
            other => panic!("a name became {other:?} in {markdown}"),
        }
    }
    for name in MARKUP {
        assert!(text.lines().any(|cell| cell == name), "no cell is {name:?} in {markdown}");
    }
}
