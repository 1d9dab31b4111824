//! What is left on the terminal when a run ends: the worst stops, their fixes and the totals.

use std::{cmp::Reverse, sync::Arc};

use super::words;
use crate::model::{Severity, Summary, Verdict};

const SHOWN: usize = 5;
const WIDTH: usize = 80;

#[derive(Default)]
pub struct Recap {
    worst: Vec<Arc<Verdict>>,
    left_out: u64,
}

impl Recap {
    pub fn add(&mut self, verdict: &Arc<Verdict>) {
        if verdict.severity() > Some(Severity::Note) {
            self.worst.push(Arc::clone(verdict));
            self.worst
                .sort_by_key(|verdict| (Reverse(verdict.severity()), verdict.id));
            self.left_out += self.worst.drain(SHOWN.min(self.worst.len())..).count() as u64;
        }
    }

    pub fn text(&self, summary: Summary) -> String {
        let indented = |text: String, first| {
            textwrap::fill(
                &text,
                words::wrapping(WIDTH)
                    .initial_indent(first)
                    .subsequent_indent("    "),
            )
        };
        let mut lines = Vec::new();
        for verdict in &self.worst {
            lines.extend([
                String::new(),
                format!("{} {}", verdict.process, words::outcome(verdict)),
            ]);
            for finding in verdict
                .findings
                .iter()
                .filter(|finding| finding.severity > Severity::Note)
            {
                lines.push(indented(
                    format!("{} {}: {}", finding.severity, finding.kind, finding.message),
                    "  ",
                ));
                let remedy = words::remedy(verdict, finding.kind);
                lines.extend(
                    remedy.map(|remedy| {
                        indented(format!("{} {}", remedy.label, remedy.text), "    ")
                    }),
                );
            }
        }
        if self.left_out > 0 {
            lines.extend([
                String::new(),
                format!(
                    "Not shown: {} with findings.",
                    words::count(self.left_out, "more stop")
                ),
            ]);
        }
        if let Some(finding) = self
            .worst
            .first()
            .and_then(|verdict| verdict.findings.first())
        {
            lines.extend([
                String::new(),
                format!(
                    "For the details, run: signal-trace explain {}",
                    finding.kind
                ),
            ]);
        }
        lines.push(words::totals(summary));
        lines.join("\n") + "\n"
    }
}
