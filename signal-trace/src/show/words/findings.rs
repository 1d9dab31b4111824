//! The telling of findings: the cause first, why each counts as it does, and the fix.

use std::cmp::Ordering;

use super::{remarks, wrapping};
use crate::model::{Fault, Finding, Subject, Verdict};

/// What introduces a finding that is folded under its cause.
pub const CONSEQUENCE: &str = "As a result";

/// "error grace-overrun: …".
pub fn finding(finding: &Finding) -> String {
    format!("{} {}: {}", finding.severity, finding.kind, finding.message)
}

/// "Lowered from error: …", if anything has moved it from its usual severity.
pub fn reasons(finding: &Finding) -> Option<String> {
    let usual = finding.kind.severity;
    let moved = match finding.severity.cmp(&usual) {
        Ordering::Less => format!("Lowered from {usual}"),
        Ordering::Greater => format!("Raised from {usual}"),
        Ordering::Equal => format!("Still {usual}"),
    };
    let sentences: Vec<_> = finding.because.iter().map(|reason| &*reason.message).collect();
    (!sentences.is_empty()).then(|| format!("{moved}: {}", sentences.join(" ")))
}

/// "It follows from stop-ignored.", for a finding on the process `pid` that is shown apart from its cause.
pub fn cause(finding: &Finding, pid: u32) -> Option<String> {
    let cause = finding.follows?;
    let place = if cause.pid == pid { String::new() } else { format!(" on pid {}", cause.pid) };
    Some(format!("It follows from {}{place}.", cause.kind))
}

/// A finding's message, its reasons and its cause, for where it stands alone.
pub fn whole_message(finding: &Finding, pid: u32) -> String {
    let parts = [Some(finding.message.clone()), reasons(finding), cause(finding, pid)];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// How findings are set as plain text.
#[derive(Clone, Copy)]
pub struct Style {
    pub with_notes: bool,
    pub with_code: bool,
    pub width: usize,
}

impl Style {
    /// A stop's findings, and the remarks that follow them.
    pub fn findings(self, verdict: &Verdict) -> Vec<String> {
        let faults = verdict.faults().into_iter().filter(|fault| self.shows(fault.cause));
        faults.map(|fault| self.fault(&fault, &[])).chain(self.remarks(verdict)).collect()
    }

    /// A cause and its consequences, some of which may be `elsewhere`: on other processes.
    pub fn fault(self, fault: &Fault<'_>, elsewhere: &[(&Subject, &Finding)]) -> String {
        let own = fault.consequences.iter().map(|it| (format!("{CONSEQUENCE}, "), *it));
        let others = elsewhere.iter().map(|(who, it)| (format!("{CONSEQUENCE}, on {who}, "), *it));
        let consequences = own.chain(others).filter(|(_, it)| self.shows(it));
        let folded = consequences.flat_map(|(lead, it)| self.one(&lead, it, 2));
        self.one("", fault.cause, 0).into_iter().chain(folded).collect::<Vec<_>>().join("\n")
    }

    /// A command is on a line of its own, and stays whole so that it can be copied.
    pub fn remarks(self, verdict: &Verdict) -> impl Iterator<Item = String> + use<> {
        remarks(verdict).map(move |remark| match remark.split_once('\n') {
            Some((text, command)) => format!("{}\n  {command}", self.fill(text, 0, 2)),
            None => self.fill(&remark, 0, 2),
        })
    }

    fn shows(self, finding: &Finding) -> bool {
        self.with_notes || finding.is_bad()
    }

    fn one(self, lead: &str, it: &Finding, depth: usize) -> Vec<String> {
        let under = |text: String| self.fill(&text, depth + 2, depth + 2);
        let fix = it.fix.as_ref().filter(|_| it.is_bad());
        let code = fix
            .filter(|fix| self.with_code && !fix.code.is_empty() && !fix.text.contains(&*fix.code));
        let lines = [
            Some(self.fill(&format!("{lead}{}", finding(it)), depth, depth + 2)),
            reasons(it).map(under),
            fix.map(|fix| under(fix.to_string())),
            code.map(|fix| format!("\n{}\n", textwrap::indent(&fix.code, &" ".repeat(depth + 6)))),
        ];
        lines.into_iter().flatten().collect()
    }

    fn fill(self, text: &str, first: usize, rest: usize) -> String {
        let (first, rest) = (" ".repeat(first), " ".repeat(rest));
        textwrap::fill(text, wrapping(self.width).initial_indent(&first).subsequent_indent(&rest))
    }
}
