//! The catalog of findings as text.

use strum::VariantArray as _;
use textwrap::{fill, indent};

use crate::{
    judge::catalog,
    model::{FindingKind, Runtime},
};

const WIDTH: usize = 80;

pub fn list() -> String {
    let rows = FindingKind::VARIANTS.iter().map(|&kind| {
        let entry = catalog::entry(kind);
        format!("{kind:<23} {:<8} {}\n", entry.severity, entry.title)
    });
    rows.chain(["\nFor the meaning and the fixes, run: signal-trace explain FINDING\n".into()])
        .collect()
}

pub fn finding(kind: FindingKind, runtime: Option<Runtime>) -> String {
    let entry = catalog::entry(kind);
    let paragraph = |text| {
        fill(text, super::words::wrapping(WIDTH).initial_indent("  ").subsequent_indent("  "))
    };
    let mut parts = vec![
        format!("{kind} ({}): {}", entry.severity, entry.title),
        paragraph(entry.meaning),
        format!("Fix\n{}", paragraph(entry.advice)),
    ];
    for fix in entry.fixes.iter().filter(|fix| runtime.is_none_or(|runtime| runtime == fix.runtime))
    {
        parts.push(format!("{}\n{}", fix.runtime, paragraph(fix.text)));
        parts.extend((!fix.code.is_empty()).then(|| indent(fix.code, "      ")));
    }
    parts.join("\n\n") + "\n"
}
