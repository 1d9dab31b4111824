//! `watchdog-abort`: systemd's watchdog ended it.

use super::Rule;
use crate::{
    judge::{
        advice::Software,
        facts::{Facts, KillEffect},
    },
    model::{FindingKind, Fix, Severity, Step},
};

pub struct WatchdogAbort(Step);

impl Rule for WatchdogAbort {
    const KIND: FindingKind = FindingKind {
        name: "watchdog-abort",
        severity: Severity::Error,
        title: "systemd's watchdog ended it",
        meaning: "systemd sent the unit's watchdog signal, SIGABRT unless set otherwise, outside any stop. \
            It does that when a service has not sent WATCHDOG=1 within WatchdogSec.",
    };
    const ADVICE: &str = "Read the core dump (coredumpctl info) to see where it hung. Ping at half of WatchdogSec, \
        from a loop that blocks only if the service does.";

    fn check(facts: &Facts<'_>) -> Option<Self> {
        // With `TimeoutStopFailureMode=abort`, a stop command that times out ends in the same signal.
        let is_watchdogs = facts.kill?.effect == KillEffect::Watchdog
            && facts.family.spent_unsignalled().is_none()
            && facts.terms()?.watchdog == Some(facts.first.signal);
        is_watchdogs.then(|| Self(facts.first.step.clone()))
    }

    fn message(&self) -> String {
        format!("{}, the unit's watchdog signal, came outside any stop.", self.0)
    }

    fn fix(&self, _: &Software) -> Option<Fix> {
        Some(Fix::saying(Self::ADVICE))
    }
}

#[cfg(test)]
mod tests {
    use super::WatchdogAbort;
    use crate::judge::tests::prelude::*;

    #[test]
    fn only_a_unit_with_a_watchdog_has_one() {
        let aborted = |watchdog| {
            let api = unit(Terms { watchdog, final_signals: only(Signal::ABRT), ..terms() });
            found::<WatchdogAbort>(Script::new().fatal(0, Signal::ABRT, systemd(), &api))
        };
        assert_says(aborted(Some(Signal::ABRT)), "came outside any stop", "WatchdogSec");
        assert_eq!(aborted(None), None);
    }
}
