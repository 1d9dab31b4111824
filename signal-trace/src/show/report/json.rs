//! The report for programs. Its stops are those of `--json`.

use std::io::{self, Write};

use serde::Serialize;

use super::{Report, ServiceStops};
use crate::{
    judge::SCHEMA,
    model::{Gap, Period, Summary, Update, json},
};

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    coverage: &'a [Period],
    gaps: &'a [Gap],
    notices: &'a [String],
    summary: Summary,
    services: &'a [ServiceStops],
    stops: Vec<Update>,
}

pub(super) fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let document = Document {
        schema: SCHEMA,
        coverage: &report.periods,
        gaps: &report.gaps,
        notices: &report.notices,
        summary: report.summary,
        services: &report.services,
        stops: report.stops.iter().cloned().map(Update::Stop).collect(),
    };
    json::write_line(&document, out)
}
