//! A check as JUnit: a test suite for each service, and a test case for each round.

use std::io::{self, Write};

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::{Checked, text::story};
use crate::model::{Outcome, Round};

pub fn write(all: &[Checked], out: impl Write) -> io::Result<()> {
    let mut report = Report::new("signal-trace check");
    report.add_test_suites(all.iter().map(suite)).serialize(out).map_err(io::Error::other)
}

fn suite(checked: &Checked) -> TestSuite {
    let Checked { service, rounds, trouble, .. } = checked;
    let mut suite = TestSuite::new(service.to_string());
    suite.add_test_cases(rounds.iter().map(case));
    // A report without this would look like a pass.
    suite.add_test_cases(trouble.as_ref().map(|trouble| {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_message(trouble.lines().next().unwrap_or_default()).set_description(trouble);
        TestCase::new("check", status)
    }));
    for case in &mut suite.test_cases {
        case.set_classname(format!("signal-trace.{service}"));
    }
    if !checked.unused.is_empty() {
        suite.set_system_out(checked.remarks().collect::<Vec<_>>().join("\n"));
    }
    suite
}

fn case(round: &Round) -> TestCase {
    let mut status = match round.outcome {
        Outcome::Pass => TestCaseStatus::success(),
        Outcome::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Outcome::Skipped => TestCaseStatus::skipped(),
    };
    if let Some((_, worst)) = round
        .all_findings()
        .min_by_key(|(_, finding)| (finding.follows.is_some(), std::cmp::Reverse(finding.severity)))
    {
        status
            .set_type(worst.kind.to_string())
            .set_message(&*worst.message)
            .set_description(story(round));
    }
    let mut case = TestCase::new(round.name.to_string(), status);
    let warnings = if round.outcome == Outcome::Pass { story(round) } else { String::new() };
    case.set_time(round.took).set_system_out(format!("{}\n{warnings}", round.headline).trim_end());
    case
}
