//! What `watch` and `record` share: the options of a live run, and its course.

use std::{ffi::OsString, net::SocketAddr, time::Duration};

use anyhow::Result;
use clap::Args;

use super::options::{Gate, JudgingOptions, TargetOptions};
use crate::{
    capture::{Destination, Setup},
    model::{Exit, Summary, Update, time::parse_duration},
    observe::targets::Targets,
    run::live::{Command, Identity, Plan, Session, Streams},
    show::{
        self,
        metrics::{self, Endpoint, Metrics},
        streams, tui, words,
    },
};

#[derive(Args)]
pub(super) struct LiveOptions {
    /// End the run after this long
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// Record routine signals too, such as SIGCHLD and SIGPIPE
    #[arg(long)]
    all_signals: bool,
    /// Keep whole command lines, which may hold secrets
    #[arg(long)]
    args: bool,
    /// Serve Prometheus metrics on PORT, which is on loopback, or on IP:PORT
    #[arg(long, value_name = "ADDR", value_parser = metrics::parse_address)]
    metrics: Option<SocketAddr>,
    /// Run CMD as this user [default: the user who called sudo]
    #[arg(long, requires = "command")]
    user: Option<String>,
    /// Write diagnostics to stderr, the BPF programs' included; there is then no TUI
    #[arg(long, short)]
    pub verbose: bool,
    /// A command to start and watch; the run ends with it
    #[arg(last = true, value_name = "CMD")]
    pub command: Vec<OsString>,
    #[command(flatten)]
    targets: TargetOptions,
    #[command(flatten)]
    judging: JudgingOptions,
}

/// What the command that runs a session decides about it.
pub(super) struct Wiring {
    pub streams: Streams,
    pub destination: Option<Destination>,
    /// Whether the recent past is kept, to be saved on request.
    pub remember: bool,
}

impl LiveOptions {
    /// Starts a session, has `show` see it to its end, and returns the exit status.
    pub fn run(
        self,
        wiring: Wiring,
        show: impl AsyncFnOnce(&mut Session) -> Result<Summary>,
    ) -> Result<u8> {
        crate::observe::host::share_one_heap();
        streams::detach_stderr();
        if self.verbose {
            env_logger::Builder::new()
                .target(env_logger::Target::Pipe(Box::new(streams::Stderr)))
                .filter_level(log::LevelFilter::Debug)
                .filter_module("aya_obj", log::LevelFilter::Warn)
                .init();
        }
        let (gate, metrics) = (self.judging.fail_on, self.metrics);
        let plan = self.plan(wiring)?;
        super::block_on(async {
            let endpoint = metrics.map(Endpoint::bind).transpose()?;
            let mut session = Session::start(plan).await?;
            session.metrics = endpoint.map(Metrics::serve);
            let shown = show(&mut session).await;
            let status = session.finish().await?.map_or(0, Exit::status);
            let shown = shown.and_then(|summary| streams::drain_stdout().map(|()| summary));
            let verdict = Gate::status(gate, shown.map_err(|error| super::unjudged(error, gate))?)?;
            Ok(if verdict == 0 { status } else { verdict })
        })
    }

    fn plan(self, wiring: Wiring) -> Result<Plan> {
        let mut targets = self.targets.on_this_host()?;
        let mut words = self.command.into_iter();
        let command = words.next().map(|program| {
            targets.command = Targets::command(&program).command;
            let identity = Identity::choose(self.user.as_deref())?;
            anyhow::Ok(Command {
                program,
                arguments: words.collect(),
                identity,
                streams: wiring.streams,
            })
        });
        Ok(Plan {
            command: command.transpose()?,
            targets,
            setup: Setup {
                policy: self.judging.policy()?,
                all_signals: self.all_signals,
                keep_arguments: self.args,
            },
            duration: self.duration,
            destination: wiring.destination,
            remember: wiring.remember,
            clean_up: tui::restore_terminal,
        })
    }
}

/// Hands each batch of updates to `write`, until the run ends or, if it is `writing_stdout`, nobody reads that.
pub(super) async fn follow(
    session: &mut Session,
    writing_stdout: bool,
    mut write: impl FnMut(&[Update]) -> Result<()>,
) -> Result<Summary> {
    for target in &session.unmatched {
        show::notice(format_args!("{}", words::no_match_yet(target)));
    }
    let mut summary = Summary::default();
    let mut closed = std::pin::pin!(streams::closed_pipe());
    loop {
        let updates = tokio::select! {
            updates = session.next() => updates?,
            error = &mut closed, if writing_stdout => return Err(error.into()),
        };
        let Some(updates) = updates else {
            return Ok(summary);
        };
        if let Some(Update::Summary(last)) = updates.last() {
            summary = *last;
        }
        write(&updates)?;
    }
}
