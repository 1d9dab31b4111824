//! The things that a scenario can do, each written as a verb and its object.

use std::error::Error;

use serde::Deserialize;

use crate::Signal;

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub enum Step {
    /// `send TERM`, `send TERM to group`, `send TERM to NAME`
    Send(Signal, Receiver),
    /// `nag TERM`: send it every 400 ms until the program is gone.
    Nag(Signal),
    /// `stranger KILL`: have it sent by a process that has had no part in the stop.
    Stranger(String),
    /// `suspend`, `suspend NAME`: stop the program, or that process, with SIGSTOP.
    Suspend(Option<String>),
    /// `type KEYS`, at its terminal or standard input.
    Type(String),
    /// `hang-up`: close its terminal.
    HangUp,
    /// `touch FILE`
    Touch(String),
    /// `limit-memory BYTES`
    LimitMemory(u64),
    /// `run COMMAND`, which must succeed.
    Run(String),
    /// `try COMMAND`, which may fail.
    Try(String),
    /// `start COMMAND`, in the background.
    Start(String),
    /// `until COMMAND`: run it until it succeeds.
    Until(String),
    /// `expect TEXT`, in the program's output.
    Expect(String),
    /// `process NAME`: wait until there is one.
    Process(String),
    /// `finding NAME`: wait for its early warning.
    Finding(String),
    /// `exit`: wait for the program's end.
    Exit,
    /// `pause DURATION`
    Pause(String),
}

pub enum Receiver {
    Main,
    Group,
    Named(String),
}

impl Step {
    pub fn default_readiness() -> Vec<Self> {
        vec![Self::Expect("ready".into())]
    }
}

impl TryFrom<String> for Step {
    type Error = Box<dyn Error>;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (verb, object) = text.split_once(' ').unwrap_or((&text, ""));
        let signal = |name| format!("SIG{name}").parse::<Signal>();
        Ok(match verb {
            "send" => match object.split_once(" to ") {
                None => Self::Send(signal(object)?, Receiver::Main),
                Some((name, "group")) => Self::Send(signal(name)?, Receiver::Group),
                Some((name, who)) => Self::Send(signal(name)?, Receiver::Named(who.into())),
            },
            "nag" => Self::Nag(signal(object)?),
            "stranger" => Self::Stranger(object.into()),
            "suspend" => Self::Suspend((!object.is_empty()).then(|| object.into())),
            "type" => Self::Type(object.into()),
            "hang-up" => Self::HangUp,
            "touch" => Self::Touch(object.into()),
            "limit-memory" => Self::LimitMemory(object.parse()?),
            "run" => Self::Run(object.into()),
            "try" => Self::Try(object.into()),
            "start" => Self::Start(object.into()),
            "until" => Self::Until(object.into()),
            "expect" => Self::Expect(object.into()),
            "process" => Self::Process(object.into()),
            "finding" => Self::Finding(object.into()),
            "exit" => Self::Exit,
            "pause" => Self::Pause(object.into()),
            _ => return Err(format!("no step is called {verb:?}").into()),
        })
    }
}
