//! Judges a round of `check`: each of its stops, and then the round as a whole.

use std::time::Duration;

use super::{
    adjustments::Circumstances,
    advice::stock,
    causes::{self, ProcessFindings},
    facts::{Baseline, Facts, RoundFacts, RunContext, Trial, UnderTest, Work},
    rules::{self, NeedsThirdSignal, NotForwarded, Rule as _, StopIgnored, SwallowedRepeat},
    stops::{Basis, Stop},
    verdict,
};
use crate::model::{
    Ending, Finding, FindingKind, Outcome, Role, Round, RoundName, Runtime, Severity, Verdict,
};

pub fn judge(run: RunContext<'_>, trial: &Trial) -> Round {
    let round = round_facts(run, trial);
    let mut stops: Vec<_> = round.stops.iter().map(verdict::without_causes).collect();
    let chief = round.stops.iter().position(|it| it.test.is_some_and(|test| test.is_chief));

    let subject = round.chief().map(|chief| &chief.subject);
    let circumstances =
        Circumstances { trial: Some(trial), subject, ..Circumstances::under(run.policy, run.time) };
    let software = round.chief().map(Facts::software).unwrap_or_default();
    let mut findings = Vec::new();
    for evidence in rules::ALL.iter().filter_map(|rule| (rule.check_round)(&round)) {
        let onto = chief.map_or(&mut findings, |chief| &mut stops[chief].findings);
        add(onto, verdict::finding(&*evidence, circumstances, &software));
    }
    let processes = round.stops.iter().zip(&mut stops).map(|(facts, verdict)| ProcessFindings {
        process: &facts.stop.process,
        findings: &mut verdict.findings,
    });
    causes::link(&mut processes.collect::<Vec<_>>());
    causes::sort(&mut findings);

    let mut all = stops.iter().flat_map(|verdict| &verdict.findings).chain(&findings);
    let outcome = if all.any(|finding| finding.severity >= trial.failing) {
        Outcome::Fail
    } else if trial.is_skipped {
        Outcome::Skipped
    } else {
        Outcome::Pass
    };
    Round {
        name: trial.round,
        outcome,
        headline: String::new(),
        events: Vec::new(),
        stops,
        chief,
        findings,
        load: trial.load,
        service_output: Vec::new(),
        work_output: Vec::new(),
        took: Duration::ZERO,
    }
}

/// A stop has one finding of each kind: the worse.
fn add(findings: &mut Vec<Finding>, new: Finding) {
    match findings.iter_mut().find(|old| old.kind == new.kind) {
        Some(old) if old.severity < new.severity => *old = new,
        Some(_) => {}
        None => findings.push(new),
    }
}

fn round_facts<'a>(run: RunContext<'a>, trial: &'a Trial) -> RoundFacts<'a> {
    let mut stops: Vec<_> = run.stops.iter().filter_map(|it| Some((it, it.reported_at?))).collect();
    stops.sort_by_key(|(stop, _)| stop.number);
    let main = stops.iter().map(|(stop, _)| *stop).find(|stop| stop.id().pid == trial.main);
    let asked_servers = stops
        .iter()
        .filter(|(it, _)| trial.servers.contains(&it.id().pid) && it.basis != Basis::Kill);
    let slowest = asked_servers.max_by_key(|(stop, now)| stop.alive_until(*now) - stop.began());
    let chief = slowest.map(|(stop, _)| *stop).or(main).map(Stop::id);
    let facts = stops.iter().map(|&(stop, now)| {
        let test = UnderTest {
            trial,
            is_chief: Some(stop.id()) == chief,
            serves: serves(stop, main, trial),
        };
        Facts::of(stop, run, now, true, Some(test))
    });
    RoundFacts { trial, react: run.policy.react, stops: facts.collect() }
}

fn serves(stop: &Stop, main: Option<&Stop>, trial: &Trial) -> bool {
    let status = |stop: &Stop| stop.exit().map(|(_, exit)| exit.status());
    // With no listener to go by, a child whose status the main process passes on does the work.
    let is_passed_on = main.is_some_and(|main| {
        let only_keeps_a_script_waiting =
            main.runtime() == Some(Runtime::Shell) && stock::is_utility(&stop.process.name);
        trial.servers == [trial.main]
            && status(stop) == status(main)
            && !only_keeps_a_script_waiting
    });
    !stop.process.is_worker() && (trial.servers.contains(&stop.id().pid) || is_passed_on)
}

/// Whether a round `repeat` has shown what a second signal does. On a stalled machine the drain
/// can be over first.
#[must_use]
pub fn repeat_has_told(round: &Round, trial: &Trial) -> bool {
    let has = |kind: &FindingKind| round.all_findings().any(|(_, finding)| finding.kind == kind);
    let is_swallowed = has(&SwallowedRepeat::KIND);
    round.chief().is_some_and(|chief| {
        let was_repeated = chief.signals.iter().any(|step| step.role == Role::Repeat);
        if chief.exit.is_none() {
            is_swallowed || has(&NeedsThirdSignal::KIND)
        } else if was_repeated && trial.is_beaten_by(chief.drain) {
            !matches!(chief.ending, Ending::Drained | Ending::Failed)
        } else {
            is_swallowed && chief.ending != Ending::Aborted
        }
    })
}

impl Baseline {
    #[must_use]
    pub fn of(stop: &Round, work: Work) -> Option<Self> {
        let (chief, has_passed) = (stop.chief()?, stop.outcome == Outcome::Pass);
        let has_cut = work.has_failed() || stop.load.is_some_and(|load| load.cut > 0);
        let has_drained = match chief.ending {
            Ending::Terminated | Ending::Killed => false,
            Ending::Drained => has_passed || !(has_cut || was_unasked(stop)),
            _ => has_passed,
        };
        Some(Self {
            ending: chief.ending,
            exit: chief.exit,
            work,
            has_passed,
            has_drained,
            is_under_load: stop.load.is_some(),
        })
    }
}

/// Whether the request never reached the server.
fn was_unasked(stop: &Round) -> bool {
    stop.all_findings()
        .any(|(_, it)| it.kind == &NotForwarded::KIND && it.severity == Severity::Error)
}

/// Why a round would tell nothing, given how the round `stop` went.
#[must_use]
pub fn why_pointless(name: RoundName, stop: &Round) -> Option<&'static str> {
    let was_killed = stop.chief().is_some_and(|chief| chief.ending == Ending::Killed);
    match name {
        RoundName::Interrupt if was_killed => {
            Some("SIGTERM did not stop it, so there is nothing to compare with")
        }
        RoundName::Startup if was_killed => Some("it did not stop even when it was ready"),
        RoundName::Repeat | RoundName::Interrupt | RoundName::Startup if was_unasked(stop) => {
            Some("the request did not reach the server")
        }
        _ => None,
    }
}

/// Whether a stop's request was thrown away, so that waiting for it would change nothing.
#[must_use]
pub fn is_discarded(verdict: &Verdict) -> bool {
    verdict.findings.iter().any(|finding| finding.kind == &StopIgnored::KIND)
}
