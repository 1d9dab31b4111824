//! `unkillable`: it was still there 5 s after a fatal signal.

use std::time::Duration;

use super::{Rule, Wake};
use crate::{
    judge::{advice::Software, facts::Facts, stops::Entry},
    model::{
        FindingKind, Fix, Severity, Signal, SignalSet, Step, ThreadState, Threads, time::Brief,
    },
};

const STUCK_AFTER: Duration = Duration::from_secs(5);

pub struct Unkillable {
    fatal: Step,
    lasted: Duration,
    threads: Threads,
}

impl Rule for Unkillable {
    const KIND: FindingKind = FindingKind {
        name: "unkillable",
        severity: Severity::Error,
        title: "it was still there 5 s after a fatal signal",
        meaning: "SIGKILL, like any signal that ends a process outright, takes effect when a thread leaves \
            the kernel. This one is held there, by storage or a mount that does not answer, a \
            driver, or a frozen cgroup.",
    };
    const ADVICE: &str = "Read /proc/PID/stack to see what it waits for, then restore that device or mount, or \
        thaw the cgroup.";

    fn check(facts: &Facts<'_>) -> Option<Self> {
        let fatal = doom(facts)?;
        // Releasing a great deal of memory takes its time, and is not being stuck.
        let lingering =
            facts.stop.lingering.as_ref().filter(|it| it.at - fatal.at >= STUCK_AFTER)?;
        let until = facts.stop.exit().map_or(lingering.at, |(exited, _)| exited);
        Some(Self {
            fatal: fatal.step.clone(),
            lasted: until - fatal.at,
            threads: lingering.threads.clone(),
        })
    }

    fn wakes(facts: &Facts<'_>) -> Vec<Wake> {
        doom(facts).map(|fatal| Wake::Sample(fatal.at + STUCK_AFTER)).into_iter().collect()
    }

    fn message(&self) -> String {
        let state = match (self.threads.state, &self.threads.wait) {
            (ThreadState::Frozen, _) => ": its cgroup is frozen".into(),
            (_, Some(wait)) => format!(", waiting in {wait}"),
            (_, None) => String::new(),
        };
        let fatal = if self.fatal.signal == Signal::KILL { "" } else { "a fatal " };
        format!("It was still there {} after {fatal}{}{state}.", Brief(self.lasted), self.fatal)
    }

    fn fix(&self, _: &Software) -> Option<Fix> {
        Some(Fix::saying(match self.threads.state {
            ThreadState::Frozen => "Thaw its cgroup.",
            _ => {
                "Read /proc/PID/stack to see what it waits for, then restore that device or mount."
            }
        }))
    }
}

/// The signal after which no code of its own can run. Dumping core may rightly take long.
fn doom<'a>(facts: &Facts<'a>) -> Option<&'a Entry> {
    facts.stop.timeline.iter().find(|it| it.is_fatal() && !SignalSet::DUMP_CORE.contains(it.signal))
}
