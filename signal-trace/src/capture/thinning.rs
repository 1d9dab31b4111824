//! Makes room in a capture by leaving out healthy stops, so that bad ones are the last to go.

use foldhash::{HashMap, HashSet};

use super::Header;
use crate::{
    judge::{Engine, Output},
    model::{EndReason, Ending, Event, Moment, Observation, ProcessId, Update},
};

/// Thins a stretch of a run, in the knowledge of what is kept from before it.
#[derive(Default)]
pub(super) struct Thinner {
    /// The processes that have events there, and no exit yet.
    unfinished: HashSet<ProcessId>,
}

impl Thinner {
    /// Takes note of an event that comes before the stretch.
    pub fn follow(&mut self, event: &Event) {
        match (&event.what, event.what.process()) {
            (Observation::Exited { process, .. }, _) => _ = self.unfinished.remove(process),
            (Observation::Orphaned { child, .. }, _) => _ = self.unfinished.insert(*child),
            (Observation::Sent(sent), _)
                if sent.disposition == crate::model::Disposition::TooLate => {}
            (Observation::Sent(_), Some(process)) => _ = self.unfinished.insert(process),
            _ => {}
        }
    }

    /// Gives `keep` what is left of a stretch that `header` begins. `events` reads it, twice.
    ///
    /// A process is left out only if all of its stop is here and was healthy, and the same holds for
    /// its whole family. What is kept therefore replays to the verdicts that it had. Thinning that
    /// again, with the next stretch, lets go of the healthy stops that had not ended.
    pub fn thin<I: Iterator<Item = Event>>(
        &self,
        header: &Header,
        mut events: impl FnMut() -> anyhow::Result<I>,
        mut keep: impl FnMut(Event) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let survey = Survey::of(header, events()?)?;
        let kept = survey.kept(&self.unfinished);
        let mut stops = survey.healthy.iter().filter(|it| !kept.contains(it)).count() as u64;
        let mut end = None;
        for event in events()? {
            match (&event.what, event.what.process()) {
                (Observation::End(_), _) => end = Some(event),
                (Observation::Tick, _) => {}
                (Observation::Thinned { stops: earlier }, _) => stops += earlier,
                (_, Some(process)) if !kept.contains(&process) => {}
                _ => keep(event)?,
            }
        }
        // It also shows until when the recorder ran.
        keep(Event { at: survey.last, what: Observation::Thinned { stops } })?;
        end.map_or(Ok(()), keep)
    }
}

/// What the judge makes of a stretch, taken alone.
#[derive(Default)]
struct Survey {
    healthy: Vec<ProcessId>,
    /// The processes with a bad verdict, or with none yet.
    wanted: HashSet<ProcessId>,
    relatives: HashMap<ProcessId, Vec<ProcessId>>,
    last: Moment,
}

impl Survey {
    fn of(header: &Header, events: impl Iterator<Item = Event>) -> anyhow::Result<Self> {
        let (mut survey, mut open) =
            (Self { last: header.at, ..Self::default() }, Thinner::default());
        let mut engine = Engine::new(header.policy()?);
        let mut out =
            Output { verdicts_only: true, relatives: Some(Vec::new()), ..Output::default() };
        for event in events.filter(|event| !matches!(event.what, Observation::End(_))) {
            survey.last = survey.last.max(event.at);
            match event.what {
                Observation::Orphaned { parent, child, .. } => survey.relate([parent, child]),
                _ => open.follow(&event),
            }
            engine.handle(event, &mut out);
            survey.take(&mut out);
        }
        engine.handle(Event { at: survey.last, what: Observation::End(EndReason::Cut) }, &mut out);
        let settled = survey.healthy.len();
        survey.take(&mut out);
        survey.wanted.extend(survey.healthy.drain(settled..).chain(open.unfinished));
        Ok(survey)
    }

    fn take(&mut self, out: &mut Output) {
        out.forget_wishes();
        for update in out.updates.drain(..) {
            match update {
                Update::Stop(it) if it.is_bad() || it.uncertain || it.ending == Ending::Running => {
                    _ = self.wanted.insert(it.process.id);
                }
                Update::Stop(it) => self.healthy.push(it.process.id),
                _ => {}
            }
        }
        out.relatives.iter_mut().flat_map(|pairs| pairs.drain(..)).for_each(|it| self.relate(it));
    }

    fn relate(&mut self, [one, other]: [ProcessId; 2]) {
        self.relatives.entry(one).or_default().push(other);
        self.relatives.entry(other).or_default().push(one);
    }

    /// The wanted processes, those whose stops began `earlier`, and all their relatives.
    fn kept(&self, earlier: &HashSet<ProcessId>) -> HashSet<ProcessId> {
        let mut kept = HashSet::default();
        let mut waiting: Vec<_> = self.wanted.iter().chain(earlier).copied().collect();
        while let Some(process) = waiting.pop() {
            if kept.insert(process) {
                waiting.extend(self.relatives.get(&process).into_iter().flatten());
            }
        }
        kept
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        capture::Setup,
        judge::{
            Policy,
            tests::{
                arbitrary::{ended, seeded},
                script::{Script, child, from, judge, process, relayed, systemd, verdicts},
            },
        },
        model::{Exit, Process, Signal},
    };

    /// One family's stop, of the `kind` given, that begins `at` this time and has pids from `pid` up.
    fn family(script: Script, kind: u8, at: u64, pid: u32, drain: u64) -> Script {
        let parent = process(pid, "api");
        let (helper, end) = (child(&parent, pid + 1, "helper"), at + drain);
        let worker = Process { forked: true, ..helper.clone() };
        let asked = script.term(at, systemd(), &parent);
        match kind {
            0 => asked.exit(end, &parent, Exit::Code(1)),
            1 => asked.kill(end + 1_000, systemd(), &parent),
            // Each of these three is healthy only by its relative's stop.
            2 => asked.term(at, systemd(), &worker).exit(at + 1, &worker, Exit::Code(1)).exit(
                end,
                &parent,
                Exit::Code(0),
            ),
            3 => asked
                .term(at + 1, relayed(&parent, at), &helper)
                .exit(end, &helper, Exit::Code(1))
                .exit(end + 1, &parent, Exit::Code(1)),
            4 => asked
                .handled(at + 1, Signal::INT, from(&parent), &helper)
                .exit(at + 2, &helper, Exit::Code(0))
                .exit(end, &parent, Exit::Code(2)),
            _ => asked.exit(end, &parent, Exit::Code(0)),
        }
    }

    fn outlines(events: Vec<Event>) -> Vec<(u32, bool, String)> {
        let verdicts = verdicts(&judge(Policy::default(), ended(events)));
        verdicts
            .iter()
            .map(|it| (it.process.id.pid, it.is_bad(), format!("{} {:?}", it.ending, it.findings)))
            .collect()
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn every_bad_stop_keeps_its_verdict_and_each_other_is_kept_or_counted(
            stops in proptest::collection::vec((0..12_u8, 0..60_000_u64, 3..4_000_u64), 1..40),
            stretch in 1..150_usize,
            seals in any::<[bool; 4]>(),
        ) {
            let families = stops.into_iter().zip((10..).step_by(2));
            let mut events = families.fold(Script::new(), |script, ((kind, at, drain), pid)| family(script, kind, at, pid, drain)).0;
            events.sort_by_key(|event| event.at);
            let Observation::Start(ready) = &events[0].what else { unreachable!() };
            let header = Header::new(events[0].at, ready, &Setup::default());

            let (mut thinner, mut left, mut newest) = (Thinner::default(), vec![events[0].clone()], Vec::new());
            for (stretch, is_sealed) in events[1..].chunks(stretch).zip(seals.into_iter().cycle()) {
                let both = [&std::mem::take(&mut newest), stretch].concat();
                thinner.thin(&header, || Ok(both.iter().cloned()), |event| { newest.push(event); Ok(()) }).unwrap();
                if is_sealed {
                    left.extend(newest.drain(..).inspect(|event| thinner.follow(event)));
                }
            }
            left.append(&mut newest);
            let counted: u64 = left.iter().map(|it| if let Observation::Thinned { stops } = it.what { stops } else { 0 }).sum();
            let (whole, thinned) = (outlines(events), outlines(left));
            prop_assert!(thinned.iter().all(|it| whole.contains(it)));
            prop_assert!(whole.iter().all(|it| !it.1 || thinned.contains(it)));
            prop_assert_eq!(whole.len() as u64, thinned.len() as u64 + counted);
        }
    }
}
