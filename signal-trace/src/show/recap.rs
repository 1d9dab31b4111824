//! What is left on the terminal when a run ends: the worst stops, their fixes and the totals.

use std::{cmp::Reverse, sync::Arc};

use super::words;
use crate::model::{Summary, Verdict, time::Brief};

const SHOWN: usize = 5;
const WIDTH: usize = 80;

#[derive(Default)]
pub struct Recap {
    worst: Vec<Arc<Verdict>>,
    left_out: u64,
}

impl Recap {
    pub fn add(&mut self, verdict: &Arc<Verdict>) {
        if verdict.is_bad() {
            self.worst.push(Arc::clone(verdict));
            self.worst.sort_by_key(|verdict| (Reverse(verdict.severity()), verdict.id));
            self.left_out += self.worst.drain(SHOWN.min(self.worst.len())..).count() as u64;
        }
    }

    pub fn text(&self, summary: Summary) -> String {
        let mut lines = Vec::new();
        for verdict in &self.worst {
            lines.extend([
                String::new(),
                format!("{} {}", verdict.process, words::outcome(verdict)),
            ]);
            if let Some(timed) = verdict.look() {
                let (at, heading) =
                    (Brief(timed.at - verdict.began), words::look_heading(verdict, timed));
                lines.push(format!("  At {at}, {heading}"));
                let wrapping =
                    words::wrapping(WIDTH).initial_indent("    ").subsequent_indent("        ");
                lines.extend(
                    words::look_lines(&timed.look).iter().map(|it| textwrap::fill(it, &wrapping)),
                );
            }
            lines.push(textwrap::indent(
                &words::Style { with_notes: false, with_code: false, width: WIDTH - 2 }
                    .findings(verdict)
                    .join("\n"),
                "  ",
            ));
        }
        if self.left_out > 0 {
            lines.extend([
                String::new(),
                format!("Not shown: {} with findings.", words::count(self.left_out, "more stop")),
            ]);
        }
        if let Some(finding) = self.worst.first().and_then(|verdict| verdict.chief_finding()) {
            lines.extend([
                String::new(),
                format!("For the details, run: signal-trace explain {}", finding.kind),
            ]);
        }
        lines.push(words::totals(summary));
        lines.join("\n") + "\n"
    }
}
