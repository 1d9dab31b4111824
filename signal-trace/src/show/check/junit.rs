//! A check as JUnit: a test case for each round.

use std::io::{self, Write};

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::text::story;
use crate::model::{Outcome, Round};

/// `trouble` is why the check could not be completed. A report without it would look like a pass.
pub fn write(
    service: &str,
    rounds: &[Round],
    trouble: Option<&str>,
    out: impl Write,
) -> io::Result<()> {
    let mut suite = TestSuite::new(service);
    suite.add_test_cases(rounds.iter().map(case));
    suite.add_test_cases(trouble.map(|trouble| {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_message(trouble.lines().next().unwrap_or_default()).set_description(trouble);
        TestCase::new("check", status)
    }));
    for case in &mut suite.test_cases {
        case.set_classname(format!("signal-trace.{service}"));
    }
    Report::new("signal-trace check").add_test_suite(suite).serialize(out).map_err(io::Error::other)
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
