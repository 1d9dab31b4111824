//! `daemonized`: the command forked away and exited.

use super::Rule;
use crate::{
    judge::{
        advice::Software,
        facts::{Facts, RoundFacts},
    },
    model::{FindingKind, Fix, Name, RoundName, Severity},
};

pub struct Daemonized {
    name: Name,
    pid: u32,
}

impl Rule for Daemonized {
    const KIND: FindingKind = FindingKind {
        name: "daemonized",
        severity: Severity::Warning,
        title: "the command forked away and exited",
        meaning: "Raised by check only. A supervisor that started this command would take it for finished, \
            or signal the wrong process. The rounds go on with the daemon as the main process.",
    };
    const ADVICE: &str = "Keep it in the foreground: most servers have an option for that, such as nginx's `daemon \
        off;`.";

    fn check(_: &Facts<'_>) -> Option<Self> {
        None
    }

    fn check_round(round: &RoundFacts<'_>) -> Option<Self> {
        let name = round.trial.daemon.clone().filter(|_| round.trial.round == RoundName::Stop)?;
        Some(Self { name, pid: round.trial.main })
    }

    fn message(&self) -> String {
        format!(
            "The command exited 0 and left {} ({}) running, so a supervisor would signal the wrong process.",
            self.name, self.pid
        )
    }

    fn fix(&self, _: &Software) -> Option<Fix> {
        Some(Fix::saying(Self::ADVICE))
    }
}

#[cfg(test)]
mod tests {
    use super::Daemonized;
    use crate::judge::tests::prelude::*;

    #[test]
    fn it_is_said_once() {
        let daemon = |round| {
            found_in::<Daemonized>(
                &Trial { daemon: Some("api".into()), ..trial(round) },
                Script::new(),
            )
        };
        assert_says(daemon(RoundName::Stop), "left api (10) running", "foreground");
        assert_eq!(
            [
                daemon(RoundName::Repeat),
                found_in::<Daemonized>(&trial(RoundName::Stop), Script::new())
            ],
            [None, None]
        );
    }
}
