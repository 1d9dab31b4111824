//! Links each finding to its cause, so that one fault is told once.

use std::cmp::Reverse;

use super::rules;
use crate::model::{Finding, Follows, Process};

/// The findings on one process.
pub struct ProcessFindings<'a> {
    pub process: &'a Process,
    pub findings: &'a mut [Finding],
}

/// Puts the worst first. Among equals, a cause comes before what follows from one.
pub fn sort(findings: &mut [Finding]) {
    findings.sort_by_key(|it| (Reverse(it.severity), it.follows.is_some(), rules::place(it.kind)));
}

/// A finding, by its process's place among the processes and its own among that one's findings.
#[derive(Clone, Copy, PartialEq)]
struct Place {
    process: usize,
    finding: usize,
}

/// Links the findings on processes that belong to one service, and sorts them.
pub fn link(processes: &mut [ProcessFindings<'_>]) {
    let places = processes.iter().enumerate().flat_map(|(process, one)| {
        (0..one.findings.len()).map(move |finding| Place { process, finding })
    });
    let places: Vec<_> = places.collect();
    let finding = |place: Place| &processes[place.process].findings[place.finding];
    let pid = |place: Place| processes[place.process].process.id.pid;
    // A note is no fault, so nothing follows from it.
    let faults: Vec<_> = places.iter().copied().filter(|it| finding(*it).is_bad()).collect();

    let direct = |place: &Place| {
        let own = finding(*place);
        let is_cause = |it: &&Place| own.may_follow.contains(&finding(**it).kind);
        let is_in_a_child = |it: &&Place| {
            finding(**it).kind == own.kind
                && it.process != place.process
                && processes[it.process].process.parent.pid == pid(*place)
        };
        let on_itself = faults.iter().filter(|it| it.process == place.process).find(is_cause);
        let elsewhere = || faults.iter().find(is_cause).or(faults.iter().find(is_in_a_child));
        on_itself.or_else(|| elsewhere().filter(|_| own.is_bad())).copied()
    };
    let root = |place: Place| {
        // Only a made-up family has a loop in it.
        let chain = std::iter::successors(direct(&place), direct).take(faults.len());
        let root = chain.last().filter(|root| direct(root).is_none())?;
        Some((place, Follows { kind: finding(root).kind, pid: pid(root) }))
    };
    let links: Vec<_> = places.into_iter().filter_map(root).collect();

    for (place, cause) in links {
        let finding = &mut processes[place.process].findings[place.finding];
        finding.follows = Some(cause);
        finding.fix.take_if(|_| !rules::of(finding.kind).outlasts_its_cause);
    }
    for one in processes {
        sort(one.findings);
    }
}
