//! Has a script judged, and picks out one rule's finding.

use super::script::{END, Script, verdicts};
use crate::{
    judge::{Baseline, Policy, Trial, Work, audit, rules::Rule},
    model::{
        Ending, Examined, Exit, Finding, Observation, Process, Round, RoundName, Sample, Severity,
        Signal, SignalSet, Update,
    },
};

/// Every final finding, where the run ends after 20 seconds.
pub(in crate::judge) fn findings(script: Script, policy: Policy) -> Vec<Finding> {
    let verdicts = verdicts(&script.run(policy, 20_000, END));
    verdicts.iter().flat_map(|verdict| verdict.findings.clone()).collect()
}

pub(in crate::judge) fn pick<R: Rule>(
    findings: impl IntoIterator<Item = Finding>,
) -> Option<Finding> {
    findings.into_iter().find(|finding| finding.kind == &R::KIND)
}

/// A rule's final finding, with no judging option given.
pub(in crate::judge) fn found<R: Rule>(script: Script) -> Option<Finding> {
    found_under::<R>(Policy::default(), script)
}

pub(in crate::judge) fn found_under<R: Rule>(policy: Policy, script: Script) -> Option<Finding> {
    pick::<R>(findings(script, policy))
}

/// The early warning that a rule has given, in a run that goes on, by this moment or at it.
pub(in crate::judge) fn warned_by<R: Rule>(at: u64, script: Script) -> Option<Finding> {
    // A tick says that all before it has been seen.
    let updates = script.run(Policy::default(), at + 1, Observation::Tick);
    pick::<R>(updates.into_iter().filter_map(|update| {
        if let Update::Finding(alert) = update { Some(alert.finding) } else { None }
    }))
}

/// A round in which pid 10 is signalled and does the work. A round `stop` before it has passed.
pub(in crate::judge) fn trial(round: RoundName) -> Trial {
    let passed = Baseline {
        ending: Ending::Drained,
        exit: Some(Exit::Code(0)),
        work: Work::Finished,
        has_passed: true,
        has_drained: true,
        is_under_load: false,
    };
    Trial {
        main: 10,
        servers: vec![10],
        baseline: (round != RoundName::Stop).then_some(passed),
        ..Trial::new(round, Severity::Error, Signal::TERM)
    }
}

pub(in crate::judge) fn of_round(round: &Round) -> Vec<Finding> {
    round.all_findings().map(|(_, finding)| finding.clone()).collect()
}

pub(in crate::judge) fn found_in<R: Rule>(trial: &Trial, script: Script) -> Option<Finding> {
    pick::<R>(of_round(&script.round(trial)))
}

/// What `audit` finds.
pub(in crate::judge) fn foreseen(process: &Process, sample: Sample) -> Vec<Finding> {
    let examined =
        Examined { process: process.clone(), sample, awaited: Some(SignalSet::default()) };
    audit(
        &examined,
        &Policy::default(),
        &crate::judge::Services::default(),
        jiff::Timestamp::UNIX_EPOCH,
    )
    .findings
}

/// Asserts that there is a finding, and that its message and its fix, code included, have these
/// words in them. An empty `fix` asserts that it has none.
#[track_caller]
pub(in crate::judge) fn assert_says(finding: Option<Finding>, message: &str, fix: &str) {
    let finding = finding.expect("a finding");
    assert!(finding.message.contains(message), "{finding:#?}");
    let told = finding.fix.as_ref().map(|fix| format!("{fix}\n{}", fix.code));
    assert!(
        told.map_or(fix.is_empty(), |told| !fix.is_empty() && told.contains(fix)),
        "{finding:#?}"
    );
}

/// Asserts that there is a finding, and that its fix is a recipe's for some runtime.
#[track_caller]
pub(in crate::judge) fn assert_follows_recipe(
    finding: Option<Finding>,
    recipe: crate::judge::advice::recipes::Recipe,
) {
    let fix = finding.expect("a finding").fix.expect("a fix");
    assert!(
        recipe.iter().any(|it| Some(it.runtime) == fix.runtime
            && it.code == fix.code
            && fix.text.contains(it.text)),
        "{fix:#?}"
    );
}
