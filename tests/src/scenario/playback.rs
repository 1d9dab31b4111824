//! Playing a scenario.

use std::os::unix::fs::chown;

use super::{
    CAPTURE, Place, Scenario, Target,
    step::{Receiver, Step},
};
use crate::{
    Cgroup, Lab, Launch, NOBODY, Process, Report, Signal, Trace, pause, process::suspend, programs,
    send, until,
};

impl Scenario {
    /// A lab with the scenario's files and programs in it.
    pub(super) fn furnish(&self) -> Lab {
        let lab = Lab::open();
        lab.link(programs::tokio_server(), "tokio-server");
        if self.run.contains("go-server") {
            lab.link(programs::go_server(), "go-server");
        }
        if self.unprivileged {
            chown(lab.directory(), Some(NOBODY), Some(NOBODY)).expect("a new owner");
        }
        for (name, text) in &self.files {
            lab.write(name, &expand(&lab, text));
        }
        for line in &self.setup {
            self.command(&lab, line).finish().success();
        }
        lab
    }

    fn command<'a>(&self, lab: &'a Lab, line: &str) -> Launch<'a> {
        let launch = lab.command(&expand(lab, line));
        if self.unprivileged { launch.user(NOBODY) } else { launch }
    }
}

fn expand(lab: &Lab, text: &str) -> String {
    text.replace("$LAB", &lab.directory().to_string_lossy())
}

/// A scenario's processes, while it plays.
pub struct Playback<'a> {
    scenario: &'a Scenario,
    lab: &'a Lab,
    trace: Option<Trace>,
    /// The program, unless the tool runs it.
    program: Option<Process>,
    stranger: Option<Process>,
    background: Vec<Process>,
    memory: Option<Cgroup>,
}

impl<'a> Playback<'a> {
    /// Starts the program and the tool, and waits until both are ready.
    pub fn start(scenario: &'a Scenario, lab: &'a Lab) -> Self {
        let has_stranger = scenario.steps.iter().any(|step| matches!(step, Step::Stranger(_)));
        let mut playback = Self {
            scenario,
            lab,
            trace: None,
            program: None,
            stranger: has_stranger.then(|| lab.command("sh").spawn()),
            background: Vec::new(),
            memory: None,
        };
        let (run, options) = (&scenario.run, format!("--record {CAPTURE} {}", scenario.options));
        let placed = |launch: Launch<'a>| match scenario.place {
            Place::Session => launch,
            Place::Pid1 => launch.pid1(),
            Place::Terminal => launch.on_terminal(80, 24),
        };
        if scenario.target == Target::Command {
            playback.trace = Some(placed(lab.tool(&format!("{options} -- {run}"))).trace());
        } else {
            playback.program = Some(placed(scenario.command(lab, run)).spawn());
        }
        scenario.ready.iter().for_each(|step| playback.perform(step));
        let target = match scenario.target {
            Target::Pid => format!("--pid {}", playback.main()),
            Target::Cgroup => format!("--cgroup {}", lab.cgroup().path().display()),
            Target::Command => return playback,
        };
        playback.trace = Some(lab.watch(&format!("{options} {target}")));
        playback
    }

    pub fn perform(&mut self, step: &Step) {
        let (scenario, lab) = (self.scenario, self.lab);
        let command = |line| scenario.command(lab, line);
        match step {
            Step::Send(signal, Receiver::Main) => self.program().signal(*signal),
            Step::Send(signal, Receiver::Group) => self.program().signal_group(*signal),
            Step::Send(signal, Receiver::Named(name)) => send(*signal, lab.pid_of(name)),
            Step::Nag(signal) => until("the program to go", || {
                self.program().signal(*signal);
                pause("390ms");
                self.program().ended().is_some()
            }),
            Step::Stranger(signal) => {
                let line = format!("kill -{signal} {}\n", self.main());
                self.stranger.as_mut().expect("a stranger").type_in(&line);
            }
            Step::Suspend(None) => self.program().suspend(),
            Step::Suspend(Some(name)) => suspend(lab.pid_of(name)),
            Step::Type(keys) => self.program().type_in(keys),
            Step::HangUp => self.program().hang_up(),
            Step::Touch(file) => drop(lab.write(file, "")),
            Step::LimitMemory(bytes) => {
                let main = self.main();
                self.memory.insert(Cgroup::with_memory_limit(*bytes)).admit(main);
            }
            Step::Run(line) => drop(command(line).finish().success()),
            Step::Try(line) => drop(command(line).finish()),
            Step::Start(line) => self.background.push(command(line).spawn()),
            Step::Until(line) => until(line, || command(line).spawn().wait().success()),
            Step::Expect(text) => self.program().expect(text),
            Step::Process(name) => drop(lab.pid_of(name)),
            Step::Finding(name) => drop(self.trace().finding(name)),
            Step::Exit => drop(self.program().wait()),
            Step::Pause(duration) => pause(duration),
        }
    }

    pub fn main(&mut self) -> i32 {
        self.program().pid()
    }

    pub fn trace(&mut self) -> &mut Trace {
        self.trace.as_mut().expect("the tool has started")
    }

    /// Ends the tool's run, unless the end of its `CMD` does.
    pub fn finish(mut self) -> Report {
        let trace = self.trace.take().expect("the tool has started");
        if self.scenario.target != Target::Command {
            trace.tool.signal(Signal::SIGINT);
        }
        trace.ends_with(self.scenario.status)
    }

    /// The program, or the tool that stands in front of it.
    fn program(&mut self) -> &mut Process {
        let tool = self.trace.as_mut().map(|trace| &mut trace.tool);
        self.program.as_mut().or(tool).expect("one of them has started")
    }
}
