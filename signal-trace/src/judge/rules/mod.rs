//! The rules. Each is one file, which holds all that the tool knows about one finding.
//!
//! To add one, write a type that implements [`Rule`] in a new file, and list it in `rules!` below.

#[cfg(test)]
mod tests;

use std::any::Any;

use super::{
    advice::{Software, recipes::Recipe},
    facts::{AuditFacts, Facts, RoundFacts},
};
use crate::model::{Finding, FindingKind, Fix, Misorder, Moment, ProcessId};

macro_rules! rules {
    ($($file:ident::$rule:ident,)*) => {
        $(pub(super) mod $file; pub(super) use self::$file::$rule;)*
        /// Every rule, in the order of the manual. Findings of one severity keep that order.
        pub const ALL: &[Registered] = &[$(Registered::of::<$rule>(),)*];
    };
}

rules! {
    swallowed_repeat::SwallowedRepeat,
    stop_ignored::StopIgnored,
    stop_blocked::StopBlocked,
    grace_overrun::GraceOverrun,
    drain_cut_short::DrainCutShort,
    not_forwarded::NotForwarded,
    broken_pipe::BrokenPipe,
    aborted_by_duplicate::AbortedByDuplicate,
    died_on_reload::DiedOnReload,
    oom_killed::OomKilled,
    crashed_in_drain::CrashedInDrain,
    watchdog_abort::WatchdogAbort,
    unkillable::Unkillable,
    work_dropped::WorkDropped,
    workers_cut_off::WorkersCutOff,
    requests_cut::RequestsCut,
    connections_refused::ConnectionsRefused,
    dependency_stopped_first::DependencyStoppedFirst,
    near_miss::NearMiss,
    slow_stop_command::SlowStopCommand,
    dirty_exit::DirtyExit,
    no_drain::NoDrain,
    abort_looks_clean::AbortLooksClean,
    killed_without_warning::KilledWithoutWarning,
    needs_third_signal::NeedsThirdSignal,
    still_accepting::StillAccepting,
    interrupt_differs::InterruptDiffers,
    daemonized::Daemonized,
    not_exercised::NotExercised,
}

/// A finding's rule. A value of the type is its evidence: the cause and its particulars, from which
/// both the message and the fix come.
///
/// A rule never sets a severity. Whatever makes a finding count for more or less is a row in
/// `adjustments/table.rs`.
pub(super) trait Rule: Sized + 'static {
    const KIND: FindingKind;
    /// The fix in general terms, for the manual and `explain`.
    const ADVICE: &str;
    /// The code that `explain` shows.
    const RECIPES: &[Recipe] = &[];
    /// The findings that it folds under, where one of them is an error or a warning.
    const CAUSES: &[&FindingKind] = &[];
    /// Whether it would still be there, and need its own fix, once its cause was mended.
    const OUTLASTS_ITS_CAUSE: bool = false;

    /// Looks at one stop, whenever that changes and when it is over.
    fn check(facts: &Facts<'_>) -> Option<Self>;

    /// Looks at a whole round of `check`. The finding goes on the stop that speaks for the service.
    fn check_round(_: &RoundFacts<'_>) -> Option<Self> {
        None
    }

    /// Looks at a process that nobody has signalled, for `audit`.
    fn foresee(_: &AuditFacts<'_>) -> Option<Self> {
        None
    }

    /// The moments at which it can come true with no new event, or needs a sample to tell.
    fn wakes(_: &Facts<'_>) -> Vec<Wake> {
        Vec::new()
    }

    /// The evidence, in a sentence or two.
    fn message(&self) -> String;

    /// `None` where nothing fits. A wrong fix is worse than none.
    fn fix(&self, software: &Software) -> Option<Fix>;

    /// Those of `CAUSES` that this evidence can follow from.
    fn causes(&self) -> &'static [&'static FindingKind] {
        Self::CAUSES
    }

    /// Another process whose stop shows the harm.
    fn victim(&self) -> Option<ProcessId> {
        None
    }

    /// Two processes that should have stopped in the other order.
    fn misorder(&self) -> Option<Misorder> {
        None
    }
}

#[derive(Clone, Copy)]
pub(super) enum Wake {
    /// Judge the stop again then.
    Review(Moment),
    /// Read the process then, and judge it again.
    Sample(Moment),
}

impl Wake {
    pub fn review(self) -> Option<Moment> {
        if let Self::Review(at) = self { Some(at) } else { None }
    }

    pub fn sample(self) -> Option<Moment> {
        if let Self::Sample(at) = self { Some(at) } else { None }
    }
}

/// The evidence of any rule.
pub(super) trait Evidence: Any {
    /// Its finding, at the usual severity.
    fn finding(&self, software: &Software) -> Finding;
}

impl<R: Rule> Evidence for R {
    fn finding(&self, software: &Software) -> Finding {
        Finding {
            kind: &R::KIND,
            severity: R::KIND.severity,
            because: Vec::new(),
            message: self.message(),
            fix: self.fix(software),
            is_accepted: false,
            may_follow: self.causes(),
            follows: None,
            victim: self.victim(),
            misorder: self.misorder().map(Box::new),
        }
    }
}

type Found = Option<Box<dyn Evidence>>;

/// A rule, in a form that can be listed with the others.
pub struct Registered {
    pub kind: &'static FindingKind,
    pub advice: &'static str,
    pub recipes: &'static [Recipe],
    /// For the manual.
    #[cfg(test)]
    pub(super) causes: &'static [&'static FindingKind],
    pub(super) outlasts_its_cause: bool,
    pub(super) check: fn(&Facts<'_>) -> Found,
    pub(super) check_round: fn(&RoundFacts<'_>) -> Found,
    pub(super) foresee: fn(&AuditFacts<'_>) -> Found,
    wakes: fn(&Facts<'_>) -> Vec<Wake>,
}

impl Registered {
    const fn of<R: Rule>() -> Self {
        Self {
            kind: &R::KIND,
            advice: R::ADVICE,
            recipes: R::RECIPES,
            #[cfg(test)]
            causes: R::CAUSES,
            outlasts_its_cause: R::OUTLASTS_ITS_CAUSE,
            check: |facts| Some(Box::new(R::check(facts)?)),
            check_round: |round| Some(Box::new(R::check_round(round)?)),
            foresee: |audit| Some(Box::new(R::foresee(audit)?)),
            wakes: R::wakes,
        }
    }
}

pub(super) fn wakes(facts: &Facts<'_>) -> Vec<Wake> {
    ALL.iter().flat_map(|rule| (rule.wakes)(facts)).collect()
}

/// The place in [`ALL`] of a finding's rule.
pub(super) fn place(kind: &FindingKind) -> usize {
    ALL.iter().position(|rule| rule.kind == kind).expect("every finding comes from a listed rule")
}

pub(super) fn of(kind: &FindingKind) -> &'static Registered {
    &ALL[place(kind)]
}

/// Reads a finding's name, in any letter case and with `_` for `-`.
///
/// # Errors
///
/// No rule has that name.
pub fn named(text: &str) -> Result<&'static Registered, String> {
    let name = text.trim().to_lowercase().replace('_', "-");
    ALL.iter().find(|rule| rule.kind.name == name).ok_or_else(|| {
        let names: Vec<_> = ALL.iter().map(|rule| rule.kind.name).collect();
        format!("no such finding; they are {}", names.join(", "))
    })
}
