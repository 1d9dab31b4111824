//! The report for a CI server: a test case for each stop, and one for each stretch of coverage.

use std::io::{self, Write};

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{Report, changes};
use crate::{
    model::{Comparison, Severity, Trend, Verdict},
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

    // With a baseline, it is the changes that fail.
    let failing = report.comparison.is_none().then_some(report.failing);
    let mut stops = TestSuite::new("stops");
    stops.add_test_cases(report.stops.iter().map(|verdict| {
        let name = format!("{} at {}", words::process(verdict), report.time(verdict.time));
        case(name, verdict, failing)
    }));
    if report.stops.is_empty() {
        stops.add_test_case(TestCase::new("any stop", skipped(report.all_clear())));
    }
    let mut document = quick_junit::Report::new("signal-trace");
    document.add_test_suites([coverage, stops]);
    document.add_test_suites(report.comparison.iter().map(|it| baseline(report, it)));

    // The serializer's errors hide their cause, and a closed pipe has to be known for one.
    let mut xml = Vec::new();
    document.serialize(&mut xml).map_err(io::Error::other)?;
    out.write_all(&xml)
}

fn baseline(report: &Report, comparison: &Comparison) -> TestSuite {
    let headline = changes::headline(comparison);
    let status =
        if comparison.in_both.is_empty() { skipped(&headline) } else { TestCaseStatus::success() };
    let mut compared = TestCase::new("compared", status);
    compared.set_system_out(format!("{headline} {}", changes::account(report, comparison)));

    let mut suite = TestSuite::new("baseline");
    suite.add_test_case(compared).add_test_cases(comparison.changes.iter().map(|change| {
        let [trend, service, what, before, now] = changes::cells(change);
        let message = format!("{trend}. Baseline: {before}. Now: {now}.");
        let mut case = TestCase::new(what, TestCaseStatus::success());
        if change.difference.worse >= Some(report.failing) {
            case.status = TestCaseStatus::non_success(NonSuccessKind::Failure);
            case.status.set_type(trend).set_message(&*message);
        } else if change.difference.trend == Trend::Untested {
            case.status = skipped(&message);
        }
        case.set_classname(service).set_system_out(message);
        case
    }));
    suite
}

fn case(name: String, verdict: &Verdict, failing: Option<Severity>) -> TestCase {
    let fails = failing.is_some() && verdict.severity() >= failing;
    let story = words::story(verdict, WIDTH);
    let mut case = TestCase::new(name, TestCaseStatus::success());
    if let Some(worst) = verdict.chief_finding().filter(|_| fails) {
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
