//! `signal-trace record`.

use std::{io::Write as _, path::PathBuf};

use anyhow::{Result, ensure};
use clap::Args;

use super::live::{self, LiveOptions, Wiring};
use crate::{
    capture::{Destination, Folder, OutputFile, Owner, SMALLEST_KEEP},
    model::Update,
    run::live::{Streams, files_of},
    show::{self, Recap, words},
};

#[derive(Args)]
pub(super) struct Record {
    /// The capture; a name ending in .zst compresses, and - is stdout
    #[arg(long, short, value_name = "FILE|DIR")]
    output: PathBuf,
    /// Be a flight recorder: keep rotating segments in DIR, within this size, such as 100M
    #[arg(long, value_name = "SIZE", value_parser = size)]
    keep: Option<u64>,
    /// Overwrite FILE
    #[arg(long, conflicts_with = "keep")]
    force: bool,
    #[command(flatten)]
    live: LiveOptions,
}

impl Record {
    pub fn run(self) -> Result<u8> {
        let file = OutputFile { path: self.output, force: self.force, owner: Owner::caller() };
        let (to_stdout, path) = (file.is_stdout(), file.path.display().to_string());
        let destination = if let Some(keep) = self.keep {
            ensure!(
                !to_stdout && (file.path.is_dir() || !file.path.exists()),
                "--keep needs a folder, and {path} is not one"
            );
            Destination::Folder(Folder {
                path: file.path,
                keep,
                owner: file.owner,
                say: show::notice,
            })
        } else {
            ensure!(
                !file.path.is_dir() && !path.ends_with('/'),
                "{path} is a folder; add --keep SIZE for a flight recorder, or name a file"
            );
            file.refuse_inputs(files_of(&self.live.command))?;
            file.check()?;
            Destination::File(file)
        };
        let streams = if to_stdout { Streams::OutputToStderr } else { Streams::Shared };
        let mut recap = Recap::default();
        let tell = |updates: &[Update]| {
            for update in updates {
                match update {
                    Update::Ready { ready, .. } => {
                        show::notice(format_args!("ready: recording {} to {path}", ready.watching));
                    }
                    Update::Unreached { supervisor, reason, .. } => {
                        show::notice(format_args!(
                            "{}",
                            words::unreached(*supervisor, Some(reason))
                        ));
                    }
                    Update::Stop(verdict) => recap.add(verdict),
                    Update::Summary(summary) => {
                        _ = show::streams::Stderr.write_all(recap.text(*summary).as_bytes());
                    }
                    _ => {}
                }
            }
            Ok(())
        };
        let wiring = Wiring { streams, destination: Some(destination), remember: false };
        self.live.run(wiring, async |session| live::follow(session, to_stdout, tell).await)
    }
}

fn size(text: &str) -> Result<u64, String> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text.trim());
    match bytes.map_err(|_| "not a size; write it like 500K, 100M or 1GiB")? {
        ..SMALLEST_KEEP => Err(format!("must be at least {}K", SMALLEST_KEEP >> 10)),
        bytes => Ok(bytes),
    }
}
