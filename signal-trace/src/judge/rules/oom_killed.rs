//! `oom-killed`: the OOM killer chose it.

use std::time::Duration;

use super::Rule;
use crate::{
    judge::{
        advice::Software,
        facts::{Facts, KillEffect},
    },
    model::{Cause, FindingKind, Fix, Severity, Source, time::Brief},
};

pub struct OomKilled {
    /// The limit that its cgroup had reached, in bytes. With none, the host ran out.
    limit: Option<u64>,
    /// How long it had been draining.
    drained: Option<Duration>,
}

impl Rule for OomKilled {
    const KIND: FindingKind = FindingKind {
        name: "oom-killed",
        severity: Severity::Error,
        title: "the OOM killer chose it",
        meaning: "The kernel killed the process because its cgroup or the host ran out of memory. This \
            comes from the kernel's own record, never from status 137, which a timeout gives too.",
    };
    const ADVICE: &str = "Raise the memory limit, or use less. If it happens in the drain, flush in batches and \
        stop taking work first.";

    fn check(facts: &Facts<'_>) -> Option<Self> {
        let kill = facts.kill.filter(|kill| kill.effect == KillEffect::OutOfMemory)?.entry;
        let Source::Kernel(Cause::Oom(limit)) = kill.from else {
            return None;
        };
        Some(Self { limit, drained: facts.accepted.map(|_| kill.at - facts.first.at) })
    }

    fn message(&self) -> String {
        let short = self.limit.map_or("the host was out of memory".into(), |limit| {
            format!("its cgroup was at its limit of {} MiB", limit >> 20)
        });
        let when = self
            .drained
            .map_or("with no drain under way".into(), |it| format!("{} into its drain", Brief(it)));
        format!("The OOM killer chose it {when}: {short}.")
    }

    fn fix(&self, _: &Software) -> Option<Fix> {
        let room = match self.limit {
            Some(_) => "Raise its memory limit, or use less.",
            None => "Give the host more memory, or set limits on what uses it.",
        };
        let drain = self
            .drained
            .map_or("", |_| " In the drain, stop taking work first and flush in batches.");
        Some(Fix::saying(format!("{room}{drain}")))
    }
}

#[cfg(test)]
mod tests {
    use super::OomKilled;
    use crate::judge::tests::prelude::*;

    #[test]
    fn the_fix_follows_what_ran_out_and_when() {
        let oom = |limit| Source::Kernel(Cause::Oom(limit));
        let draining =
            Script::new().term(0, systemd(), &api()).kill(2_000, oom(Some(64 << 20)), &api());
        assert_says(
            found::<OomKilled>(draining),
            "2s into its drain: its cgroup was at its limit of 64 MiB",
            "flush in batches",
        );
        assert_says(
            found::<OomKilled>(Script::new().kill(0, oom(None), &api())),
            "the host was out of memory",
            "Give the host",
        );
    }

    #[test]
    fn status_137_is_no_evidence() {
        assert_eq!(
            found::<OomKilled>(Script::new().term(0, systemd(), &api()).exit(
                9,
                &api(),
                Exit::Code(137)
            )),
            None
        );
    }
}
