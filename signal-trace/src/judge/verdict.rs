//! Puts the rules, the adjustments and the causes together.

use super::{
    adjustments::{self, Circumstances},
    advice::Software,
    causes::{self, ProcessFindings},
    doubts,
    facts::{Facts, Hang, Traffic},
    rules::{self, Evidence},
};
use crate::model::{Ending, Finding, TimedLook, Verdict};

/// The verdict on one stop.
pub fn of(facts: &Facts<'_>) -> Verdict {
    let mut verdict = without_causes(facts);
    causes::link(&mut [ProcessFindings {
        process: &facts.stop.process,
        findings: &mut verdict.findings,
    }]);
    verdict
}

/// The same, before its findings are put in order and linked.
pub fn without_causes(facts: &Facts<'_>) -> Verdict {
    let (stop, first) = (facts.stop, facts.first);
    let circumstances = Circumstances {
        stop: Some(facts),
        trial: facts.test.map(|test| test.trial),
        subject: Some(&facts.subject),
        ..Circumstances::under(facts.run.policy, first.time)
    };
    let evidence = rules::ALL.iter().filter_map(|rule| (rule.check)(facts));
    let findings: Vec<_> =
        evidence.map(|it| finding(&*it, circumstances, &facts.software())).collect();
    let since = facts.family.stopping_since(first.at);
    let mut verdict = Verdict {
        id: stop.number.unwrap_or_default(),
        time: first.time,
        began: first.at,
        host: facts.run.host.clone(),
        boot: facts.run.boot.clone(),
        process: facts.subject.clone(),
        age: facts.age(),
        ending: facts.ending,
        exit: facts.exit(),
        drain: facts.drain,
        grace: facts.grace,
        grace_needed: facts.grace_needed(),
        stopping_since: since.and_then(|since| first.time.checked_sub(first.at - since).ok()),
        signals: stop.timeline.iter().map(|entry| entry.step.clone()).collect(),
        signals_omitted: stop.timeline.omitted,
        sample: stop.snapshot.clone(),
        clients: facts.traffic().and_then(Traffic::account).map(Box::new),
        uncertain: doubts::any(facts, &findings),
        findings,
    };
    let is_wanted = verdict.keeps_looks() || verdict.ending == Ending::Running;
    if let Some(snapshot) = verdict.sample.as_mut().filter(|_| is_wanted) {
        let read = |look: &Option<Box<TimedLook>>| {
            let mut look = look.clone()?;
            look.reading = Hang::of(facts, &look).map(|hang| hang.sentence);
            Some(look)
        };
        (snapshot.look, snapshot.look_at_repeat) =
            (read(&stop.looks.last), read(&stop.looks.at_repeat));
    }
    verdict
}

/// What a rule's evidence comes to in these circumstances. Every finding is made here.
pub fn finding(
    evidence: &dyn Evidence,
    circumstances: Circumstances<'_>,
    software: &Software,
) -> Finding {
    let mut finding = evidence.finding(software);
    adjustments::apply(&mut finding, evidence, circumstances);
    finding
}
