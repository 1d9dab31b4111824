//! `signal-trace audit`.

use std::io::{self, Write as _};

use anyhow::{Result, ensure};
use clap::Args;

use super::options::{JudgingOptions, TargetOptions};
use crate::{observe::host, run::audit, show};

#[derive(Args)]
#[command(
    mut_arg("grace", |arg| arg.hide(true)),
    mut_arg("react", |arg| arg.hide(true)),
    mut_arg("signal", |arg| arg.help("The stop signal to judge by [default: the supervisor's, or else TERM]")),
    mut_arg("fail_on", |arg| arg.help("Exit 1 on a finding this severe, and 2 if some service could not be audited")),
)]
pub(super) struct Audit {
    /// Write one JSON object per line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    targets: TargetOptions,
    #[command(flatten)]
    judging: JudgingOptions,
}

impl Audit {
    pub fn run(self) -> Result<u8> {
        let targets = self.targets.on_this_host()?;
        let gate = self.judging.fail_on;
        let policy = self.judging.policy()?;
        let audit = super::block_on(audit::run(&targets, &policy))?;
        for target in &audit.unmatched {
            show::notice(format_args!("nothing matches {target}"));
        }
        if audit.services.is_empty() && targets.is_whole_host() {
            show::notice(format_args!("no supervisor names a service here; give --name or --pid"));
        }
        let mut out = Vec::new();
        if self.json {
            audit.write_json(host::describe(&targets)?, &mut out)?;
        } else {
            audit.write_text(&mut out)?;
        }
        io::stdout().write_all(&out).map_err(|error| super::unjudged(error, gate))?;

        let Some(gate) = gate else { return Ok(0) };
        if gate.failures(audit.summary()) > 0 {
            return Ok(1);
        }
        ensure!(!audit.services.is_empty(), "--fail-on has nothing to judge: no service was found");
        ensure!(
            audit.unreached.is_empty() && audit.services.iter().all(|audited| audited.is_readable),
            "--fail-on cannot judge: some services could not be audited"
        );
        Ok(0)
    }
}
