//! Where a live run's events go besides the engine.

use std::path::PathBuf;

use anyhow::{Context as _, Result};

use crate::{
    capture::{OutputFile, Owner, Recent, Recorder, Sorter},
    judge::Engine,
    model::{Event, Moment},
};

#[derive(Default)]
pub struct Recorders {
    pub recorder: Option<Recorder>,
    pub recent: Option<Recent>,
    sorter: Sorter,
}

impl Recorders {
    /// Call it before the engine handles the event.
    pub fn write(&mut self, event: &Event, engine: &Engine) -> Result<()> {
        if self.recorder.is_none() && self.recent.is_none() {
            return Ok(());
        }
        let stream = self.sorter.stream(event, engine.concerns_a_stop(event));
        if let Some(recent) = &mut self.recent {
            recent.push(event, stream)?;
        }
        if let Some(recorder) = &mut self.recorder {
            recorder.write(event, stream);
        }
        Ok(())
    }

    pub fn due(&self) -> Option<Moment> {
        self.recorder.as_ref().map(Recorder::due)
    }

    pub fn tend(&mut self, now: Moment, engine: &Engine) -> Result<()> {
        self.recorder
            .as_mut()
            .map_or(Ok(()), |recorder| recorder.tend(now, || engine.has_open_stops()))
    }

    pub fn finish(&mut self) -> Result<()> {
        self.recorder.take().map_or(Ok(()), Recorder::finish)
    }

    /// Saves the recent past in the working directory, under a name that is free.
    pub fn save(&self) -> Result<PathBuf> {
        let recent = self.recent.as_ref().context("no history is kept")?;
        let stem = jiff::ZonedDateTime::now().strftime("signal-trace-%Y%m%d-%H%M%S").to_string();
        let names = [String::new()].into_iter().chain((2..100).map(|copy| format!("-{copy}")));
        let path = names
            .map(|copy| PathBuf::from(format!("{stem}{copy}.jsonl")))
            .find(|path| !path.exists());
        let output = OutputFile {
            path: path.context("no name is free")?,
            force: false,
            owner: Owner::caller(),
        };
        let Err(error) = recent.save(&output) else {
            return Ok(output.path);
        };
        // A part of a capture still opens, but an empty file would only be taken for one.
        if output.path.metadata().is_ok_and(|it| it.len() == 0) {
            std::fs::remove_file(&output.path)?;
            anyhow::bail!("{}", error.root_cause());
        }
        Err(error)
    }
}
