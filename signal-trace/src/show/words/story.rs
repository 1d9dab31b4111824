//! The telling of one stop: its timeline and its ending.

use std::time::Duration;

use super::{Style, count, grace, look_heading, look_lines, looks, untold_reading, wrapping};
use crate::model::{
    Ending, Exit, Lead, LeadCause, Name, Role, Snapshot, Step, ThreadState, Verdict, time::Brief,
};

/// A shorter difference between two times is not worth a reader's while.
const WORTH_TELLING: Duration = Duration::from_millis(100);

pub const UNCERTAIN: &str =
    "Events were lost or a limit was reached during this stop, so its verdict may be incomplete.";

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

/// A stop's signals, what was seen of it where that explains a finding, and its ending: when, and
/// what. The lines of a look have no time of their own.
pub fn timeline(verdict: &Verdict) -> Vec<(String, String)> {
    let steps = verdict.signals.iter().map(|step| {
        let from = sender(verdict, step, |uid| format!("uid {uid}"));
        let text = format!("{} from {from}: {}{}", step.signal, step.disposition, role(step));
        (step.at, text, Vec::new())
    });
    let seen = verdict.sample.iter().filter(|_| verdict.is_bad());
    let seen = seen.filter_map(|seen| Some((seen.at, sample(seen)?, Vec::new())));
    let looks = looks(verdict).map(|it| (it.at, look_heading(verdict, it), look_lines(&it.look)));
    let mut entries: Vec<_> = steps.chain(seen).chain(looks).collect();
    entries.sort_by_key(|(at, ..)| *at);
    let omitted = (verdict.signals_omitted > 0).then(|| (String::new(), omitted(verdict)));
    let lines = entries.into_iter().flat_map(|(at, text, details)| {
        let details = details.into_iter().map(|line| (String::new(), format!("  {line}")));
        [(offset(at - verdict.began), text)].into_iter().chain(details)
    });
    let end = (offset(verdict.drain), outcome(verdict));
    let clients = super::clients(verdict).map(|told| ("clients".into(), told));
    prelude(verdict).into_iter().chain(lines).chain(omitted).chain([end]).chain(clients).collect()
}

/// When its unit or its pod began to stop, where that was well before the first signal.
pub fn prelude(verdict: &Verdict) -> Option<(String, String)> {
    let (before, what) = match verdict.grace.lead {
        Some(Lead { cause: LeadCause::Hook, began, .. }) => {
            (verdict.began - began, "its preStop hook began")
        }
        Some(Lead { cause: LeadCause::Turn, began, .. }) => {
            (verdict.began - began, "its pod began to stop, other containers first")
        }
        None => (
            verdict.time.duration_since(verdict.stopping_since?).unsigned_abs(),
            "its unit began to stop",
        ),
    };
    (before > WORTH_TELLING).then(|| (format!("-{:.3}s", before.as_secs_f64()), what.into()))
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

/// What follows a stop's findings.
pub fn remarks(verdict: &Verdict) -> impl Iterator<Item = String> + use<> {
    let pod = whereabouts(verdict).filter(|_| verdict.is_bad());
    let reading = untold_reading(verdict).map(String::from);
    [reading, verdict.uncertain.then(|| UNCERTAIN.into()), pod].into_iter().flatten()
}

/// A stop's timeline, as plain text.
pub fn timeline_text(verdict: &Verdict, width: usize) -> String {
    let lines = timeline(verdict).into_iter().map(|(when, what)| {
        let (first, rest) =
            (format!("{when:>9}  "), " ".repeat(if when.is_empty() { 17 } else { 11 }));
        textwrap::fill(&what, wrapping(width).initial_indent(&first).subsequent_indent(&rest))
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// A stop's timeline, findings and fixes, as plain text.
pub fn story(verdict: &Verdict, width: usize) -> String {
    let findings = Style { with_notes: true, with_code: false, width }.findings(verdict);
    [timeline_text(verdict, width)].into_iter().chain(findings).collect::<Vec<_>>().join("\n")
}

/// "drained: exited 0 after 1.2s".
pub fn ending(verdict: &Verdict) -> String {
    let (ending, drain) = (verdict.ending, Brief(verdict.drain));
    match (verdict.exit, ending) {
        // That is how Go, Python and shells tell their parent why they stopped.
        (Some(Exit::Signal { signal, .. }), Ending::Drained) => {
            format!("{ending}: re-raised {signal} after {drain}")
        }
        (Some(exit), _) => format!("{ending}: {exit} after {drain}"),
        (None, Ending::Unknown) => format!("{ending}: its exit was lost; last seen after {drain}"),
        (None, _) => format!("{ending}: no exit after {drain}"),
    }
}

/// "drained: exited 0 after 1.2s (grace 30s)".
pub fn outcome(verdict: &Verdict) -> String {
    let (used, told) = (verdict.grace.used, grace(verdict.grace));
    if used.abs_diff(verdict.drain) > WORTH_TELLING {
        format!("{} ({told}; {} of it used)", ending(verdict), Brief(used))
    } else {
        format!("{} ({told})", ending(verdict))
    }
}

/// "2 connections open; listening on 0.0.0.0:8080; 6 threads waiting in `futex_wait`".
/// It leaves out what a look tells better.
pub fn sample(snapshot: &Snapshot) -> Option<String> {
    let sample = &snapshot.sample;
    let has_a_look = snapshot.look.as_ref().is_some_and(|it| !it.look.stacks.is_empty());
    let is_ordinary = |state| matches!(state, ThreadState::Running | ThreadState::Sleeping);
    let list = |items: Vec<String>, intro: &str, between| {
        (!items.is_empty()).then(|| format!("{intro}{}", items.join(between)))
    };
    let threads = sample.threads.iter().filter(|it| !(has_a_look && is_ordinary(it.state)));
    let threads = threads.take(3).map(|threads| {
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
            .filter(|open| *open > 0 && !has_a_look)
            .map(|open| format!("{} open", count(open, "connection"))),
        list(sample.listening.iter().map(Name::to_string).collect(), "listening on ", ", "),
        children,
        list(sample.pending.iter().map(|signal| signal.to_string()).collect(), "pending: ", ", "),
        list(threads.collect(), "", ", "),
    ];
    list(parts.into_iter().flatten().collect(), "", "; ")
}
