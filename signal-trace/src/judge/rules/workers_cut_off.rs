//! `workers-cut-off`: its workers died with no chance to drain.

use std::time::Duration;

use super::Rule;
use crate::{
    judge::{
        advice::{Software, stock::Topic},
        facts::{Facts, Relative},
        stops::{Basis, Entry, Stop},
    },
    model::{
        Ending, FindingKind, Fix, ProcessId, Role, Runtime, SAME_REQUEST, Severity, Signal, Step,
        time::Brief,
    },
};

/// A master that outlives its workers by this much was draining, and not merely leaving with them.
const OUTLIVES: Duration = Duration::from_millis(100);

pub struct WorkersCutOff {
    first: Loss,
    workers: usize,
}

struct Loss {
    worker: Relative,
    fatal: Step,
    /// The signal that the master had sent it just before, and how long before.
    graceful: Option<(Signal, Duration)>,
}

impl Rule for WorkersCutOff {
    const KIND: FindingKind = FindingKind {
        name: "workers-cut-off",
        severity: Severity::Warning,
        title: "its workers died with no chance to drain",
        meaning: "The master meant to drain, and its forked workers died at once with whatever they were \
            doing. Either the whole group was signalled and they have no handler, or the master \
            followed their graceful signal with a fatal one.",
    };
    const ADVICE: &str = "Signal only the master: KillMode=mixed under systemd, stopasgroup=false under \
        supervisord. Have the master give its workers time.";

    fn check(facts: &Facts<'_>) -> Option<Self> {
        // A shell's forks are subshells, and no pool.
        facts.accepted.filter(|_| {
            facts.stop.basis != Basis::Reload && !facts.is_written_in(Runtime::Shell)
        })?;
        let workers = facts.family.children().filter(|child| child.process.is_worker());
        let mut losses =
            workers.filter_map(|it| hurried(facts, it).or_else(|| signalled_along(facts, it)));
        Some(Self { first: losses.next()?, workers: 1 + losses.count() })
    }

    fn message(&self) -> String {
        let Loss { worker, fatal, graceful } = &self.first;
        let who = match self.workers {
            1 => format!("its worker {worker}"),
            count => format!("{count} workers, such as {worker},"),
        };
        match graceful {
            Some((signal, gap)) => format!(
                "It sent {who} {signal} and, {} later, a fatal {}, which left them no time.",
                Brief(*gap),
                fatal.signal
            ),
            None => format!(
                "{fatal} reached the whole group, and {who} died of it at once while it drained."
            ),
        }
    }

    fn fix(&self, software: &Software) -> Option<Fix> {
        let wait = "Have the master wait for its workers after the graceful signal, for most of the grace.";
        Some(match self.first.graceful {
            Some(_) => software.setting(Topic::Patience).unwrap_or(Fix::saying(wait)),
            None => Fix::saying(
                "Signal only the master: KillMode=mixed under systemd, stopasgroup=false under supervisord.",
            ),
        })
    }

    fn victim(&self) -> Option<ProcessId> {
        Some(self.first.worker.id)
    }
}

/// The first of a worker's requests and kills with the signal that it died of.
fn fatal(worker: &Stop) -> Option<&Entry> {
    let signal = worker.exit()?.1.signal()?;
    worker
        .timeline
        .iter()
        .find(|it| it.signal == signal && (it.is_request() || it.role == Role::Kill))
}

fn hurried(facts: &Facts<'_>, worker: &Stop) -> Option<Loss> {
    let (fatal, earlier) = (fatal(worker)?, facts.stop.signalled.get(&worker.id())?);
    let gap = fatal.at - earlier.at;
    let is_hurried = fatal.from.is(facts.stop.id())
        && fatal.is_fatal()
        && earlier.is_queued
        && earlier.signal != fatal.signal
        && gap <= SAME_REQUEST;
    is_hurried.then(|| Loss {
        worker: Relative::of(worker),
        fatal: fatal.step.clone(),
        graceful: Some((earlier.signal, gap)),
    })
}

fn signalled_along(facts: &Facts<'_>, worker: &Stop) -> Option<Loss> {
    let (fatal, (died, _)) =
        (fatal(worker).filter(|it| it.role == Role::Request && it.is_fatal())?, worker.exit()?);
    let is_along = !fatal.from.is(facts.stop.id())
        && fatal.origin.distance(facts.first.origin) <= SAME_REQUEST;
    let has_drained_on = facts.running_until() - died >= OUTLIVES || facts.ending == Ending::Failed;
    (facts.is_firm() && is_along && has_drained_on).then(|| Loss {
        worker: Relative::of(worker),
        fatal: fatal.step.clone(),
        graceful: None,
    })
}

#[cfg(test)]
mod tests {
    use super::WorkersCutOff;
    use crate::judge::tests::prelude::*;

    /// Two workers get `sender`'s SIGTERM, and their master exits at this time.
    fn pool(master: &Process, sender: &Source, exits: u64) -> Script {
        let asked = Script::new().term(0, systemd(), master).exit(exits, master, OK);
        (11..13).fold(asked, |script, pid| {
            script.fatal(1, Signal::TERM, sender.clone(), &worker(master, pid))
        })
    }

    #[test]
    fn a_groups_signal_kills_the_pool_under_a_draining_master() {
        assert_says(
            found::<WorkersCutOff>(pool(&api(), &systemd(), 3_000)),
            "2 workers, such as api (11), died of it at once",
            "KillMode=mixed",
        );
    }

    #[test]
    fn it_is_quiet_where_the_master_meant_as_much() {
        let shell = process(10, "bash");
        for script in [
            pool(&api(), &from(&api()), 3_000),
            pool(&shell, &systemd(), 3_000),
            pool(&api(), &systemd(), 50),
        ] {
            assert_eq!(found::<WorkersCutOff>(script), None);
        }
    }

    #[test]
    fn a_fatal_signal_on_the_heels_of_the_graceful_one_leaves_no_time() {
        let master = process(10, "php-fpm8.2");
        let stops = |gap: u64| {
            let (worker, quit) = (worker(&master, 11), signal("QUIT"));
            let script = Script::new().handled(0, quit, systemd(), &master).handled(
                1,
                quit,
                from(&master),
                &worker,
            );
            found::<WorkersCutOff>(
                script.fatal(1 + gap, Signal::TERM, from(&master), &worker).exit(900, &master, OK),
            )
        };
        assert_eq!(stops(1).unwrap().severity, Severity::Warning);
        assert_says(
            stops(1),
            "SIGQUIT and, 1ms later, a fatal SIGTERM, which left them no time",
            "process_control_timeout",
        );
        assert_eq!(stops(101), None);
    }
}
