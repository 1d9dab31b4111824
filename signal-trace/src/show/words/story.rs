//! The telling of one stop: its timeline, findings and fixes.

use std::{fmt, time::Duration};

use super::{count, grace, wrapping};
use crate::{
    judge::catalog,
    model::{
        Ending, Finding, FindingKind, Name, Role, Runtime, SAME_REQUEST, Sample, Step, ThreadState,
        Verdict, time::Brief,
    },
};

pub const UNCERTAIN: &str = "Events were lost during this stop, so its verdict may be incomplete.";

/// "+9.412s".
pub fn offset(since: Duration) -> String {
    format!("+{:.3}s", since.as_secs_f64())
}

/// Who sent a step's signal. A sender that is another user's is named with that `user`.
pub fn sender(verdict: &Verdict, step: &Step, user: impl Fn(u32) -> String) -> String {
    match step.from.sender() {
        Some(_) if step.from.is(verdict.process.id) => "itself".into(),
        Some(sender) if sender.uid != verdict.process.uid => {
            format!("{}, {}", step.from, user(sender.uid))
        }
        _ => step.from.to_string(),
    }
}

/// ", repeat" or ", duplicate", to follow a disposition. The other roles go without saying.
pub fn role(step: &Step) -> String {
    if matches!(step.role, Role::Repeat | Role::Duplicate) {
        format!(", {}", step.role)
    } else {
        String::new()
    }
}

/// A stop's signals, its last sample where that explains a finding, and its ending: when, and what.
pub fn timeline(verdict: &Verdict) -> Vec<(String, String)> {
    let steps = verdict.signals.iter().map(|step| {
        let from = sender(verdict, step, |uid| format!("uid {uid}"));
        (
            step.at - verdict.began,
            format!("{} from {from}: {}{}", step.signal, step.disposition, role(step)),
        )
    });
    let seen = verdict
        .sample
        .iter()
        .filter(|_| verdict.is_bad())
        .map(|seen| (seen.at - verdict.began, sample(&seen.sample)));
    let mut lines: Vec<_> = steps.chain(seen).collect();
    lines.sort_by_key(|(since, _)| *since);
    let omitted = (verdict.signals_omitted > 0).then(|| (String::new(), omitted(verdict)));
    let lines = lines.into_iter().map(|(since, text)| (offset(since), text));
    let end = (offset(verdict.drain), outcome(verdict));
    prelude(verdict).into_iter().chain(lines).chain(omitted).chain([end]).collect()
}

/// When its unit began to stop, where that was well before the first signal.
pub fn prelude(verdict: &Verdict) -> Option<(String, String)> {
    let lead = verdict.time.duration_since(verdict.stopping_since?).unsigned_abs();
    (lead > SAME_REQUEST)
        .then(|| (format!("-{:.3}s", lead.as_secs_f64()), "its unit began to stop".into()))
}

/// For a pod, which one it was and how to learn why it was stopped: the node is not told.
pub fn whereabouts(verdict: &Verdict) -> Option<String> {
    let names = &verdict.process.within;
    let quoted = |name: &Name| Some(shlex::try_quote(&name.to_string()).ok()?.into_owned());
    let (namespace, pod) = (quoted(names.namespace.as_ref()?)?, quoted(names.pod.as_ref()?)?);
    Some(format!(
        "Pod UID {}, {}. To tell a rollout from a failed probe or an eviction:\n\
         kubectl get events -n {namespace} --field-selector involvedObject.name={pod}",
        names.pod_uid.as_ref()?,
        count(names.restarts.unwrap_or(0), "restart"),
    ))
}

pub fn omitted(verdict: &Verdict) -> String {
    format!("and {} not kept", count(verdict.signals_omitted, "signal"))
}

pub fn finding(finding: &Finding) -> String {
    format!("{} {}: {}", finding.severity, finding.kind, finding.message)
}

/// A stop's findings with their fixes, wrapped. Notes are left out unless `with_notes`.
pub fn findings(verdict: &Verdict, with_notes: bool, width: usize) -> Vec<String> {
    let fill = |text: String, first| {
        textwrap::fill(&text, wrapping(width).initial_indent(first).subsequent_indent("  "))
    };
    let shown = verdict.findings.iter().filter(|finding| with_notes || finding.is_bad());
    let lines = shown.flat_map(|finding| {
        let remedy = remedy(verdict, finding.kind).filter(|_| finding.is_bad());
        let fix = remedy.map(|remedy| fill(remedy.to_string(), "  "));
        [fill(self::finding(finding), "")].into_iter().chain(fix)
    });
    // A command is on a line of its own, and stays whole so that it can be copied.
    let remarks = remarks(verdict).map(|remark| match remark.split_once('\n') {
        Some((text, command)) => format!("{}\n  {command}", fill(text.into(), "")),
        None => fill(remark, ""),
    });
    lines.chain(remarks).collect()
}

/// What follows a stop's findings.
pub fn remarks(verdict: &Verdict) -> impl Iterator<Item = String> + use<> {
    let pod = whereabouts(verdict).filter(|_| verdict.is_bad());
    verdict.uncertain.then(|| UNCERTAIN.into()).into_iter().chain(pod)
}

/// A stop's timeline, findings and fixes, as plain text.
pub fn story(verdict: &Verdict, width: usize) -> String {
    let timeline = timeline(verdict).into_iter().map(|(when, what)| {
        textwrap::fill(
            &what,
            wrapping(width)
                .initial_indent(&format!("{when:>9}  "))
                .subsequent_indent("           "),
        )
    });
    timeline.chain(findings(verdict, true, width)).collect::<Vec<_>>().join("\n")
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

impl Remedy {
    pub fn of(kind: FindingKind, runtime: Option<Runtime>) -> Self {
        let entry = catalog::entry(kind);
        match runtime.and_then(|runtime| entry.fix(runtime)) {
            Some(fix) => {
                Self { label: format!("Fix ({}):", fix.runtime), text: fix.text, code: fix.code }
            }
            None => Self { label: "Fix:".into(), text: entry.advice, code: "" },
        }
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.label, self.text)
    }
}

/// `None` for an overrun with no drain to shorten.
pub fn remedy(verdict: &Verdict, kind: FindingKind) -> Option<Remedy> {
    let never_landed = |finding: &Finding| {
        finding.is_bad()
            && matches!(
                finding.kind,
                FindingKind::StopIgnored | FindingKind::StopBlocked | FindingKind::NotForwarded
            )
    };
    if kind == FindingKind::GraceOverrun && verdict.findings.iter().any(never_landed) {
        return None;
    }
    Some(Remedy::of(kind, verdict.process.runtime))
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
        let waits = matches!(threads.state, ThreadState::Sleeping | ThreadState::Uninterruptible);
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
        list(sample.listening.iter().map(Name::to_string).collect(), "listening on "),
        children,
        list(sample.pending.iter().map(|signal| signal.to_string()).collect(), "pending: "),
        list(threads.collect(), ""),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}
