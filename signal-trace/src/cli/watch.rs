//! `signal-trace watch`.

use std::{
    ffi::OsString,
    io::{self, IsTerminal as _},
    path::Path,
    time::Duration,
};

use anyhow::Result;
use clap::Args;

use super::{
    is_closed_pipe,
    options::{JudgingOptions, TargetOptions},
};
use crate::{
    host,
    live::{Command, Identity, Plan, Session, Streams},
    model::{Exit, Summary, Update, time::parse_duration},
    output::{self, Lines},
    tui,
};

#[derive(Args)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub(super) struct Watch {
    /// Write one JSON object per line
    #[arg(long, conflicts_with = "plain")]
    json: bool,
    /// Write one line per event, also on a terminal
    #[arg(long)]
    plain: bool,
    /// Draw the TUI in ASCII alone
    #[arg(long)]
    ascii: bool,
    /// End the run after this long
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// Record routine signals too, such as SIGCHLD and SIGPIPE
    #[arg(long)]
    all_signals: bool,
    /// Show whole command lines, which may hold secrets
    #[arg(long)]
    args: bool,
    /// Run CMD as this user [default: the user who called sudo]
    #[arg(long, requires = "command")]
    user: Option<String>,
    /// Write diagnostics to stderr, the BPF programs' included; implies lines, not the TUI
    #[arg(long, short)]
    verbose: bool,
    /// A command to start and watch; the run ends with it
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    targets: TargetOptions,
    #[command(flatten)]
    judging: JudgingOptions,
}

impl Watch {
    pub fn run(self) -> Result<u8> {
        if self.verbose {
            env_logger::Builder::new()
                .filter_level(log::LevelFilter::Debug)
                .filter_module("aya_obj", log::LevelFilter::Warn)
                .init();
        }
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()?;
        let outcome = runtime.block_on(self.watch());
        runtime.shutdown_background();
        outcome
    }

    fn wants_tui(&self) -> bool {
        let dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        let has_keyboard = io::stdin().is_terminal() || std::fs::File::open("/dev/tty").is_ok();
        has_keyboard
            && !(self.json || self.plain || self.verbose || dumb)
            && io::stdout().is_terminal()
    }

    async fn watch(self) -> Result<u8> {
        host::check_procfs()?;
        let tui = self.wants_tui();
        let mut command_output = None;
        let command = match self.command.split_first() {
            None => None,
            Some((program, arguments)) => Some(Command {
                program: program.clone(),
                arguments: arguments.to_vec(),
                identity: Identity::choose(self.user.as_deref())?,
                streams: if tui {
                    let (reader, writer) = io::pipe()?;
                    command_output = Some(reader);
                    Streams::Piped(writer.into())
                } else if self.json {
                    Streams::OutputToStderr
                } else {
                    Streams::Shared
                },
            }),
        };
        let program = self
            .command
            .first()
            .map(|program| Path::new(program).file_name().unwrap_or(program));
        let gate = self.judging.fail_on;
        let mut session = Session::start(Plan {
            targets: self
                .targets
                .resolve(program.map(|name| name.to_string_lossy().into_owned()))?,
            command,
            rules: self.judging.rules(),
            duration: self.duration,
            all_signals: self.all_signals,
            keep_arguments: self.args,
            clean_up: tui::restore_terminal,
        })?;

        let shown = if tui {
            tui::run(&mut session, command_output, self.ascii).await
        } else {
            print(
                &mut session,
                if self.json {
                    Lines::json()
                } else {
                    Lines::plain()
                },
            )
            .await
        };
        let status = session.finish().await.map_or(0, Exit::status);
        match (shown, gate) {
            (Err(error), Some(_)) if is_closed_pipe(&error) => {
                anyhow::bail!("--fail-on cannot judge: the output was closed before the run ended")
            }
            (Ok(summary), Some(gate)) if !gate.passes(summary)? => Ok(1),
            (shown, _) => shown.map(|_| status),
        }
    }
}

async fn print(session: &mut Session, mut lines: Lines) -> Result<Summary> {
    for target in &session.unmatched {
        output::notice(format_args!("{}", output::words::no_match_yet(target)));
    }
    let mut summary = Summary::default();
    let closed = output::closed_pipe();
    tokio::pin!(closed);
    loop {
        let updates = tokio::select! {
            updates = session.next() => updates?,
            error = &mut closed => return Err(error.into()),
        };
        let Some(updates) = updates else {
            return Ok(summary);
        };
        if let Some(Update::Summary(last)) = updates.last() {
            summary = *last;
        }
        lines.write(&updates)?;
    }
}
