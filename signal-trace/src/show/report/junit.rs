//! The report for a CI server: a test case for each stop, and one for each stretch of coverage.

use std::io::{self, Write};

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::Report;
use crate::{
    model::{Severity, Verdict},
    show::words,
};

const WIDTH: usize = 120;

pub(super) fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let mut coverage = TestSuite::new("coverage");
    for stretch in report.stretches() {
        let name = format!("{} to {}", report.time(stretch.from), report.time(stretch.to));
        let mut case = TestCase::new(
            name,
            if stretch.period.is_some() {
                TestCaseStatus::success()
            } else {
                skipped(&stretch.text)
            },
        );
        case.set_classname(stretch.host.to_string()).set_system_out(stretch.text);
        coverage.add_test_case(case);
    }
    coverage.add_test_cases(
        report.notices.iter().map(|notice| TestCase::new("notice", skipped(notice))),
    );

    let mut stops = TestSuite::new("stops");
    stops.add_test_cases(report.stops.iter().map(|verdict| {
        let name = format!("{} at {}", words::process(verdict), report.time(verdict.time));
        case(name, verdict, report.failing)
    }));
    if report.stops.is_empty() {
        stops.add_test_case(TestCase::new("any stop", skipped(report.all_clear())));
    }
    let mut document = quick_junit::Report::new("signal-trace");
    document.add_test_suites([coverage, stops]);

    // The serializer's errors hide their cause, and a closed pipe has to be known for one.
    let mut xml = Vec::new();
    document.serialize(&mut xml).map_err(io::Error::other)?;
    out.write_all(&xml)
}

fn case(name: String, verdict: &Verdict, failing: Severity) -> TestCase {
    let story = words::story(verdict, WIDTH);
    let mut case = TestCase::new(name, TestCaseStatus::success());
    if let Some(worst) = verdict.chief_finding().filter(|_| verdict.severity() >= Some(failing)) {
        case.status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        case.status
            .set_type(worst.kind.to_string())
            .set_message(&*worst.message)
            .set_description(story);
    } else {
        case.set_system_out(story);
    }
    case.set_classname(format!("{}.{}", verdict.host, verdict.process.service()))
        .set_time(verdict.drain);
    case
}

fn skipped(why: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::skipped();
    status.set_message(why);
    status
}
