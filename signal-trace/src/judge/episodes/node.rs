//! A stop, and what has been worked out of its place among the others of its boot.

use std::{sync::Arc, time::Duration};

use crate::model::{Ending, LeadCause, Moment, Sender, Verdict};

/// A shorter stop is over before its sender could be seen to wait for it.
pub const LONG: Duration = Duration::from_millis(100);

/// An index is a place among the nodes of one boot, which are in order of `start`.
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Node<'a> {
    pub verdict: &'a Arc<Verdict>,
    pub start: Moment,
    pub end: Moment,
    /// The stop that it is under.
    pub owner: Option<usize>,
    pub is_asked_by_owner: bool,
    /// It is a worker, or a utility such as `tee`, of its owner.
    pub is_helper: bool,
    pub is_folded: bool,
    /// The stop under it, at any depth, that ended last, if that was after its own end.
    pub straggler: Option<usize>,
    /// The stop under it whose end its own followed.
    pub awaited: Option<usize>,
    /// The first of the stops that its sender asked along with it, or in turn.
    pub series: Option<usize>,
    /// The long stop whose end set its sender going again.
    pub prior: Option<usize>,
    /// Nothing but the end of `prior` accounts for the moment at which it was asked.
    pub is_after_prior: bool,
}

impl<'a> Node<'a> {
    pub fn of(verdict: &'a Arc<Verdict>, now: Option<Moment>) -> Self {
        let mut node = Self {
            verdict,
            start: verdict.began,
            end: verdict.began + verdict.drain,
            owner: None,
            is_asked_by_owner: false,
            is_helper: false,
            is_folded: false,
            straggler: None,
            awaited: None,
            series: None,
            prior: None,
            is_after_prior: false,
        };
        if let Some(now) = now.filter(|_| node.is_running()) {
            node.end = node.end.max(now);
        }
        // The time of a unit's stop command is its main process's to answer for.
        if let Some(since) = verdict.stopping_since.filter(|_| node.is_main()) {
            let lead = u64::try_from(verdict.time.duration_since(since).as_micros());
            node.start = Moment(node.start.0.saturating_sub(lead.unwrap_or(0)));
        }
        let hook = verdict.grace.lead.filter(|it| it.cause == LeadCause::Hook && node.is_main());
        node.start = hook.map_or(node.start, |hook| hook.began.min(node.start));
        node
    }

    pub fn is_long(&self) -> bool {
        self.end - self.start >= LONG
    }

    pub fn is_running(&self) -> bool {
        self.verdict.ending == Ending::Running
    }

    /// Whether it answers for a unit or a container.
    pub fn is_main(&self) -> bool {
        self.verdict.process.service.is_some() && !self.verdict.process.is_subordinate()
    }

    /// Who asked it, if that was a process that can be told from others.
    pub fn sender(&self) -> Option<&'a Sender> {
        self.verdict.signals.first()?.from.sender().filter(|sender| sender.id.pid != 0)
    }

    /// When it was forked. That is not known on a host that has slept, unless a sample says how long.
    pub fn born(&self) -> Option<Moment> {
        let suspended = self.verdict.sample.as_ref().map_or(0, |it| it.sample.suspended_us);
        Moment::of_start(self.verdict.process.id.start, suspended)
            .filter(|born| *born <= self.verdict.began)
    }
}
