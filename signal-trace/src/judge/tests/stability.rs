//! A verdict does not turn on chance: on one more sample, or on who won a race.

use std::collections::BTreeMap;

use proptest::{prelude::*, sample::Index};

use super::{
    arbitrary::{self, seeded},
    prelude::*,
};
use crate::model::{Event, Moment, Reading};

/// Each process's worst severity, once the run has ended `at` that moment.
fn worst(mut events: Vec<Event>, policy: &Policy, at: Moment) -> BTreeMap<u32, Option<Severity>> {
    events.push(Event { at, what: END });
    let mut worst = BTreeMap::<_, Option<_>>::new();
    for verdict in verdicts(&judge(policy.clone(), events)) {
        let known = worst.entry(verdict.process.id.pid).or_default();
        *known = verdict.severity().max(*known);
    }
    worst
}

/// Asserts that each process with an error in the one run has at least a warning in the other.
fn errors_hold(one: Vec<Event>, other: Vec<Event>, policy: &Policy) -> Result<(), TestCaseError> {
    let end = one.iter().chain(&other).map(|event| event.at).max().unwrap_or_default()
        + Duration::from_secs(2);
    let after = worst(other, policy, end);
    for (pid, _) in
        worst(one, policy, end).into_iter().filter(|(_, it)| *it == Some(Severity::Error))
    {
        prop_assert!(
            after.get(&pid).copied().flatten() >= Some(Severity::Warning),
            "pid {pid}: {after:?}"
        );
    }
    Ok(())
}

/// The events with one more sample of some process, later than all its others and while it lives.
/// It agrees with the last one about what is pending and what the process runs.
fn with_a_later_sample(
    events: &[Event],
    which: Index,
    place: Index,
    new: Sample,
) -> Option<Vec<Event>> {
    let mut last_samples = BTreeMap::new();
    for (index, event) in events.iter().enumerate() {
        if let Observation::Sampled { process, reading: Reading::Alive(sample), .. } = &event.what {
            last_samples.insert(*process, (index, sample));
        }
    }
    let (process, (index, last)) =
        last_samples.iter().nth(which.index(last_samples.len().max(1)))?;
    // A signal after the last sample would make this the first sample to tell of it.
    let is_news = |event: &Event| match &event.what {
        Observation::Sent(sent) => sent.to.id == *process,
        Observation::Delivered { process: it, .. }
        | Observation::Exited { process: it, .. }
        | Observation::Sampled { process: it, .. }
        | Observation::Orphaned { child: it, .. } => it == process,
        _ => false,
    };
    let room = events[index + 1..].iter().take_while(|event| !is_news(event)).count();
    let place = index + 1 + place.index(room + 1);
    let at =
        events.get(place).map_or(events[place - 1].at + Duration::from_secs(1), |next| next.at);
    let threads = last.threads.clone();
    let sample = Sample { pending: last.pending, program: last.program.clone(), threads, ..new };
    let mut more = events.to_vec();
    more.insert(
        place,
        Event {
            at,
            what: Observation::Sampled {
                process: *process,
                began: at,
                reading: Reading::Alive(Box::new(sample)),
            },
        },
    );
    Some(more)
}

/// A family's stop, as a list of steps. Those in one group happen within a millisecond or so, on
/// different CPUs, so any order of them is possible.
#[derive(Clone, Debug)]
struct Race {
    before: Vec<Event>,
    racing: Vec<Observation>,
    after: Vec<Event>,
}

impl Race {
    const AT: u64 = 1_000;

    fn run(&self, order: &[usize]) -> Vec<Event> {
        let order = order.iter().filter_map(|index| self.racing.get(*index));
        let racing = order.zip(1..).map(|(what, micros)| Event {
            at: ms(Self::AT) + Duration::from_micros(50 * micros),
            what: what.clone(),
        });
        let mut events: Vec<_> =
            self.before.iter().cloned().chain(racing).chain(self.after.iter().cloned()).collect();
        // What a process had not taken when it was doomed, it never takes.
        let mut doomed = Vec::new();
        let mut untaken = Vec::new();
        events.retain_mut(|event| match &mut event.what {
            Observation::Sent(sent) if sent.disposition == Disposition::Default => {
                doomed.push(sent.to.id);
                true
            }
            Observation::Delivered { process, signal, .. } if doomed.contains(process) => {
                untaken.push((*process, *signal));
                false
            }
            Observation::Exited { process, pending, .. } => {
                *pending = untaken.iter().filter(|it| it.0 == *process).map(|it| it.1).collect();
                true
            }
            _ => true,
        });
        events
    }
}

prop_compose! {
    /// A child is asked, and a fatal signal follows at once, while its parent takes a request of its own.
    fn race()(
        flags: [bool; 5],
        parent in proptest::sample::select(&["sh", "tini", "master", "supervisord"][..]),
        killer in 0..5_usize,
        request in proptest::sample::select(&[Signal::TERM, Signal::INT][..]),
        grace_left in 0..3_000_u64,
    ) -> Race {
        let [forked, is_main, by_group, parent_leaves, is_served] = flags;
        let parent = main(process(9, parent));
        let child = Process { forked, main: is_main, ..child(&parent, 10, "server") };
        let asker = if by_group { systemd() } else { relayed(&parent, Race::AT) };
        let killer = [
            Source::Kernel(Cause::NamespaceExit),
            Source::Kernel(Cause::ParentDeath),
            relayed(&parent, Race::AT),
            systemd(),
            operator(),
        ][killer].clone();
        let fatal = if request == Signal::INT && is_served { Signal::TERM } else { Signal::KILL };
        let facts = |script: Script| script.0.into_iter().skip(1).map(|event| event.what);
        let taken = |to: &Process| Observation::Delivered { process: to.id, signal: request, disposition: Disposition::Handled, one_shot: false };

        let mut racing = vec![taken(&child), taken(&parent)];
        racing.extend(facts(Script::new().send(0, fatal, killer, &child, Disposition::Default)));
        if parent_leaves {
            racing.push(Observation::Orphaned { parent: parent.id, child: child.id, name: child.name.clone() });
        }
        let before = Script::new()
            .send(Race::AT, request, systemd(), &parent, Disposition::Pending)
            .send(Race::AT, request, asker, &child, Disposition::Pending);
        let exits = Race::AT + 2 + if parent_leaves { 0 } else { grace_left };
        let after = Script(Vec::new()).exit(Race::AT + 1, &child, died_of(fatal)).exit(exits, &parent, OK);
        Race { before: before.0, racing, after: after.0 }
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_later_sample_never_turns_an_error_into_a_note(
        events in arbitrary::events(),
        policy in arbitrary::policy(),
        which: Index,
        place: Index,
        sample in arbitrary::sample(),
    ) {
        if let Some(more) = with_a_later_sample(&events, which, place, sample) {
            errors_hold(events, more, &policy)?;
        }
    }

    /// Arbitrary events seldom come to a swallowed repeat, so here each run begins with one.
    #[test]
    fn no_samples_after_a_swallowed_repeat_take_it_back(
        repeat in 101..2_000_u64,
        later in proptest::collection::vec((501..9_000_u64, arbitrary::sample()), 1..5),
        exit in 1_000..9_000_u64,
    ) {
        let script = Script::new().term(0, systemd(), &api()).term(repeat, systemd(), &api());
        let script = script.sample(repeat + 500, &api(), catching()).exit(repeat + exit, &api(), OK);
        let script = later.into_iter().fold(script, |script, (at, sample)| script.sample(repeat + at, &api(), sample));
        prop_assert!(usual(script)[0].contains("error:swallowed-repeat"));
    }

    #[test]
    fn who_wins_a_race_changes_no_severity(race in race(), order in Just(vec![0, 1, 2, 3]).prop_shuffle(), has_grace: bool) {
        let policy = if has_grace { grace(2) } else { Policy::default() };
        let end = ms(9_000);
        prop_assert_eq!(worst(race.run(&[0, 1, 2, 3]), &policy, end), worst(race.run(&order), &policy, end));
    }

    /// Two neighbouring events about different processes, less than a millisecond apart.
    #[test]
    fn swapping_two_simultaneous_events_never_turns_an_error_into_a_note(
        events in arbitrary::events(),
        policy in arbitrary::policy(),
        which: Index,
    ) {
        let subject = |event: &Event| match &event.what {
            Observation::Sent(sent) => Some(sent.to.id),
            Observation::Delivered { process, .. } | Observation::Exited { process, .. } | Observation::Runs { process, .. } => Some(*process),
            _ => None,
        };
        // A process sends nothing after its own exit, or because of a signal that it has yet to get.
        let causes = |one: &Event, other: &Event| matches!(&other.what, Observation::Sent(sent) if subject(one).is_some_and(|it| sent.from.is(it)));
        let is_free = |index: &usize| {
            let (one, other) = (&events[index - 1], &events[*index]);
            other.at - one.at < Duration::from_millis(1)
                && subject(one).zip(subject(other)).is_some_and(|(one, other)| one != other)
                && !causes(one, other)
                && !causes(other, one)
        };
        let free: Vec<_> = (1..events.len()).filter(is_free).collect();
        if let Some(&index) = free.get(which.index(free.len().max(1))) {
            let mut swapped = events.clone();
            (swapped[index - 1].what, swapped[index].what) = (events[index].what.clone(), events[index - 1].what.clone());
            errors_hold(events.clone(), swapped.clone(), &policy)?;
            errors_hold(swapped, events, &policy)?;
        }
    }
}
