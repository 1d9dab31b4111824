//! `near-miss`: the drain used 80% or more of the grace.

use std::time::Duration;

use super::{Rule, StopBlocked, StopIgnored};
use crate::{
    judge::{
        advice::Software,
        facts::{Facts, MOST_OF_THE_GRACE},
    },
    model::{Ending, FindingKind, Fix, Severity, Step, time::Brief},
};

pub struct NearMiss {
    request: Step,
    used: Duration,
    grace: Duration,
}

impl Rule for NearMiss {
    const KIND: FindingKind = FindingKind {
        name: "near-miss",
        severity: Severity::Warning,
        title: "the drain used 80% or more of the grace",
        meaning: "The process stopped in time, but a slower day would end in SIGKILL.",
    };
    const ADVICE: &str =
        "Shorten the drain, or raise the grace, so that a usual drain takes half of it.";
    const CAUSES: &[&FindingKind] = &[&StopIgnored::KIND, &StopBlocked::KIND];

    fn check(facts: &Facts<'_>) -> Option<Self> {
        let (grace, used) = (facts.grace.known()?, facts.grace.used);
        let is_in_time = matches!(facts.ending, Ending::Drained | Ending::Failed | Ending::Aborted)
            && used < grace;
        // A child that is asked late in its parent's grace has not spent that time itself.
        let is_near = used.min(facts.drain) >= grace.mul_f64(MOST_OF_THE_GRACE);
        (facts.is_firm() && is_in_time && is_near).then(|| Self {
            request: facts.first.step.clone(),
            used,
            grace,
        })
    }

    fn message(&self) -> String {
        let percent = (self.used.div_duration_f64(self.grace) * 100.0).floor();
        format!(
            "It took {} to stop after {}, {percent}% of its {} grace.",
            Brief(self.used),
            self.request,
            Brief(self.grace)
        )
    }

    // A time limit would only turn a slow drain into a failed one.
    fn fix(&self, _: &Software) -> Option<Fix> {
        Some(Fix::saying(Self::ADVICE))
    }
}

#[cfg(test)]
mod tests {
    use super::NearMiss;
    use crate::judge::tests::prelude::*;

    #[test]
    fn it_begins_at_four_fifths_of_a_known_grace() {
        let exits = |policy, at| {
            found_under::<NearMiss>(
                policy,
                Script::new().term(0, systemd(), &api()).exit(at, &api(), OK),
            )
        };
        assert_says(exits(grace(5), 4_000), "80% of its 5s grace", "raise the grace");
        assert_eq!([exits(grace(5), 3_999), exits(grace(5), 5_000)], [None, None]);
    }

    #[test]
    fn the_grace_is_used_from_when_the_timer_last_began() {
        let api = unit(stopping(0));
        let script = Script::new()
            .term(10, operator(), &api)
            .term(3_000, systemd(), &api)
            .exit(6_000, &api, OK);
        let verdict = &verdicts(&script.run(Policy::default(), 9_000, END))[0];
        assert_eq!((verdict.grace.share_used(), verdict.findings.len()), (Some(0.6), 0));
    }
}
