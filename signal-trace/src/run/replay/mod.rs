//! Judges captures again: the same engine, fed from files.

mod clocks;
mod inputs;
mod narrow;
mod parts;
mod pieces;
mod recordings;
mod run;
#[cfg(test)]
mod tests;
mod unmatched;

use std::{cmp::Reverse, path::PathBuf, sync::Arc};

use anyhow::Result;

use self::{inputs::Input, recordings::Recording, run::Run, unmatched::UnmatchedServices};
pub use self::{
    narrow::{Boot, Scope},
    parts::Progress,
};
use crate::{
    judge::Overrides,
    model::{Coverage, Name, Summary, Update},
};

pub struct Replay {
    pub progress: Progress,
    /// Complete once the last update has been taken.
    pub coverage: Coverage,
    /// They wait for the first update to be asked for, since a pipe may be slow to end.
    inputs: Option<Vec<Input>>,
    /// The latest first.
    waiting: Vec<Recording>,
    open: Vec<Run>,
    unmatched: UnmatchedServices,
    overrides: Overrides,
    scope: Scope,
    several_runs: bool,
    several_hosts: bool,
    last_id: u64,
    /// `None` once it has been given out.
    summary: Option<Summary>,
}

impl Replay {
    /// Reads each file's header, so that a file which is no capture is refused before any output.
    pub fn open(paths: &[PathBuf], overrides: Overrides, scope: Scope) -> Result<Self> {
        let mut coverage = Coverage::default();
        Ok(Self {
            inputs: Some(inputs::find(paths, &mut coverage.notices)?),
            several_runs: false,
            several_hosts: false,
            progress: Progress::default(),
            coverage,
            waiting: Vec::new(),
            open: Vec::new(),
            unmatched: UnmatchedServices::of(&overrides),
            overrides,
            scope,
            last_id: 0,
            summary: Some(Summary::default()),
        })
    }

    /// Other captures, to be judged as these are. Only these speak of the services that did not stop.
    pub fn beside(&self, paths: &[PathBuf], scope: Scope) -> Result<Self> {
        let other = Self::open(paths, self.overrides.clone(), scope)?;
        Ok(Self { unmatched: UnmatchedServices::default(), ..other })
    }

    /// Finds the recordings in the inputs, and lines up those of the boot that was asked for.
    fn line_up(&mut self, inputs: Vec<Input>) -> Result<()> {
        let notices = &mut self.coverage.notices;
        let mut waiting = recordings::gather(parts::of(inputs)?);
        clocks::correct(&mut waiting, notices);
        let boots = clocks::boots(&waiting, notices);
        if let Some(boot) = &self.scope.boot {
            boot.select(&mut waiting, &boots, notices)?;
        }
        waiting.sort_by_key(|recording| Reverse(recording.header().time));
        self.progress.expect(waiting.iter().map(Recording::size).sum());
        self.several_runs = waiting.len() > 1;
        self.several_hosts = waiting.iter().any(|it| it.header().host != waiting[0].header().host);
        self.waiting = waiting;
        Ok(())
    }

    /// The next updates of all the runs, merged by wall clock, or `None` after the summary.
    pub fn next(&mut self) -> Result<Option<Vec<Update>>> {
        if let Some(inputs) = self.inputs.take() {
            self.line_up(inputs)?;
        }
        let mut updates = Vec::new();
        while updates.is_empty() {
            let mut times: Vec<_> = self.open.iter_mut().map(Run::next_time).zip(0..).collect();
            times.sort_unstable();
            let next_start =
                self.waiting.last().map(|recording| recording.header().time.as_microsecond());
            match times.first() {
                Some(&(time, index)) if next_start.is_none_or(|start| time < start) => {
                    let until =
                        times.get(1).map(|(time, _)| *time).into_iter().chain(next_start).min();
                    self.advance(index, until.unwrap_or(i64::MAX), &mut updates)?;
                    // Its reader has progress to show, if nothing else.
                    if self.scope.verdicts_only {
                        break;
                    }
                }
                _ => match self.waiting.pop() {
                    Some(recording) => self.open.push(Run::start(
                        recording,
                        &self.progress,
                        &self.overrides,
                        &self.scope,
                        &mut self.coverage.notices,
                    )?),
                    None => return Ok(self.finish()),
                },
            }
        }
        Ok(Some(updates))
    }

    /// The last update, once.
    fn finish(&mut self) -> Option<Vec<Update>> {
        let summary = self.summary.take()?;
        self.coverage.notices.extend(self.unmatched.notice());
        Some(vec![Update::Summary(summary)])
    }

    fn advance(&mut self, index: usize, until: i64, updates: &mut Vec<Update>) -> Result<()> {
        let mut new = self.open[index].advance(until, &self.scope, &mut self.coverage.notices)?;
        for update in &mut new {
            self.label(index, update);
            if let Update::Stop(verdict) = update {
                self.unmatched.note_stop_of(&verdict.process);
            }
        }
        updates.append(&mut new);
        if self.open[index].has_ended() {
            let period = self.open.swap_remove(index).close(&mut self.coverage.notices);
            self.coverage.periods.push(period);
        }
        Ok(())
    }

    /// Counts an update, numbers stops across the runs, and names hosts where there are several.
    fn label(&mut self, index: usize, update: &mut Update) {
        let run = &mut self.open[index];
        let host: Option<Name> = self.several_hosts.then(|| run.host().clone());
        let mut number = |id: u64| {
            *run.numbers.entry(id).or_insert_with(|| {
                let number = if self.several_runs { self.last_id + 1 } else { id };
                self.last_id = self.last_id.max(number);
                number
            })
        };
        match update {
            Update::Withdrawn(id) => *id = number(*id),
            Update::Signal(line) => line.to.host = host,
            Update::Finding(alert) => (alert.stop, alert.process.host) = (number(alert.stop), host),
            Update::Progress(verdict) | Update::Stop(verdict) => {
                let verdict = Arc::make_mut(verdict);
                (verdict.id, verdict.process.host) = (number(verdict.id), host);
            }
            _ => {}
        }
        if let Some(summary) = &mut self.summary {
            summary.add(update);
        }
    }
}
