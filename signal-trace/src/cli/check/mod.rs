//! `signal-trace check`.

mod conductor;
mod printer;

use std::{ffi::OsString, path::PathBuf, time::Duration};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use clap::{
    ArgMatches, Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use regex::bytes::Regex;
use strum::IntoEnumIterator as _;

use self::{conductor::Conductor, printer::Printer};
use super::{
    config::{Config, Service},
    options::{Gate, JudgingOptions},
};
use crate::{
    capture::{Destination, OutputFile, Owner},
    judge::{Policy, ServicePolicy},
    model::{RoundName, time::parse_duration},
    observe::host,
    run::{
        check::{Choice, Plan, Readiness, Url},
        live::files_of,
    },
    show::{
        self,
        check::{Checked, github, junit},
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
    /// The services of the config file to check [default: all that have a [service.check]]
    #[arg(value_name = "SERVICE")]
    services: Vec<String>,
    /// The service; `docker run …` and `podman run …` stand for their container
    #[arg(last = true, required_unless_present_any = ["config", "services"], value_name = "CMD")]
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

#[derive(Args, Clone)]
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

const NO_COMMAND: &str = "it has no command; give one in its [service.check], or after `--`";
const USUAL: &str = "usual";

fn choice() -> impl TypedValueParser<Value = Choice> {
    let words = [USUAL].into_iter().chain(RoundName::iter().map(<&str>::from));
    PossibleValuesParser::new(words).map(|word| {
        let round = RoundName::iter().find(|it| word.eq_ignore_ascii_case(it.into()));
        round.map_or(Choice::Usual, Choice::Round)
    })
}

impl OutputOptions {
    /// The JUnit report and the capture, which must not take the place of any of the `inputs`.
    fn files(self, inputs: &[PathBuf]) -> Result<[Option<OutputFile>; 2]> {
        let file = |path: Option<_>, force| {
            path.map(|path| OutputFile { path, force, owner: Owner::caller() })
        };
        // A test report is made anew by every run, as by any test runner.
        let (junit, record) = (file(self.junit, true), file(self.record, self.force));
        let place = |file: &Option<OutputFile>| std::path::absolute(&file.as_ref()?.path).ok();
        ensure!(
            junit.is_none() || place(&junit) != place(&record),
            "--junit and --record need a file each"
        );
        for file in junit.iter().chain(&record) {
            file.refuse_inputs(inputs.to_vec())?;
            ensure!(!file.is_stdout(), "--junit and --record need a file; stdout is taken");
            file.check()?;
        }
        Ok([junit, record])
    }
}

impl Check {
    /// `given` is what `self` was made from.
    pub fn run(self, given: &ArgMatches) -> Result<u8> {
        host::check_procfs()?;
        let (output, config) = (self.output.clone(), self.judging.config.clone());
        let printer = Printer { json: output.json };
        let plans = self.plans(given)?;
        let files = plans.iter().flat_map(|plan| {
            let lines = plan.lines().map(|(_, line)| OsString::from(line));
            files_of(&plan.command.iter().cloned().chain(lines).collect::<Vec<_>>())
        });
        let [junit, record] = output.files(&files.chain(config).collect::<Vec<_>>())?;
        let junit = junit.as_ref().map(OutputFile::create_readable).transpose()?;

        let mut conductor = Conductor::new(printer, record.map(Destination::File));
        let outcome = super::block_on(conductor.check_all(plans));
        let all = conductor.checked;
        if let Some(file) = junit {
            junit::write(&all, file).context("cannot write the JUnit report")?;
        }
        if github::is_runner() {
            printer.to_runner(&all.iter().map(github::annotations).collect::<String>());
        }
        outcome.map_err(|error| super::unjudged(error, Some(Gate::Error)))?;
        Ok(if all.iter().any(|it| it.trouble.is_some()) {
            super::FAILURE
        } else {
            u8::from(!all.iter().all(Checked::has_passed))
        })
    }

    /// A plan for the command, or for each chosen service of the config file.
    fn plans(self, given: &ArgMatches) -> Result<Vec<Plan>> {
        if self.judging.config.is_none() && self.services.is_empty() {
            return Ok(vec![self.plan(None)?]);
        }
        let config = Config::load(self.judging.config.as_deref())?;
        let services = self.choose(&config)?;
        if let [Service { policy, check: None }] = services[..] {
            return Ok(vec![self.plan(Some(policy))?]);
        }
        let plan = |service: &Service| {
            let table = service.check.as_ref().context(NO_COMMAND)?;
            table.options(given)?.plan(Some(&service.policy))
        };
        let named = |it: &Service| plan(it).with_context(|| it.policy.name.to_string());
        services.into_iter().map(named).collect()
    }

    fn choose<'a>(&self, config: &'a Config) -> Result<Vec<&'a Service>> {
        let mut chosen: Vec<&Service> = Vec::new();
        for name in &self.services {
            let service = config.service(name).map_err(|error| match self.judging.config {
                Some(_) => error,
                None => {
                    anyhow!("{error}\nA command goes after `--`, and a service needs --config.")
                }
            })?;
            if !chosen.iter().any(|it| std::ptr::eq(*it, service)) {
                chosen.push(service);
            }
        }
        if self.services.is_empty() {
            let has_a_command = |it: &&Service| it.check.is_some() || !self.command.is_empty();
            let left_out: Vec<_>;
            (chosen, left_out) = config.services.iter().partition(has_a_command);
            for Service { policy, .. } in left_out {
                show::notice(format_args!(
                    "{} is left out: it has no [service.check]",
                    policy.name
                ));
            }
        }
        match chosen.len() {
            0 => bail!("the config file has no service to check"),
            2.. if !self.command.is_empty() => bail!("name the one service that the command runs"),
            _ => Ok(chosen),
        }
    }

    fn plan(self, service: Option<&ServicePolicy>) -> Result<Plan> {
        ensure!(!self.command.is_empty(), NO_COMMAND);
        let failing = self.judging.fail_on.unwrap_or(Gate::Error).severity();
        let options = self.judging.overrides();
        let policy = match service {
            Some(service) => Policy::of_one(service, &options),
            None => Policy::default().overridden(&options),
        };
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
