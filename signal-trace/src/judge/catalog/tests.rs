//! Keeps the manual's page of findings the same as the table.

use std::fmt::Write as _;

use strum::VariantArray as _;

use super::{entry, parse};
use crate::model::FindingKind;

const INTRODUCTION: &str = "\
# Findings

<!-- Generated from signal-trace/src/catalog. To refresh: UPDATE_DOCS=1 cargo test catalog -->

`signal-trace explain FINDING` prints the same, with code for each runtime. [Verdicts](verdicts.md#severity) says when a
finding counts for less than the severity given here.

| finding | severity | in short |
|---|---|---|
";

fn page() -> Result<String, std::fmt::Error> {
    let mut page = String::from(INTRODUCTION);
    for &kind in FindingKind::VARIANTS {
        writeln!(
            page,
            "| [`{kind}`](#{kind}) | {} | {} |",
            entry(kind).severity,
            entry(kind).title
        )?;
    }
    for &kind in FindingKind::VARIANTS {
        let paragraph = |text: &str| textwrap::fill(text, crate::show::words::wrapping(120));
        let entry = entry(kind);
        write!(
            page,
            "\n## {kind}\n\n{}\n\n{}\n",
            paragraph(entry.meaning),
            paragraph(&format!("**Fix.** {}", entry.advice))
        )?;
    }
    Ok(page)
}

#[test]
fn the_manual_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/findings.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, page().unwrap()).unwrap();
    }
    assert_eq!(std::fs::read_to_string(path).unwrap(), page().unwrap());
}

#[test]
fn names_read_as_people_type_them() {
    assert_eq!(parse(" Swallowed_Repeat"), Ok(FindingKind::SwallowedRepeat));
    assert!(parse("swallowed").unwrap_err().contains("swallowed-repeat"));
}
