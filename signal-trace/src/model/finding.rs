//! What the judge holds against a process, why it counts as it does, and what to do about it.

use std::{borrow::Cow, cmp::Ordering, fmt};

use serde::{Serialize, Serializer, ser::SerializeMap as _};

use super::{Misorder, ProcessId, Runtime};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Note,
    Warning,
    Error,
}

/// What the findings of one rule have in common. Two kinds are the same if their names are.
#[derive(Debug)]
pub struct FindingKind {
    pub name: &'static str,
    /// Its usual severity.
    pub severity: Severity,
    /// A few words, for a list.
    pub title: &'static str,
    /// A paragraph, for the manual.
    pub meaning: &'static str,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub kind: &'static FindingKind,
    pub severity: Severity,
    /// Each adjustment that moved it from its usual severity, in order.
    pub because: Vec<Reason>,
    /// `--allow` or the config file accepts it. One that was a note already has no reason to say so.
    pub is_accepted: bool,
    /// The evidence, in a sentence or two. Names in it are already safe to show.
    pub message: String,
    /// `None` where no fix fits, or where that of its cause does.
    pub fix: Option<Fix>,
    /// The kinds of finding that its evidence lets it be a consequence of.
    pub may_follow: &'static [&'static FindingKind],
    /// The finding that it is a consequence of.
    pub follows: Option<Follows>,
    /// Another process whose stop shows the harm.
    pub victim: Option<ProcessId>,
    pub misorder: Option<Box<Misorder>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Reason {
    pub name: &'static str,
    /// Safe to show, like a finding's.
    pub message: Cow<'static, str>,
}

impl Reason {
    /// The name of the one that the config file gives.
    pub const ACCEPTED: &str = "accepted";
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fix {
    /// The runtime in whose terms it is put.
    pub runtime: Option<Runtime>,
    pub text: Cow<'static, str>,
    /// Empty where the text says it all.
    pub code: Cow<'static, str>,
}

/// The cause of a finding: another finding, on the process with this pid.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Follows {
    #[serde(rename = "name")]
    pub kind: &'static FindingKind,
    pub pid: u32,
}

impl Finding {
    /// Whether it is an error or a warning.
    #[must_use]
    pub fn is_bad(&self) -> bool {
        self.severity > Severity::Note
    }

    /// Why the config file accepts it, if it does.
    #[must_use]
    pub fn acceptance(&self) -> Option<&Reason> {
        self.because.iter().find(|reason| reason.name == Reason::ACCEPTED)
    }

    /// Whether it is a consequence of `cause`, a finding on the process `pid`.
    #[must_use]
    pub fn follows_from(&self, pid: u32, cause: &Self) -> bool {
        self.follows == Some(Follows { kind: cause.kind, pid })
    }
}

/// A finding, with those on the same process that follow from it.
pub struct Fault<'a> {
    pub cause: &'a Finding,
    pub consequences: Vec<&'a Finding>,
}

impl<'a> Fault<'a> {
    /// Groups the findings on the process `pid`, the group with the worst finding first.
    #[must_use]
    pub fn among(findings: &'a [Finding], pid: u32) -> Vec<Self> {
        let causes = findings.iter().filter(|it| it.follows.is_none_or(|cause| cause.pid != pid));
        let fault = |cause| Self {
            cause,
            consequences: findings.iter().filter(|it| it.follows_from(pid, cause)).collect(),
        };
        let mut faults: Vec<_> = causes.map(fault).collect();
        faults.sort_by_key(|fault| std::cmp::Reverse(fault.findings().map(|it| it.severity).max()));
        faults
    }

    /// The cause, and then its consequences.
    pub fn findings(&self) -> impl Iterator<Item = &'a Finding> {
        [self.cause].into_iter().chain(self.consequences.iter().copied())
    }
}

impl Fix {
    /// A fix with no code, for any runtime.
    pub fn saying(text: impl Into<Cow<'static, str>>) -> Self {
        Self { runtime: None, text: text.into(), code: "".into() }
    }

    /// "Fix (Go):", or "Fix:".
    #[must_use]
    pub fn label(&self) -> String {
        self.runtime.map_or("Fix:".into(), |runtime| format!("Fix ({runtime}):"))
    }
}

impl fmt::Display for Fix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.label(), self.text)
    }
}

impl Serialize for Finding {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("name", self.kind)?;
        map.serialize_entry("severity", &self.severity)?;
        if !self.because.is_empty() {
            map.serialize_entry("usually", &self.kind.severity)?;
            map.serialize_entry("because", &self.because)?;
        }
        map.serialize_entry("message", &self.message)?;
        if let Some(follows) = &self.follows {
            map.serialize_entry("follows", follows)?;
        }
        if let Some(misorder) = &self.misorder {
            map.serialize_entry("dependent", &misorder.dependent)?;
            map.serialize_entry("dependency", &misorder.dependency)?;
        }
        let of_cause = || Some(format!("Mend its cause, {}.", self.follows?.kind).into());
        let fix = self.fix.as_ref();
        map.serialize_entry("fix", &fix.map(|fix| fix.text.clone()).or_else(of_cause))?;
        if let Some(fix) = fix.filter(|fix| !fix.code.is_empty()) {
            map.serialize_entry("fix_code", &fix.code)?;
        }
        map.end()
    }
}

impl PartialEq for FindingKind {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for FindingKind {}

impl PartialOrd for FindingKind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for FindingKind {
    fn cmp(&self, other: &Self) -> Ordering {
        self.name.cmp(other.name)
    }
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}

impl Serialize for FindingKind {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(self.name)
    }
}
