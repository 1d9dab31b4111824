//! `signal-trace completions` and `signal-trace man-pages`, from the definition of the command line.

use std::{
    io::{self, Write as _},
    path::PathBuf,
};

use anyhow::{Context as _, Result};
use clap::{
    Args, Command, ValueHint,
    builder::{PossibleValuesParser, Resettable},
};
use clap_complete::Shell;

use super::definition;
use crate::judge::rules;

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
        let findings = rules::ALL.iter().map(|rule| rule.kind.name);
        let findings = PossibleValuesParser::new(findings);
        // zsh would take the first word for `CMD`, and not for a subcommand.
        let options = cli.get_arguments().filter(|argument| !argument.is_positional());
        let mut public = Command::new(NAME)
            .version(env!("CARGO_PKG_VERSION"))
            .args(options.map(|option| option.clone().requires(Resettable::Reset)))
            .subcommands(cli.get_subcommands().filter(|command| !command.is_hide_set()))
            .mut_subcommand("explain", |it| it.mut_arg("finding", |it| it.value_parser(findings)));
        clap_complete::generate(self.shell, &mut public, NAME, &mut script);
        // For bash it spells a name with a hyphen in two ways, and no subcommand would complete.
        let script = String::from_utf8(script)?.replace("signal__subcmd__trace", "signal__trace");
        io::stdout().write_all(script.as_bytes())?;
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
