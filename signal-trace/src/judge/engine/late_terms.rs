//! A signal can come before its receiver's supervisor has said what it stops that service with.
//! It then begins a stop on trust, which the answer confirms or takes back.

use super::{Engine, roles::Effect};
use crate::{
    judge::stops::{Basis, Stop, Timeline},
    model::{Process, ProcessId, Sent, Signal, SignalSet},
};

/// Whether an answer that is still to come could make it a stop signal.
pub(super) fn may_be_declared(sent: &Sent) -> bool {
    sent.to.terms().is_none()
        && (SignalSet::REQUESTS | SignalSet::DECLARABLE).contains(sent.signal)
        && (sent.is_from_supervisor() || (sent.to.main && sent.enquiry))
}

/// Whether a supervisor that does not answer is killing a container. It may have asked with a
/// signal of the container's own, longer ago than a stop is held on trust.
pub(super) fn may_end_an_unknown_grace(sent: &Sent) -> bool {
    let is_unreached = sent.to.terms().is_none() && !sent.enquiry;
    is_unreached && sent.to.ns_pid == Some(1) && sent.is_from_supervisor()
}

impl Engine {
    /// Files the signals of a stop that was waiting for its terms again, now that it has them.
    pub(super) fn apply_late_terms(&mut self, id: ProcessId) {
        let stop = self.stops.get_mut(id).filter(|stop| stop.process.terms().is_some());
        let Some((signals, process)) =
            stop.and_then(|stop| Some((stop.before_terms.take()?, stop.process.clone())))
        else {
            return;
        };
        let Some(Stop { basis, timeline, .. }) = self.refile(&signals, &process) else {
            return self.stops.remove(id);
        };
        let Some(stop) = self.stops.get_mut(id) else {
            return;
        };
        // Passed on to a child before the answer, its stop signal began no stop there.
        let signal = timeline.first().signal;
        let was_passed_on =
            signal != Signal::TERM && stop.signalled.values().any(|it| it.signal == signal);
        stop.is_incomplete |= signals.omitted > 0 || (basis == Basis::Firm && was_passed_on);
        // One that has been shown as under way must still get its verdict.
        if !stop.is_certain() || matches!(basis, Basis::Firm | Basis::Kill) {
            (stop.basis, stop.timeline) = (basis, timeline);
        }
        if stop.is_certain() {
            self.confirm(id);
        }
    }

    pub(super) fn refile(&self, signals: &Timeline, process: &Process) -> Option<Stop> {
        let mut stop: Option<Stop> = None;
        for entry in signals.iter().cloned() {
            match (self.effect(stop.as_ref(), &entry, &entry.sent_to(process.clone())), &mut stop) {
                (Some(Effect::Open(basis, role)), _) => {
                    stop = Some(Stop::new(process.clone(), basis, Timeline::new(entry, role)));
                }
                (Some(Effect::Join(role)), Some(stop)) => stop.timeline.push(entry, role),
                _ => {}
            }
        }
        stop
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::{collection::vec, prelude::*, sample::select};

    use crate::{
        judge::tests::{arbitrary::seeded, prelude::*},
        model::Service,
    };

    /// A container whose supervisor has yet to answer.
    fn unnamed() -> Process {
        let mut process = init(api());
        process.join(Arc::new(Service { terms: None, ..(*answer("TERM")).clone() }));
        process
    }

    fn answer(stop_signal: &str) -> Arc<Service> {
        service(Supervisor::Docker, Terms { signal: Some(signal(stop_signal)), ..terms() })
    }

    fn sent(name: &str) -> Script {
        Script::new().handled(0, signal(name), runc(20), &unnamed()).with(|it| it.enquiry = true)
    }

    fn answered(script: Script, at: u64, stop_signal: &str) -> Vec<String> {
        usual(
            script.at(
                at,
                Observation::Supervised { process: api().id, service: answer(stop_signal) },
            ),
        )
    }

    #[test]
    fn the_answer_makes_a_request_of_the_signal_that_it_declares() {
        for name in ["WINCH", "QUIT", "HUP"] {
            let failed = sent(name).exit(200, &api(), Exit::Code(1));
            assert_eq!(answered(failed, 500, name), ["api failed warning:dirty-exit"], "{name}");
        }
        let dropped =
            Script::new().send(0, signal("USR1"), runc(20), &unnamed(), Disposition::Shielded);
        assert!(answered(dropped, 500, "USR1")[0].contains("stop-ignored"));
    }

    #[test]
    fn a_later_signal_may_bring_the_answer() {
        let mut named = unnamed();
        named.join(answer("WINCH"));
        let killed = sent("WINCH").kill(5_000, runc(21), &named);
        assert_eq!(usual(killed), ["api killed error:grace-overrun"]);
    }

    #[test]
    fn another_signal_is_taken_back() {
        assert!(answered(sent("USR1").exit(200, &api(), Exit::Code(1)), 500, "TERM").is_empty());
        let killed = sent("USR1").kill(2_000, runc(21), &unnamed());
        assert_eq!(answered(killed, 2_500, "TERM"), ["api killed warning:killed-without-warning"]);
        let both = sent("WINCH").handled(300, signal("USR1"), runc(21), &unnamed());
        assert_eq!(answered(both.exit(3_000, &api(), OK), 500, "WINCH"), ["api drained"]);
    }

    fn is_uncertain(script: Script) -> bool {
        verdicts(&script.run(Policy::default(), 90_000, END))[0].uncertain
    }

    #[test]
    fn passing_it_on_before_the_answer_leaves_a_doubt() {
        let late = |script: Script| {
            let answer = Observation::Supervised { process: api().id, service: answer("USR1") };
            is_uncertain(script.exit(200, &api(), OK).at(500, answer))
        };
        let job = child(&api(), 11, "job");
        assert!(late(sent("USR1").handled(1, signal("USR1"), from(&api()), &job)));
        assert!(!late(sent("USR1")));
    }

    #[test]
    fn with_no_answer_the_stop_is_uncertain() {
        assert!(is_uncertain(sent("WINCH").term(900, operator(), &unnamed()).exit(
            950,
            &api(),
            OK
        )));
        assert!(is_uncertain(sent("WINCH").kill(60_000, runc(21), &unnamed())));
        assert!(is_uncertain(sent("WINCH").exit(200, &api(), OK)));
        assert!(is_uncertain(sent("WINCH").kill(2_000, operator(), &unnamed())));
        assert!(!is_uncertain(sent("TERM").exit(200, &api(), OK)));
    }

    const SIGNALS: &[&str] = &["TERM", "INT", "QUIT", "HUP", "USR1", "WINCH"];

    proptest! {
        #![proptest_config(seeded(2_000))]

        #[test]
        fn a_late_answer_gives_the_same_verdict_and_none_an_uncertain_one(
            declared in select(SIGNALS),
            signals in vec((select(SIGNALS), any::<bool>(), select(&[1, 300, 1_500][..])), 1..4),
            code in proptest::option::of(0..2_u8),
        ) {
            let stop = |process: &Process| {
                let (mut script, mut at) = (Script::new(), 0);
                let enquiry = process.terms().is_none();
                for &(name, by_hand, gap) in &signals {
                    let by = if by_hand { operator() } else { runc(20) };
                    script = script.handled(at, signal(name), by, process);
                    script = script.with(|it| it.enquiry = enquiry);
                    at += gap;
                }
                let script = match code {
                    Some(code) => script.exit(at, process, Exit::Code(code)),
                    None => script.kill(at, runc(21), process).with(|it| it.enquiry = enquiry),
                };
                let service = answer(declared);
                script.at(at + 100, Observation::Supervised { process: process.id, service })
            };
            let mut named = unnamed();
            named.join(answer(declared));
            prop_assert_eq!(usual(stop(&unnamed())), usual(stop(&named)));

            // The other two are requests whatever the terms.
            if !["TERM", "INT"].contains(&declared) && signals.iter().any(|it| it.0 == declared) {
                let mut unanswered = stop(&unnamed());
                unanswered.0.pop();
                prop_assert!(is_uncertain(unanswered));
            }
        }
    }
}
