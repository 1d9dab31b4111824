//! The phrases that more than one output shows.

use crate::{
    catalog,
    model::{
        Ending, Finding, FindingKind, Grace, GraceSource, Name, Sample, Summary, ThreadState,
        Verdict, time::Brief,
    },
};

/// Wraps between words only, so that a finding's name can be copied.
pub fn wrapping(width: usize) -> textwrap::Options<'static> {
    textwrap::Options::new(width).word_splitter(textwrap::WordSplitter::NoHyphenation)
}

/// "1 error", "2 errors".
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

pub fn totals(summary: Summary) -> String {
    let [stops, errors, warnings] = [
        (summary.stops, "stop"),
        (summary.errors, "error"),
        (summary.warnings, "warning"),
    ]
    .map(|(number, noun)| count(number, noun));
    format!(
        "{stops}, {errors}, {warnings}, {} lost",
        count(summary.lost, "event")
    )
}

pub fn no_match_yet(target: &Name) -> String {
    format!("no process matches {target} yet; waiting for one")
}

pub const UNCERTAIN: &str = "Events were lost during this stop, so its verdict may be incomplete.";

pub fn grace(grace: Grace) -> String {
    match grace.source {
        GraceSource::Flag => format!("grace {}", Brief(grace.period)),
        source => format!("grace {}, {source}", Brief(grace.period)),
    }
}

/// "drained: exited 0 after 1.2s (grace 30s)".
pub fn outcome(verdict: &Verdict) -> String {
    let (drain, grace) = (Brief(verdict.drain), grace(verdict.grace));
    match (verdict.exit, verdict.ending) {
        (Some(exit), ending) => format!("{ending}: {exit} after {drain} ({grace})"),
        (None, Ending::Unknown) => {
            format!("unknown: its exit was lost; last seen after {drain} ({grace})")
        }
        (None, _) => format!("running: no exit after {drain} ({grace})"),
    }
}

/// What to do about one of a verdict's findings.
pub struct Remedy {
    /// "Fix (Go):", or "Fix:" where the runtime has no fix of its own.
    pub label: String,
    pub text: &'static str,
    pub code: &'static str,
}

/// `None` for an overrun with no drain to shorten.
pub fn remedy(verdict: &Verdict, kind: FindingKind) -> Option<Remedy> {
    let never_landed = |finding: &Finding| {
        matches!(
            finding.kind,
            FindingKind::StopIgnored | FindingKind::StopBlocked
        )
    };
    if kind == FindingKind::GraceOverrun && verdict.findings.iter().any(never_landed) {
        return None;
    }
    let entry = catalog::entry(kind);
    Some(
        match verdict
            .process
            .runtime
            .and_then(|runtime| entry.fix(runtime))
        {
            Some(fix) => Remedy {
                label: format!("Fix ({}):", fix.runtime),
                text: fix.text,
                code: fix.code,
            },
            None => Remedy {
                label: "Fix:".into(),
                text: entry.advice,
                code: "",
            },
        },
    )
}

/// "2 connections open; listening on 0.0.0.0:8080; 6 threads waiting in `futex_wait`".
pub fn sample(sample: &Sample) -> String {
    let list = |items: Vec<String>, intro: &str| {
        (!items.is_empty()).then(|| format!("{intro}{}", items.join(", ")))
    };
    let threads = sample.threads.iter().take(3).map(|threads| {
        let doing = match threads.state {
            ThreadState::Running => "running",
            ThreadState::Sleeping => "waiting",
            ThreadState::Uninterruptible => "in uninterruptible sleep",
            ThreadState::Stopped => "stopped",
            ThreadState::Traced => "held by a debugger",
            ThreadState::Frozen => "frozen",
            ThreadState::Exiting => "exiting",
        };
        let waits = matches!(
            threads.state,
            ThreadState::Sleeping | ThreadState::Uninterruptible
        );
        let place = threads
            .wait
            .as_ref()
            .filter(|_| waits)
            .map_or(String::new(), |wait| format!(" in {wait}"));
        format!("{} {doing}{place}", count(threads.count, "thread"))
    });
    let children = match sample.children.as_slice() {
        [] => None,
        [only] => Some(format!("child {} ({}) still running", only.name, only.pid)),
        all => Some(format!("{} children still running", all.len())),
    };
    let parts = [
        sample
            .connections
            .filter(|open| *open > 0)
            .map(|open| format!("{} open", count(open, "connection"))),
        list(
            sample.listening.iter().map(Name::to_string).collect(),
            "listening on ",
        ),
        children,
        list(
            sample
                .pending
                .iter()
                .map(|signal| signal.to_string())
                .collect(),
            "pending: ",
        ),
        list(threads.collect(), ""),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}
