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

#[cfg(test)]
mod tests {
    use super::Unkillable;
    use crate::judge::tests::prelude::*;

    fn seen(script: Script, at: u64, state: ThreadState) -> Script {
        script.sample(
            at,
            &api(),
            Sample { threads: threads(state, "request_wait_answer"), ..deep(&api()) },
        )
    }

    fn doomed(signal: Signal) -> Script {
        Script::new().send(0, signal, systemd(), &api(), Disposition::Default)
    }

    #[test]
    fn it_must_be_held_five_seconds_after_the_kill() {
        let held = |at, state| found::<Unkillable>(seen(doomed(Signal::KILL), at, state));
        assert_says(
            held(5_000, ThreadState::Uninterruptible),
            "5s after SIGKILL from systemd (1), waiting in request_wait_answer",
            "mount",
        );
        assert_says(held(5_000, ThreadState::Frozen), "frozen", "Thaw");
        assert_eq!(held(4_999, ThreadState::Uninterruptible), None);
        assert_eq!(held(5_000, ThreadState::Exiting), None);
    }

    #[test]
    fn a_fatal_request_leaves_the_sigkill_nothing_to_do() {
        let script =
            doomed(Signal::TERM).send(2_000, Signal::KILL, systemd(), &api(), Disposition::TooLate);
        let script =
            seen(seen(script, 8_000, ThreadState::Uninterruptible), 9_000, ThreadState::Exiting);
        assert_says(found::<Unkillable>(script.clone()), "after a fatal SIGTERM", "mount");
        assert_eq!(
            verdicts(&script.run(Policy::default(), 9_999, END))[0].signals[1].signal,
            Signal::KILL
        );
    }
}
