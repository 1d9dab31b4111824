//! What each finding means, as text.

use textwrap::{fill, indent};

use crate::{
    judge::rules::{self, Registered},
    model::Runtime,
};

const WIDTH: usize = 80;

pub fn list() -> String {
    let rows = rules::ALL
        .iter()
        .map(|Registered { kind, .. }| format!("{kind:<23} {:<8} {}\n", kind.severity, kind.title));
    rows.chain(["\nFor the meaning and the fixes, run: signal-trace explain FINDING\n".into()])
        .collect()
}

pub fn finding(rule: &Registered, runtime: Option<Runtime>) -> String {
    let kind = rule.kind;
    let paragraph = |text: &str| {
        fill(text, super::words::wrapping(WIDTH).initial_indent("  ").subsequent_indent("  "))
    };
    let mut parts = vec![
        format!("{kind} ({}): {}", kind.severity, kind.title),
        paragraph(kind.meaning),
        format!("Fix\n{}", paragraph(rule.advice)),
    ];
    let snippets = rule.recipes.iter().flat_map(|recipe| recipe.iter());
    for snippet in snippets.filter(|it| runtime.is_none_or(|runtime| runtime == it.runtime)) {
        parts.push(format!("{}\n{}", snippet.runtime, paragraph(snippet.text)));
        parts.extend((!snippet.code.is_empty()).then(|| indent(snippet.code, "      ")));
    }
    parts.join("\n\n") + "\n"
}
