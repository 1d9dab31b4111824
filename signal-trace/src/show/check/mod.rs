//! Formats the rounds of a check.

pub mod github;
pub mod json;
pub mod junit;
pub mod text;

use crate::{
    judge::Acceptance,
    model::{Ending, Finding, Load, Name, Outcome, Reason, Round, Summary, Verdict},
};

/// What came of the check of one service.
#[derive(Default)]
pub struct Checked {
    pub service: Name,
    /// Whether it has that name from the config file, and may be one of several.
    pub is_configured: bool,
    pub rounds: Vec<Round>,
    pub summary: Summary,
    /// Its accepted findings that no round raised.
    pub unused: Vec<Acceptance>,
    /// Why the check could not be completed.
    pub trouble: Option<String>,
}

impl Checked {
    pub fn has_passed(&self) -> bool {
        self.trouble.is_none() && self.rounds.iter().all(|round| round.outcome != Outcome::Fail)
    }

    /// Its name, where there may be other services to tell it from.
    fn configured_name(&self) -> Option<&Name> {
        self.is_configured.then_some(&self.service)
    }

    /// A sentence for each accepted finding that no round raised.
    fn remarks(&self) -> impl Iterator<Item = String> {
        self.unused.iter().map(|Acceptance { kind, reason, .. }| {
            format!("{kind} is accepted ({reason}), but no round raised it")
        })
    }
}

/// Another program's output, set off from the tool's own.
fn quoted(lines: &[Name]) -> String {
    lines.iter().map(|line| format!("  | {line}")).collect::<Vec<_>>().join("\n")
}

/// The same under a title, to follow an error. Nothing for no output.
pub fn quote(title: &str, lines: &[Name]) -> String {
    if lines.is_empty() { String::new() } else { format!("\n{title}:\n{}", quoted(lines)) }
}

/// What became of `--load`, to follow a round's headline.
pub fn load(load: Option<Load>) -> String {
    load.map_or(String::new(), |Load { answered, cut, refused, has_met_the_stop, .. }| {
        let caveat = if has_met_the_stop {
            ""
        } else {
            ", but all before the signal: give --lag, or a slower URL"
        };
        format!("; load: {answered} answered, {cut} cut, {refused} refused{caveat}")
    })
}

fn label(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Pass => "PASS",
        Outcome::Fail => "FAIL",
        Outcome::Skipped => "SKIP",
    }
}

/// Why a round passes although something went wrong in it, to follow its headline.
pub fn why_it_passes(round: &Round) -> String {
    let is_unfinished =
        round.chief().is_some_and(|chief| matches!(chief.ending, Ending::Running | Ending::Killed));
    let needs_a_reason = |verdict: Option<&Verdict>, finding: &Finding| {
        let is_chiefs = verdict.zip(round.chief()).is_some_and(|(one, chief)| one.id == chief.id);
        let was_allowed = finding
            .because
            .last()
            .is_some_and(|it| matches!(it.name, "allowed" | Reason::ACCEPTED));
        finding.follows.is_none()
            && (finding.is_bad() || was_allowed || (is_chiefs && is_unfinished))
    };
    let mut findings = round.all_findings().filter(|(verdict, it)| needs_a_reason(*verdict, it));
    match findings.next().filter(|_| round.outcome == Outcome::Pass) {
        None => String::new(),
        Some((_, finding)) => {
            let reason = finding.because.last().filter(|_| !finding.is_bad());
            let reason = reason.map(|it| format!(": {}", it.message.trim_end_matches('.')));
            format!(
                " (passes, as {} is only a {}{})",
                finding.kind,
                finding.severity,
                reason.unwrap_or_default()
            )
        }
    }
}
