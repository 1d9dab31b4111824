//! What holds for any sequence of events, with any of them lost.

use std::{collections::BTreeSet, time::Duration};

use proptest::prelude::*;

use super::{Engine, Output, pending_signals};
use crate::{
    judge::{
        Policy, stops,
        tests::{
            arbitrary::{self, ended, seeded},
            script::{END, Script, judge, ms, process, systemd, verdicts},
        },
    },
    model::{
        Disposition, Event, Moment, Observation, Reading, Signal, Summary, Update, is_printable,
    },
};

/// Drops whatever comes for a process after it has gone, as a kernel would.
fn possible(mut events: Vec<Event>) -> Vec<Event> {
    let mut gone = BTreeSet::new();
    events.retain(|event| match &event.what {
        Observation::Sent(sent) => !gone.contains(&sent.to.id),
        Observation::Exited { process, .. }
        | Observation::Sampled { process, reading: Reading::Gone, .. } => gone.insert(*process),
        _ => true,
    });
    events
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn each_process_that_is_asked_has_one_stop(events in arbitrary::events(), policy in arbitrary::policy()) {
        let events = possible(events);
        let asked: BTreeSet<_> = events.iter().filter_map(|event| match &event.what {
            Observation::Sent(sent) if sent.signal == Signal::TERM && sent.disposition != Disposition::TooLate && !sent.from.is(sent.to.id) => Some(sent.to.id),
            _ => None,
        }).collect();
        let verdicts = verdicts(&judge(policy, ended(events)));
        let stopped: BTreeSet<_> = verdicts.iter().map(|verdict| verdict.process.id).collect();
        prop_assert_eq!(stopped.len(), verdicts.len());
        prop_assert!(asked.is_subset(&stopped));
    }

    #[test]
    fn the_output_adds_up(events in arbitrary::events(), policy in arbitrary::policy()) {
        let events = possible(events);
        let is_a_signal = |event: &&Event| matches!(&event.what, Observation::Sent(it) if it.signal.number() != 0);
        let sent = events.iter().filter(is_a_signal).count();
        let updates = judge(policy, ended(events));
        prop_assert_eq!(updates.iter().filter(|update| matches!(update, Update::Signal(_))).count(), sent);

        let verdicts = verdicts(&updates);
        let ids: BTreeSet<_> = verdicts.iter().map(|verdict| verdict.id).collect();
        prop_assert!(ids.iter().copied().eq(1..=verdicts.len() as u64));
        let mut expected = Summary::default();
        for update in &updates {
            match update {
                Update::Stop(verdict) => expected.count(verdict),
                Update::Finding(alert) => prop_assert!(ids.contains(&alert.stop) && alert.finding.message.chars().all(is_printable)),
                Update::Lost { events, critical, .. } => {
                    expected.lost += events;
                    expected.lost_critical += critical;
                }
                _ => {}
            }
        }
        prop_assert_eq!(updates.last(), Some(&Update::Summary(expected)));
    }

    #[test]
    fn telling_the_time_more_often_changes_nothing(events in arbitrary::events(), policy in arbitrary::policy()) {
        let ticks = events.windows(2).flat_map(|pair| {
            let between = Moment(u64::midpoint(pair[0].at.0, pair[1].at.0));
            [Event { at: between, what: Observation::Tick }, pair[1].clone()]
        });
        let ticking = events[..1].iter().cloned().chain(ticks).collect();
        prop_assert_eq!(judge(policy.clone(), ended(ticking)), judge(policy, ended(events)));
    }

    #[test]
    fn nothing_is_kept_for_ever(
        events in arbitrary::events().prop_shuffle(),
        policy in arbitrary::policy(),
    ) {
        let (mut engine, mut out) = (Engine::new(policy), Output::default());
        for event in events {
            engine.handle(event, &mut out);
        }
        engine.handle(Event { at: engine.now + Duration::from_hours(25), what: Observation::Tick }, &mut out);
        prop_assert_eq!((engine.stops.len(), engine.pending_signals.len(), engine.due()), (0, 0, None));
        prop_assert!(verdicts(&out.updates).iter().all(|verdict| verdict.signals.len() <= stops::TIMELINE_CAPACITY));
    }
}

#[test]
fn stops_past_the_limit_are_counted_as_lost() {
    let (mut engine, mut out) = (Engine::new(Policy::default()), Output::default());
    let extra = 100;
    for pid in (2..).take(stops::CAPACITY + extra) {
        let script = Script(Vec::new()).send(
            1,
            Signal::TERM,
            systemd(),
            &process(pid, "api"),
            Disposition::Pending,
        );
        for event in script.0 {
            engine.handle(event, &mut out);
        }
    }
    assert_eq!(
        (engine.stops.iter().count(), engine.pending_signals.len()),
        (stops::CAPACITY, pending_signals::CAPACITY)
    );
    engine.handle(Event { at: ms(2), what: END }, &mut out);
    assert_eq!(
        (engine.summary.stops, engine.summary.lost_critical),
        (stops::CAPACITY as u64, extra as u64)
    );
}
