//! `signal-trace completions` and `signal-trace man-pages`, from the definition of the command line.

use std::{
    io::{self, Write as _},
    path::PathBuf,
};

use anyhow::{Context as _, Result};
use clap::{Args, Command, ValueHint};
use clap_complete::Shell;

use super::definition;

const NAME: &str = env!("CARGO_PKG_NAME");

#[derive(Args)]
pub(super) struct Completions {
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<u8> {
        // The generator would offer hidden subcommands, and panic at a closed pipe.
        let (cli, mut script) = (definition(), Vec::new());
        let mut public = Command::new(NAME)
            .version(env!("CARGO_PKG_VERSION"))
            .args(cli.get_arguments())
            .subcommands(cli.get_subcommands().filter(|command| !command.is_hide_set()));
        clap_complete::generate(self.shell, &mut public, NAME, &mut script);
        io::stdout().write_all(&script)?;
        Ok(0)
    }
}

#[derive(Args)]
pub(super) struct ManPages {
    /// Where to write them, such as /usr/local/share/man/man1
    #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
    folder: PathBuf,
}

impl ManPages {
    pub fn run(self) -> Result<u8> {
        std::fs::create_dir_all(&self.folder)
            .and_then(|()| clap_mangen::generate_to(definition(), &self.folder))
            .with_context(|| format!("cannot write to {}", self.folder.display()))?;
        Ok(0)
    }
}
