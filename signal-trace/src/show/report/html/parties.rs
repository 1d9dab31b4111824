//! Who takes part in a stop, and who signals whom.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use crate::model::{Role, Source, Step, Verdict};

/// Any further senders share one lane.
const SENDERS: usize = 4;
const CHILDREN: usize = 6;
/// A child's stop belongs to its parent's if it begins during it, give or take this.
const SLACK: Duration = Duration::from_secs(1);

pub struct Participants<'a> {
    pub subject: &'a Verdict,
    /// From the top: the senders, the subject, and its children.
    pub parties: Vec<Party<'a>>,
    /// By time.
    pub signals: Vec<Exchange<'a>>,
    pub children_left_out: usize,
}

#[derive(Clone, Copy)]
pub enum Party<'a> {
    Sender(&'a Source),
    OtherSenders,
    Stopping(&'a Verdict),
}

/// A signal between two parties, by their places in the list.
pub struct Exchange<'a> {
    pub step: &'a Step,
    pub from: usize,
    pub to: usize,
}

impl<'a> Participants<'a> {
    pub fn of(subject: &'a Verdict, stops: &'a [Arc<Verdict>]) -> Self {
        let mut children: Vec<_> =
            stops.iter().map(Arc::as_ref).filter(|stop| is_child(stop, subject)).collect();
        children.sort_by_key(|child| Reverse((child.severity(), child.drain)));
        let children_left_out = children.len().saturating_sub(CHILDREN);
        children.truncate(CHILDREN);
        children.sort_by_key(|child| child.began);
        let stopping: Vec<_> = [subject].into_iter().chain(children).collect();

        // Of a child's signals, only those that begin and end its stop.
        let mut shown = Vec::new();
        for (to, stop) in stopping.iter().enumerate() {
            let is_shown =
                |step: &&Step| to == 0 || matches!(step.role, Role::Request | Role::Kill);
            shown.extend(stop.signals.iter().filter(is_shown).map(|step| (step, to)));
        }
        shown.sort_by_key(|(step, _)| step.at);

        let mut parties: Vec<_> = stopping.into_iter().map(Party::Stopping).collect();
        let mut senders = 0;
        for (step, _) in &shown {
            if senders <= SENDERS && !parties.iter().any(|party| party.sent(step)) {
                let party =
                    if senders < SENDERS { Party::Sender(&step.from) } else { Party::OtherSenders };
                parties.insert(senders, party);
                senders += 1;
            }
        }
        let signals = shown.into_iter().map(|(step, to)| Exchange {
            step,
            from: parties.iter().position(|party| party.sent(step)).unwrap_or(SENDERS),
            to: senders + to,
        });
        Self { subject, signals: signals.collect(), parties, children_left_out }
    }
}

impl<'a> Party<'a> {
    pub fn stop(self) -> Option<&'a Verdict> {
        if let Self::Stopping(verdict) = self { Some(verdict) } else { None }
    }

    /// Its name, and what tells it from others of that name.
    pub fn caption(self) -> (String, String) {
        match self {
            Self::Sender(Source::Process(sender)) if sender.id.pid == 0 => {
                ("outside".into(), "this pid namespace".into())
            }
            Self::Sender(Source::Process(sender)) => {
                let run_by = sender.run_by.as_ref().map(|name| format!(", run by {name}"));
                (
                    sender.name.to_string(),
                    format!("{}{}", sender.id.pid, run_by.unwrap_or_default()),
                )
            }
            Self::Sender(Source::Kernel(cause)) => ("kernel".into(), cause.to_string()),
            Self::OtherSenders => ("others".into(), String::new()),
            Self::Stopping(Verdict { process, .. }) => {
                let worker = if process.master.is_some() { ", worker" } else { "" };
                (process.title.to_string(), format!("{}{worker}", process.id.pid))
            }
        }
    }

    fn sent(self, step: &Step) -> bool {
        match self {
            Self::Sender(Source::Process(sender)) => step.from.is(sender.id),
            Self::Sender(kernel) => step.from == *kernel,
            Self::OtherSenders => false,
            Self::Stopping(verdict) => step.from.is(verdict.process.id),
        }
    }
}

fn is_child(stop: &Verdict, parent: &Verdict) -> bool {
    let id = parent.process.id;
    parent.began <= stop.began + SLACK
        && stop.began <= parent.began + parent.drain + SLACK
        && stop.process.id != id
        && (&stop.host, &stop.boot) == (&parent.host, &parent.boot)
        && (stop.process.master == Some(id) || stop.signals.iter().any(|step| step.from.is(id)))
}
