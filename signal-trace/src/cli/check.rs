//! `signal-trace check`.

use std::{
    ffi::OsString,
    io::{self, Write as _},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context as _, Result, bail, ensure};
use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use regex::bytes::Regex;
use strum::IntoEnumIterator as _;

use super::options::{Gate, JudgingOptions};
use crate::{
    capture::{Destination, OutputFile, Owner},
    judge::{Policy, SCHEMA},
    model::{Round, RoundName, Update, time::parse_duration},
    observe::host,
    run::{
        check::{self, Choice, Plan, Readiness, Url},
        live::{StopSignals, files_of},
    },
    show::{
        self,
        check::{github, has_passed, json, junit, text},
    },
};

#[derive(Args)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub(super) struct Check {
    /// Run the service as PID 1 of a new pid namespace, as in a container
    #[arg(long)]
    pid1: bool,
    /// Signal the whole tree, as systemd does, and not the main process alone
    #[arg(long)]
    group: bool,
    /// Run the commands as this user [default: the user who called sudo]
    #[arg(long)]
    user: Option<String>,
    /// Keep whole command lines, which may hold secrets
    #[arg(long)]
    args: bool,
    /// The service; `docker run …` and `podman run …` stand for their container
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
    /// The rounds to play, with `stop` where they are measured against it
    #[arg(long, value_name = "ROUND", value_delimiter = ',', value_parser = choice(), ignore_case = true, default_value = USUAL, help_heading = "Rounds")]
    rounds: Vec<Choice>,
    /// A shell command that is in flight at the signal and must exit 0, such as a slow curl; repeats
    #[arg(long, value_name = "CMD", help_heading = "Rounds")]
    work: Vec<String>,
    /// How long before the signal the work starts
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "200ms", help_heading = "Rounds")]
    work_delay: Duration,
    /// Keep a stream of HTTP requests going to this URL, none of which may fail
    #[arg(long, value_name = "URL", help_heading = "Rounds")]
    load: Option<Url>,
    /// How long after the signal the load goes on being sent, as by a balancer that has yet to hear
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = "Rounds")]
    lag: Option<Duration>,
    /// Work that never finishes; adds the round `budget`
    #[arg(long, value_name = "CMD", help_heading = "Rounds")]
    stuck_work: Option<String>,
    /// Add the round `reload`
    #[arg(long, help_heading = "Rounds")]
    reload: bool,
    /// A shell command that breaks the configuration between the two reloads; implies --reload
    #[arg(long, value_name = "CMD", help_heading = "Rounds")]
    break_config: Option<String>,
    #[command(flatten)]
    ready: ReadyOptions,
    #[command(flatten)]
    output: OutputOptions,
    #[command(flatten)]
    judging: JudgingOptions,
}

#[derive(Args)]
#[command(
    next_help_heading = "Readiness (all that are given must hold; with none, the service has to settle)"
)]
struct ReadyOptions {
    /// It listens on this TCP port
    #[arg(long = "ready-port", value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
    /// A line of its output matches this
    #[arg(long = "ready-log", value_name = "REGEX")]
    log: Option<Regex>,
    /// This shell command exits 0
    #[arg(long = "ready-cmd", value_name = "CMD")]
    probe: Option<String>,
    /// This long has passed
    #[arg(long = "ready-delay", value_name = "DURATION", value_parser = parse_duration)]
    delay: Option<Duration>,
    /// Give up after this long
    #[arg(long = "ready-timeout", value_name = "DURATION", value_parser = parse_duration, default_value = "60s")]
    timeout: Duration,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
struct OutputOptions {
    /// Write one JSON object per line
    #[arg(long)]
    json: bool,
    /// Also write a JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Also write a capture of every round
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Overwrite the file of --record
    #[arg(long)]
    force: bool,
}

const USUAL: &str = "usual";

fn choice() -> impl TypedValueParser<Value = Choice> {
    let words = [USUAL].into_iter().chain(RoundName::iter().map(<&str>::from));
    PossibleValuesParser::new(words).map(|word| {
        let round = RoundName::iter().find(|it| word.eq_ignore_ascii_case(it.into()));
        round.map_or(Choice::Usual, Choice::Round)
    })
}

impl Check {
    pub fn run(self) -> Result<u8> {
        let owner = Owner::caller();
        // A test report is made anew by every run, as by any test runner.
        let junit = self.output.junit.clone().map(|path| OutputFile { path, force: true, owner });
        let record = self.output.record.clone().map(|path| OutputFile {
            path,
            force: self.output.force,
            owner,
        });
        let (printer, plan) = (Printer { json: self.output.json }, self.plan()?);
        let lines = plan.lines().map(|(_, line)| OsString::from(line));
        let words: Vec<_> = plan.command.iter().cloned().chain(lines).collect();
        let place = |file: &Option<OutputFile>| std::path::absolute(&file.as_ref()?.path).ok();
        ensure!(
            junit.is_none() || place(&junit) != place(&record),
            "--junit and --record need a file each"
        );
        for file in junit.iter().chain(&record) {
            file.refuse_inputs(files_of(&words))?;
            ensure!(!file.is_stdout(), "--junit and --record need a file; stdout is taken");
            file.check()?;
        }
        let junit = junit.as_ref().map(OutputFile::create_readable).transpose()?;
        let service = check::name_of(&plan.command).to_string();

        let mut rounds = Vec::new();
        let outcome = super::block_on(conduct(
            plan,
            record.map(Destination::File),
            printer,
            &service,
            &mut rounds,
        ));
        let trouble = outcome.as_ref().err().map(|error| format!("{error:#}"));
        if let Some(file) = junit {
            junit::write(&service, &rounds, trouble.as_deref(), file)
                .context("cannot write the JUnit report")?;
        }
        if github::is_runner() {
            let trouble = trouble.iter().map(|trouble| {
                github::annotation("error", "signal-trace could not check", trouble)
            });
            printer.to_runner(&trouble.chain([github::annotations(&rounds)]).collect::<String>());
            if let Err(error) = &outcome {
                printer.to_runner(&github::inert(&format!("signal-trace: {error:#}\n")));
                return Ok(super::FAILURE);
            }
        }
        outcome
            .map_err(|error| super::unjudged(error, Some(Gate::Error)))
            .map(|()| u8::from(!has_passed(&rounds)))
    }

    fn plan(self) -> Result<Plan> {
        host::check_procfs()?;
        let failing = self.judging.fail_on.unwrap_or(Gate::Error).severity();
        let policy = Policy::default().overridden(&self.judging.overrides());
        ensure!(self.lag.is_none() || self.load.is_some(), "--lag needs --load");
        let ReadyOptions { port, log, probe, delay, timeout } = self.ready;
        let plan = Plan {
            command: self.command,
            user: self.user,
            policy,
            failing,
            readiness: Readiness { port, log, command: probe, delay, timeout },
            chosen: self.rounds,
            work: self.work,
            load: self.load,
            lag: self.lag.unwrap_or_default(),
            work_delay: self.work_delay,
            stuck_work: self.stuck_work,
            reload: self.reload || self.break_config.is_some(),
            break_config: self.break_config,
            pid1: self.pid1,
            group: self.group,
            keep_arguments: self.args,
        };
        plan.validate().map(|()| plan)
    }
}

/// Plays the rounds, and prints each as it ends.
async fn conduct(
    plan: Plan,
    destination: Option<Destination>,
    printer: Printer,
    service: &str,
    rounds: &mut Vec<Round>,
) -> Result<()> {
    let mut signals = StopSignals::catch()?;
    let mut check = tokio::select! {
        check = check::Check::attach(plan, destination) => check?,
        signal = signals.next() => bail!("{signal} ended the check"),
    };
    printer.json(|out| {
        crate::model::json::write_line(
            &Update::Ready { schema: SCHEMA, ready: check.host().clone() },
            out,
        )
    })?;
    for name in check.plan.rounds() {
        let played = tokio::select! {
            round = check.round(name) => round,
            signal = signals.next() => Err(anyhow::anyhow!("{signal} ended the check in round {name}")),
        };
        let round = played.inspect_err(|_| _ = check.finish())?;
        if let Some(ready) = check.ready.as_ref().filter(|_| rounds.is_empty()) {
            printer.text(&format!("{service} was {ready}\n"))?;
        }
        printer.text(&text::round(&round, rounds))?;
        printer.json(|out| json::round(&round, out))?;
        rounds.push(round);
    }
    check.finish()?;
    if let Some(doubt) = Gate::doubt(check.summary, has_passed(rounds)) {
        bail!("cannot judge: {doubt}");
    }
    printer.text(&(text::verdict(rounds, check.summary) + "\n"))?;
    printer.json(|out| json::summary(rounds, check.summary, out))?;
    if github::is_runner()
        && let Err(error) = github::write_summary(service, rounds, check.summary)
    {
        show::notice(format_args!("cannot write the step summary: {error}"));
    }
    Ok(())
}

/// Writes either the text or the JSON to stdout.
#[derive(Clone, Copy)]
struct Printer {
    json: bool,
}

impl Printer {
    fn text(self, text: &str) -> io::Result<()> {
        match text {
            _ if self.json => Ok(()),
            // The runner looks for `::` at the start of a line, and for `##[` anywhere in it.
            _ if github::is_runner() && (text.contains("::") || text.contains("##[")) => {
                io::stdout().write_all(github::inert(text).as_bytes())
            }
            _ => io::stdout().write_all(text.as_bytes()),
        }
    }

    fn json(self, write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> io::Result<()> {
        let mut lines = Vec::new();
        write(&mut lines)?;
        if github::is_runner() {
            lines = String::from_utf8_lossy(&lines).replace("##[", "#\\u0023[").into_bytes();
        }
        if self.json { io::stdout().write_all(&lines) } else { Ok(()) }
    }

    /// The runner reads stderr too, which keeps the JSON pure.
    fn to_runner(self, commands: &str) {
        let _ = if self.json {
            io::stderr().write_all(commands.as_bytes())
        } else {
            io::stdout().write_all(commands.as_bytes())
        };
    }
}
