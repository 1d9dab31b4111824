//! Keeps the manual's pages of findings and adjustments the same as the code.

use crate::{
    judge::{
        adjustments::{self, Effect, Touches},
        rules,
    },
    model::FindingKind,
};

const NOTICE: &str =
    "<!-- Generated from signal-trace/src/judge. To refresh: UPDATE_DOCS=1 cargo test manual -->";

/// Replaces all that follows the notice in a page of the manual.
#[track_caller]
fn assert_current(page: &str, generated: &str) {
    let path = format!("{}/../docs/{page}", env!("CARGO_MANIFEST_DIR"));
    let old = std::fs::read_to_string(&path).unwrap();
    let (written, _) = old.split_once(NOTICE).expect("the notice");
    let new = format!("{written}{NOTICE}\n\n{generated}");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, new).unwrap();
    } else {
        assert!(
            old == new,
            "docs/{page} is out of date. To refresh it: UPDATE_DOCS=1 cargo test manual"
        );
    }
}

fn list(kinds: &[&FindingKind]) -> String {
    kinds.iter().map(|kind| format!("`{kind}`")).collect::<Vec<_>>().join(", ")
}

#[test]
fn the_findings_are_current() {
    let paragraph = |text: String| {
        textwrap::fill(
            &text,
            textwrap::Options::new(120).word_splitter(textwrap::WordSplitter::NoHyphenation),
        ) + "\n"
    };
    let mut lines = vec!["| finding | severity | in short |\n|---|---|---|".to_owned()];
    lines.extend(
        rules::ALL
            .iter()
            .map(|rule| rule.kind)
            .map(|kind| format!("| [`{kind}`](#{kind}) | {} | {} |", kind.severity, kind.title)),
    );
    let sections = rules::ALL.iter().map(|rule| {
        let causes =
            (!rule.causes.is_empty()).then(|| format!("It folds under {}.", list(rule.causes)));
        let paragraphs =
            [Some(rule.kind.meaning.into()), Some(format!("**Fix.** {}", rule.advice)), causes];
        let paragraphs: Vec<_> = paragraphs.into_iter().flatten().map(paragraph).collect();
        format!("## {}\n\n{}", rule.kind, paragraphs.join("\n"))
    });
    assert_current(
        "findings.md",
        &format!("{}\n\n{}", lines.join("\n"), sections.collect::<Vec<_>>().join("\n")),
    );
}

#[test]
fn the_adjustments_are_current() {
    let rows = adjustments::ALL.iter().map(|row| {
        let findings = match row.touches {
            Touches::Only(kinds) => list(kinds),
            Touches::AllBut([]) => "any".into(),
            Touches::AllBut(kinds) => format!("any but {}", list(kinds)),
        };
        let effect = match row.effect {
            Effect::AtMost(severity) => format!("lowers to {severity}"),
            Effect::AtLeast(severity) => format!("raises to {severity}"),
            Effect::Accept => "lowers to note, with the file's reason".into(),
            Effect::Remind => "none, but gives the file's reason".into(),
        };
        format!("| `{}` | {effect} | {findings} | {} |", row.name, row.sentence)
    });
    let head = "| name | effect | findings | why |\n|---|---|---|---|";
    assert_current("adjustments.md", &format!("{head}\n{}\n", rows.collect::<Vec<_>>().join("\n")));
}
