//! `signal-trace explain`.

use std::io::{self, Write as _};

use anyhow::Result;
use clap::Args;

use crate::{
    judge::rules::{self, Registered},
    model::Runtime,
    show::explain,
};

#[derive(Args)]
pub(super) struct Explain {
    /// With none, they are all listed
    #[arg(value_parser = rules::named)]
    finding: Option<&'static Registered>,
    /// Show the fix for this runtime only
    #[arg(long, ignore_case = true, requires = "finding")]
    runtime: Option<Runtime>,
}

impl Explain {
    pub fn run(self) -> Result<u8> {
        let text = self
            .finding
            .map_or_else(explain::list, |finding| explain::finding(finding, self.runtime));
        io::stdout().write_all(text.as_bytes())?;
        Ok(0)
    }
}
