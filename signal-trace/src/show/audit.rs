//! An audit as text, and as JSON lines.

use std::io::{self, Write};

use serde::Serialize;

use crate::{
    judge::SCHEMA,
    model::{Audit, Fault, Finding, Ready, Subject, Summary, Update, json},
    show::words,
};

const WIDTH: usize = 100;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Line<'a> {
    Finding {
        #[serde(flatten)]
        finding: &'a Finding,
        process: &'a Subject,
    },
    Unknown {
        process: &'a Subject,
        reason: &'a str,
    },
    Summary {
        services: usize,
        errors: u64,
        warnings: u64,
        unknown: usize,
    },
}

impl Audit {
    pub fn summary(&self) -> Summary {
        let mut summary = Summary::default();
        self.services.iter().for_each(|audited| summary.count_findings(&audited.findings));
        summary
    }

    fn doubts(&self) -> impl Iterator<Item = (&Subject, &str)> {
        self.services.iter().filter_map(|it| Some((&it.process, it.doubt.as_deref()?)))
    }

    pub fn write_json(&self, mut ready: Ready, out: &mut impl Write) -> io::Result<()> {
        let time = ready.time;
        ready.unreached = self.unreached.keys().copied().collect();
        json::write_line(&Update::Ready { schema: SCHEMA, ready }, out)?;
        for (supervisor, reason) in self.unreached.clone() {
            json::write_line(&Update::Unreached { time, supervisor, reason }, out)?;
        }
        for audited in &self.services {
            for finding in &audited.findings {
                json::write_line(&Line::Finding { finding, process: &audited.process }, out)?;
            }
        }
        for (process, reason) in self.doubts() {
            json::write_line(&Line::Unknown { process, reason }, out)?;
        }
        let Summary { errors, warnings, .. } = self.summary();
        let (services, unknown) = (self.services.len(), self.doubts().count());
        json::write_line(&Line::Summary { services, errors, warnings, unknown }, out)
    }

    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        for audited in self.services.iter().filter(|audited| !audited.findings.is_empty()) {
            writeln!(out, "{}", audited.process)?;
            let style = words::Style { with_notes: true, with_code: false, width: WIDTH - 2 };
            for fault in Fault::among(&audited.findings, audited.process.id.pid) {
                writeln!(out, "{}", textwrap::indent(&style.fault(&fault, &[]), "  "))?;
            }
            writeln!(out)?;
        }
        let unreached =
            self.unreached.iter().map(|(it, reason)| words::unreached(*it, Some(reason)));
        let doubts =
            self.doubts().map(|(process, reason)| format!("Unknown: {process}: {reason}."));
        for line in doubts.chain(unreached) {
            writeln!(out, "{line}")?;
        }
        let Summary { errors, warnings, .. } = self.summary();
        writeln!(
            out,
            "{} audited: {}, {}. No signal was sent.",
            words::count(self.services.len(), "service"),
            words::count(errors, "error"),
            words::count(warnings, "warning"),
        )
    }
}
