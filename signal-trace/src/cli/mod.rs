//! The command line.

mod audit;
mod baseline;
mod check;
mod config;
mod explain;
mod generate;
mod live;
mod look;
mod options;
mod record;
mod replay;
mod report;
mod watch;

use std::{io, process::ExitCode};

use clap::{FromArgMatches as _, Parser, Subcommand};

/// The job could not be done. Also what clap exits with on a bad option.
const FAILURE: u8 = 2;

const AFTER_HELP: &str = "\
Examples:
  sudo signal-trace                              watch the whole host
  sudo signal-trace --unit 'api-*'               watch a service across its restarts
  sudo signal-trace audit                        which services would mishandle a stop
  sudo signal-trace --json -- ./server           start a program and watch it
  sudo signal-trace record -o night.jsonl.zst    keep a capture
  signal-trace report night.jsonl.zst            its postmortem
  signal-trace explain swallowed-repeat          what a finding means, and its fix

Exit status:
  0 fine; 1 a finding at or above --fail-on; 2 the job could not be done.
  Otherwise a failing CMD passes its own status through.";

const CHECK_AFTER_HELP: &str = "\
Examples:
  sudo signal-trace check --ready-port 8080 --work 'curl -f localhost:8080/slow' \\
      -- docker run -p 8080:8080 shop/api
  sudo -E env \"PATH=$PATH\" signal-trace check --grace 30s --ready-port 8080 \\
      --work 'curl -f localhost:8080/slow' -- ./server
  sudo signal-trace check --config signal-trace.toml billing

Exit status:
  0 passed; 1 a finding at or above --fail-on, which is error by default; 2 it could not be checked.";

/// Tells why a service did not stop cleanly: the verdict, the evidence and the fix.
#[derive(Parser)]
#[command(name = "signal-trace", version, args_conflicts_with_subcommands = true, after_help = AFTER_HELP, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    watch: watch::Watch,
}

#[derive(Subcommand)]
enum Command {
    /// Watch processes stop, live (the default)
    #[command(after_help = AFTER_HELP)]
    Watch(Box<watch::Watch>),
    /// Write a capture for later, with no screen
    Record(Box<record::Record>),
    /// Show a capture as watch showed it; needs no privileges
    Replay(Box<replay::Replay>),
    /// Write the postmortem of a capture; needs no privileges
    Report(Box<report::Report>),
    /// Start a service, stop it in several ways, and pass or fail it
    #[command(after_help = CHECK_AFTER_HELP)]
    Check(Box<check::Check>),
    #[command(name = crate::run::check::REAPER, hide = true)]
    Reaper(crate::run::check::Reaper),
    #[command(name = crate::run::check::CONTAINER_KEEPER, hide = true)]
    ContainerKeeper(crate::run::check::ContainerKeeper),
    #[command(name = crate::observe::look::SUBCOMMAND, hide = true)]
    Look(look::Look),
    /// List the running services that would mishandle a stop; sends nothing
    Audit(Box<audit::Audit>),
    /// Say what a finding means, and how to fix it
    Explain(explain::Explain),
    /// Print a shell's completion script
    Completions(generate::Completions),
    /// Write the man pages
    #[command(hide = true)]
    ManPages(generate::ManPages),
}

/// The definition of the command line.
#[must_use]
pub fn definition() -> clap::Command {
    <Cli as clap::CommandFactory>::command()
}

/// Runs the command that the process's arguments name.
#[must_use]
pub fn main() -> ExitCode {
    let matches = definition().get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let outcome = match cli.command {
        None => cli.watch.run(),
        Some(Command::Watch(watch)) => watch.run(),
        Some(Command::Record(record)) => record.run(),
        Some(Command::Replay(replay)) => replay.run(),
        Some(Command::Report(report)) => report.run(),
        Some(Command::Check(check)) => {
            check.run(matches.subcommand_matches("check").unwrap_or(&matches))
        }
        Some(Command::Reaper(reaper)) => reaper.run(),
        Some(Command::ContainerKeeper(keeper)) => keeper.run(),
        Some(Command::Look(look)) => look.run(),
        Some(Command::Audit(audit)) => audit.run(),
        Some(Command::Explain(explain)) => explain.run(),
        Some(Command::Completions(completions)) => completions.run(),
        Some(Command::ManPages(pages)) => pages.run(),
    };
    let status = outcome.unwrap_or_else(|error| {
        if is_closed_pipe(&error) {
            return 0;
        }
        crate::show::notice(format_args!("{error:#}"));
        FAILURE
    });
    crate::run::live::StopSignals::release();
    crate::show::streams::finish();
    ExitCode::from(status)
}

/// One worker, so that the tool's own signals are answered while the main thread waits for an output to end.
fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

/// A closed pipe ends a run quietly, but must not let it pass a gate.
fn unjudged(error: impl Into<anyhow::Error>, gate: Option<options::Gate>) -> anyhow::Error {
    let error = error.into();
    if gate.is_some() && is_closed_pipe(&error) {
        return anyhow::anyhow!("cannot judge: the output was closed before the run ended");
    }
    error
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_definition_is_consistent() {
        super::definition().debug_assert();
    }
}
