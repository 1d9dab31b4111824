//! `signal-trace watch`.

use std::{io, path::PathBuf};

use anyhow::{Result, ensure};
use clap::Args;

use super::{
    live::{self, LiveOptions, Wiring},
    options::DisplayOptions,
};
use crate::{
    capture::{Destination, OutputFile, Owner},
    run::live::{Streams, files_of},
    show::tui,
};

#[derive(Args)]
pub(super) struct Watch {
    #[command(flatten)]
    display: DisplayOptions,
    /// Also write a capture; a name ending in .zst compresses
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Overwrite the file of --record
    #[arg(long, requires = "record")]
    force: bool,
    #[command(flatten)]
    live: LiveOptions,
}

impl Watch {
    pub fn run(self) -> Result<u8> {
        let file =
            self.record.map(|path| OutputFile { path, force: self.force, owner: Owner::caller() });
        if let Some(file) = &file {
            ensure!(
                !file.is_stdout(),
                "--record cannot share stdout; use `signal-trace record -o -`"
            );
            file.refuse_inputs(files_of(&self.live.command))?;
            file.check()?;
        }
        let destination = file.map(Destination::File);
        if self.live.verbose || !self.display.wants_tui() {
            let streams = if self.display.json { Streams::OutputToStderr } else { Streams::Shared };
            let mut lines = self.display.lines();
            let wiring = Wiring { streams, destination, remember: false };
            return self.live.run(wiring, async |session| {
                live::follow(session, true, |updates| lines.offer(updates)).await
            });
        }
        let (reader, writer) = io::pipe()?;
        let output = (!self.live.command.is_empty()).then_some(reader);
        let wiring = Wiring { streams: Streams::Piped(writer.into()), destination, remember: true };
        self.live.run(wiring, async |session| tui::run(session, output, self.display.ascii).await)
    }
}
