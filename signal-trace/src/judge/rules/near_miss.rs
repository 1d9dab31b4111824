//! `near-miss`: the drain used 80% or more of the grace.

use std::time::Duration;

use super::{Rule, StopBlocked, StopIgnored};
use crate::{
    judge::{
        advice::Software,
        facts::{Facts, MOST_OF_THE_GRACE},
    },
    model::{Ending, FindingKind, Fix, Lead, Severity, Step, time::Brief},
};

pub struct NearMiss {
    request: Step,
    used: Duration,
    grace: Duration,
    drain: Duration,
    lead: Option<Lead>,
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
        let (drain, lead) = (facts.drain, facts.grace.lead);
        let left = lead.map_or(grace, |lead| lead.left);
        // A child that is asked late in its parent's grace has not spent that time itself.
        let is_near =
            used.min(drain + grace.saturating_sub(left)) >= grace.mul_f64(MOST_OF_THE_GRACE);
        // After a long hook, a drain that is over at once is in no danger.
        let is_at_risk = drain >= left / 4;
        (facts.is_meant() && is_in_time && is_near && is_at_risk).then(|| Self {
            request: facts.first.step.clone(),
            used,
            grace,
            drain,
            lead,
        })
    }

    fn message(&self) -> String {
        let Self { request, used, grace, drain, lead } = self;
        let (percent, grace) = ((used.div_duration_f64(*grace) * 100.0).floor(), Brief(*grace));
        match lead {
            None => format!(
                "It took {} to stop after {request}, {percent}% of its {grace} grace.",
                Brief(*used)
            ),
            Some(lead) => format!(
                "It took {} to stop after {request}, and so used {percent}% of its {grace} grace. {lead}",
                Brief(*drain)
            ),
        }
    }

    // A time limit would only turn a slow drain into a failed one.
    fn fix(&self, _: &Software) -> Option<Fix> {
        Some(Fix::saying(match self.lead {
            None => Self::ADVICE.into(),
            Some(lead) => format!(
                "Raise terminationGracePeriodSeconds to {}, so that a usual stop takes half of it. It must cover what comes \
                 before the signal, and the drain.",
                ((lead.lasted + self.drain).as_secs() + 1) * 2
            ),
        }))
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
    fn what_the_kubelet_takes_before_its_signal_is_used_too() {
        let drains = |hook, waited, drain: u64| {
            let [grace, hook, waited] =
                [20_000, hook, waited].map(|it| Some(Duration::from_millis(it)));
            let api =
                under(Supervisor::Kubernetes, Terms { grace, hook, waited, ..terms() }, api());
            let script = Script::new().term(20_000, runc(20), &api).exit(20_000 + drain, &api, OK);
            let verdict = &verdicts(&script.run(Policy::default(), 60_000, END))[0];
            verdict.findings.iter().find(|it| it.kind.name == "near-miss").cloned()
        };
        assert_says(
            drains(12_000, 0, 6_000),
            "90% of its 20s grace. Its preStop hook had taken 12s, which left 8s.",
            "to 38,",
        );
        assert_says(
            drains(3_000, 12_900, 6_000),
            "other containers had taken 12.9s, which left 8s.",
            "to 38,",
        );
        assert_says(drains(90_000, 0, 1_000), "had taken 20s, which left 2s.", "to 44,");
        assert_eq!(
            [drains(12_000, 0, 3_900), drains(17_000, 0, 700), drains(900, 0, 15_900)],
            [None, None, None]
        );
    }

    #[test]
    fn a_grace_that_is_not_known_is_not_nearly_missed() {
        let api =
            under(Supervisor::Docker, Terms { grace: None, grace_unknown: true, ..terms() }, api());
        let asked = Script::new().term(0, runc(20), &api);
        assert_eq!(
            outcome(asked.clone().exit(29_000, &api, OK), Policy::default(), 40_000),
            ["api drained"]
        );
        let killed =
            &verdicts(&asked.kill(10_000, runc(21), &api).run(Policy::default(), 20_000, END))[0];
        assert_eq!(serde_json::to_value(killed.grace).unwrap()["source"], "observed");
        assert!(
            killed.findings[0]
                .message
                .starts_with("SIGKILLed by Docker 10s after SIGTERM; grace 10s.")
        );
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
