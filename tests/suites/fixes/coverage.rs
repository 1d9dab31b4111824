//! No snippet is printed untested.

use std::collections::BTreeSet;

use signal_trace_tests::Lab;

use crate::{case::Case, cases};

const RUNTIMES: [&str; 7] = ["Go", "Rust", "Python", "Node", "JVM", "shell", "C"];

/// The words of a snippet's runtime, text and code, however they are wrapped.
fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

/// The sections of an explanation whose heading is a runtime.
fn snippets(explanation: &str) -> Vec<String> {
    let lines: Vec<_> = explanation.lines().filter(|line| !line.is_empty()).collect();
    let sections = lines.chunk_by(|_, next| next.starts_with(' '));
    let of_runtimes = sections.filter(|section| RUNTIMES.contains(&section[0]));
    of_runtimes.map(|section| words(&section.join("\n"))).collect()
}

#[test]
fn the_snippets_that_explain_prints_are_those_that_the_cases_apply() {
    let lab = Lab::open();
    let list = lab.run("signal-trace explain");
    let findings = list.lines().map_while(|row| row.split_whitespace().next());
    let printed: BTreeSet<_> = findings
        .flat_map(|finding| snippets(&lab.run(&format!("signal-trace explain {finding}"))))
        .collect();
    let applied: BTreeSet<_> = cases::ALL
        .iter()
        .flat_map(|cases| cases.iter().map(Case::snippet))
        .map(|it| words(&format!("{:?} {} {}", it.runtime, it.text, it.code)))
        .collect();
    let unmatched: Vec<_> = printed.symmetric_difference(&applied).collect();
    assert!(unmatched.is_empty(), "printed or applied, but not both: {unmatched:#?}");
}
