//! `still-accepting`: it was still listening late in the drain.

use std::time::Duration;

use super::{Rule, Wake};
use crate::{
    judge::{
        advice::{
            Software,
            recipes::{self, Recipe},
        },
        facts::{Facts, MOST_OF_THE_GRACE},
    },
    model::{FindingKind, Fix, Name, Severity, Signal, time::Brief},
};

pub struct StillAccepting {
    address: Name,
    signal: Signal,
    after: Duration,
}

impl Rule for StillAccepting {
    const KIND: FindingKind = FindingKind {
        name: "still-accepting",
        severity: Severity::Note,
        title: "it was still listening late in the drain",
        meaning: "The process held a listening socket with 80% of the grace spent. New work can keep a \
            drain from ever ending. A health or metrics port is harmless.",
    };
    const ADVICE: &str = "Close the listener as the first step of the drain.";
    const RECIPES: &[Recipe] = &[recipes::STOP_LISTENING];

    fn check(facts: &Facts<'_>) -> Option<Self> {
        let (signal, snapshot) =
            (facts.stop.timeline.taken()?.signal, facts.stop.snapshot.as_ref()?);
        // A stop command may need the listener, or have yet to ask.
        let address =
            snapshot.sample.listening.first().filter(|_| signal != Signal::STOP_COMMAND)?.clone();
        let is_late =
            snapshot.at - facts.grace.began >= facts.grace.period?.mul_f64(MOST_OF_THE_GRACE);
        is_late.then(|| Self { address, signal, after: snapshot.at - facts.first.at })
    }

    fn wakes(facts: &Facts<'_>) -> Vec<Wake> {
        facts.timer.most_is_spent().map(Wake::Sample).into_iter().collect()
    }

    fn message(&self) -> String {
        format!(
            "It was still listening on {} {} after it took {}.",
            self.address,
            Brief(self.after),
            self.signal
        )
    }

    fn fix(&self, software: &Software) -> Option<Fix> {
        software.edit(Self::ADVICE, recipes::STOP_LISTENING)
    }
}

#[cfg(test)]
mod tests {
    use super::StillAccepting;
    use crate::judge::tests::prelude::*;

    #[test]
    fn it_begins_at_four_fifths_of_the_grace() {
        let listening = Sample { listening: vec!["0.0.0.0:80".into()], ..deep(&api()) };
        let seen = |at| {
            found_under::<StillAccepting>(
                grace(5),
                Script::new().term(0, systemd(), &api()).sample(at, &api(), listening.clone()),
            )
        };
        assert_says(seen(4_000), "listening on 0.0.0.0:80 4s after", "Close the listener");
        assert_eq!(seen(3_999), None);
    }
}
