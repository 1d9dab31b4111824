//! The sources that the TUI can show: a live run, and a capture.

use std::path::PathBuf;

use anyhow::{Result, bail};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::mpsc,
};

use super::{
    live::Session,
    replay::{Progress, Replay},
};
use crate::{
    model::{Coverage, Name, Update},
    show::tui::{Source, State},
};

impl Source for Session {
    async fn next(&mut self) -> Result<Option<Vec<Update>>> {
        Self::next(self).await
    }

    fn state(&self) -> State {
        State::Live(self.now())
    }

    fn unmatched(&self) -> Vec<Name> {
        self.unmatched.clone()
    }

    fn quit(&mut self) {
        Self::quit(self);
    }

    fn interrupt(&mut self) {
        Self::interrupt(self);
    }

    fn save(&mut self) -> Result<PathBuf> {
        Self::save(self)
    }
}

enum Message {
    Updates(Vec<Update>),
    Done(Coverage),
}

/// A replay that is read as fast as it goes, and then stays to be browsed.
pub struct Playback {
    /// Set once all has been read.
    pub coverage: Option<Coverage>,
    messages: mpsc::Receiver<Result<Message>>,
    progress: Progress,
    signals: [Signal; 2],
    has_quit: bool,
}

impl Playback {
    pub fn start(mut replay: Replay) -> Result<Self> {
        let (sender, messages) = mpsc::channel(4);
        let progress = replay.progress.clone();
        std::thread::Builder::new().name("replay".into()).spawn(move || {
            while let Some(updates) = replay.next().transpose() {
                if sender.blocking_send(updates.map(Message::Updates)).is_err() {
                    return;
                }
            }
            let _ = sender.blocking_send(Ok(Message::Done(replay.coverage)));
        })?;
        let signals = [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
        Ok(Self { coverage: None, messages, progress, signals, has_quit: false })
    }
}

impl Source for Playback {
    async fn next(&mut self) -> Result<Option<Vec<Update>>> {
        let [interrupt, terminate] = &mut self.signals;
        tokio::select! {
            biased;
            () = std::future::ready(()), if self.has_quit => Ok(None),
            _ = interrupt.recv() => Ok(hurry_away()),
            _ = terminate.recv() => Ok(hurry_away()),
            Some(message) = self.messages.recv() => Ok(Some(match message? {
                Message::Updates(updates) => updates,
                Message::Done(coverage) => {
                    self.coverage = Some(coverage);
                    Vec::new()
                }
            })),
        }
    }

    fn state(&self) -> State {
        let (read, total) = self.progress.get();
        if self.coverage.is_some() {
            State::Read
        } else {
            State::Reading((read * 100 / total.max(1)).min(99))
        }
    }

    fn unmatched(&self) -> Vec<Name> {
        Vec::new()
    }

    fn quit(&mut self) {
        crate::spool::hurry();
        self.has_quit = true;
    }

    fn interrupt(&mut self) {
        self.quit();
    }

    fn save(&mut self) -> Result<PathBuf> {
        bail!("this is a capture already")
    }
}

/// Ends the TUI, without waiting for a terminal that has frozen.
fn hurry_away() -> Option<Vec<Update>> {
    crate::spool::hurry();
    None
}
