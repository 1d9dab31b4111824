//! A program or a container that `check` has started, with all its processes.

use std::{
    collections::VecDeque,
    ffi::OsString,
    io::{self, Write as _},
    net::Shutdown,
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::{Child, Command},
    time::Duration,
};

use anyhow::{Context as _, Result, bail};
use signal_trace_ebpf::config::Mark;
use tokio::io::{AsyncBufReadExt as _, BufReader, Lines};

use super::{
    container::{self, Settings},
    keeper::Message,
    reaper,
};
use crate::{
    model::{Exit, Name, ProcessId},
    observe::{
        CommandOutput,
        host::{self, Member},
        kernel::Marks,
    },
    show::{self, check::quote},
};

/// The lines of output that are kept to be shown.
const LAST_LINES: usize = 12;

pub(super) struct Launch<'a> {
    pub command: &'a [OsString],
    pub user: Option<&'a str>,
    pub pid1: bool,
    /// Whether its stops are judged. The service's are, and the work's are not.
    pub watched: bool,
}

pub(super) struct Job {
    /// The program's own, or that of the container's init.
    pub pid: u32,
    pub exit: Option<Exit>,
    /// Every process of it has ended.
    pub is_over: bool,
    pub last_lines: VecDeque<Name>,
    /// Cleared when a line of output matches it.
    pub awaited: Option<regex::bytes::Regex>,
    /// Set for a container, whose processes do not descend from the keeper.
    init: Option<ProcessId>,
    keeper: Child,
    socket: UnixStream,
    messages: Lines<BufReader<tokio::net::UnixStream>>,
    output: CommandOutput,
}

impl Job {
    pub async fn start(launch: &Launch<'_>, marks: &mut Marks) -> Result<Self> {
        let mut job = Self::keeper(reaper::SUBCOMMAND, launch)?;
        // The kernel watches whatever the tool starts, and a keeper starts nothing until it is told to.
        if !launch.watched {
            marks.remove(job.keeper.id());
        }
        job.socket.write_all(&[0])?;
        match parse(job.messages.next_line().await) {
            Some(Message::Started(pid)) => job.pid = pid,
            Some(Message::Failed(why)) => bail!("{why}"),
            _ => bail!("the command's reaper died"),
        }
        Ok(job)
    }

    /// Makes the container that `command` would run. There are no `marks` before tracing has begun.
    pub async fn create(
        command: &[OsString],
        user: Option<&str>,
        marks: Option<&mut Marks>,
    ) -> Result<(Self, Settings)> {
        let launch = Launch { command, user, pid1: false, watched: false };
        let mut job = Self::keeper(container::SUBCOMMAND, &launch)?;
        if let Some(marks) = marks {
            marks.remove(job.keeper.id());
        }
        match job.order().await? {
            Some(Message::Created(settings)) => Ok((job, settings)),
            other => Err(job.failure(other).await),
        }
    }

    /// Starts a container that was [made](Self::create), and watches its processes.
    pub async fn enter(mut self, marks: &mut Marks) -> Result<Self> {
        match self.order().await? {
            Some(Message::Entered(init)) => (self.pid, self.init) = (init.pid, Some(init)),
            other => return Err(self.failure(other).await),
        }
        // The kernel watches the children of each from then on, so a second pass finds what the first raced with.
        for _ in 0..2 {
            for member in self.members() {
                marks.add(member.pid, if member.pid == self.pid { Mark::MAIN } else { 0 })?;
            }
        }
        Ok(self)
    }

    fn keeper(subcommand: &str, launch: &Launch<'_>) -> Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let (output, writer) = io::pipe()?;
        let keeper = Command::new("/proc/self/exe")
            .arg(subcommand)
            .args(launch.pid1.then_some("--pid1"))
            .args(launch.user.map(|user| format!("--user={user}")))
            .arg("--")
            .args(launch.command)
            .stdin(OwnedFd::from(theirs))
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()
            .context("cannot start a keeper for the command")?;
        socket.set_nonblocking(true)?;
        Ok(Self {
            pid: 0,
            exit: None,
            is_over: false,
            last_lines: VecDeque::new(),
            awaited: None,
            init: None,
            messages: BufReader::new(tokio::net::UnixStream::from_std(socket.try_clone()?)?)
                .lines(),
            output: CommandOutput::read(Some(output))?,
            keeper,
            socket,
        })
    }

    /// Has a container's keeper take its next step, and returns what came of that.
    async fn order(&mut self) -> Result<Option<Message>> {
        self.last_lines.clear();
        self.socket.write_all(&[0])?;
        loop {
            tokio::select! {
                line = self.messages.next_line() => return Ok(parse(line)),
                Some(lines) = self.output.next() => self.keep(lines),
            }
        }
    }

    async fn failure(self, message: Option<Message>) -> anyhow::Error {
        let why = match message {
            Some(Message::Failed(why)) => why,
            _ => "the container's keeper died".into(),
        };
        anyhow::anyhow!("{why}{}", quote("Its last output", &self.end().await))
    }

    /// Its live processes, parents before their children.
    pub fn members(&self) -> Vec<Member> {
        match self.init {
            None => host::survey(self.keeper.id()),
            Some(init) if host::is_running(init) => host::survey_from(init.pid),
            Some(_) => Vec::new(),
        }
    }

    /// The same, with what each listens on.
    pub fn listeners(&self) -> Vec<Member> {
        host::with_listeners(self.members())
    }

    /// Whether nothing of it runs. A container's keeper is over only when the engine has cleaned up.
    pub fn is_empty(&self) -> bool {
        self.is_over || self.init.is_some_and(|init| !host::is_running(init))
    }

    /// "exited 3", or "ended" where its status is not known.
    pub fn ending(&self) -> String {
        self.exit.map_or("ended".into(), |exit| exit.to_string())
    }

    /// Waits for an exit, an end or some output. Safe to cancel.
    pub async fn changed(&mut self) {
        tokio::select! {
            line = self.messages.next_line(), if !self.is_over => self.hear(parse(line)),
            Some(lines) = self.output.next() => self.keep(lines),
            else => std::future::pending().await,
        }
    }

    fn hear(&mut self, message: Option<Message>) {
        match message {
            Some(Message::Exited(status)) => self.exit = Some(Exit::from_wait_status(status)),
            Some(Message::Failed(why)) => show::notice(format_args!("{why}")),
            _ => self.is_over = true,
        }
    }

    fn keep(&mut self, lines: Vec<Name>) {
        self.awaited
            .take_if(|awaited| lines.iter().any(|line| awaited.is_match(line.raw().as_bytes())));
        self.last_lines.extend(lines);
        self.last_lines.drain(..self.last_lines.len().saturating_sub(LAST_LINES));
    }

    /// Kills what is left of it, and returns its last output.
    pub async fn end(mut self) -> Vec<Name> {
        /// Only a process that escaped with the pipe keeps it open now.
        const LAST_WORDS: Duration = Duration::from_millis(500);
        let _ = self.socket.shutdown(Shutdown::Write);
        while !self.is_over {
            self.changed().await;
        }
        let rest = async {
            while let Some(lines) = self.output.next().await {
                self.keep(lines);
            }
        };
        let _ = tokio::time::timeout(LAST_WORDS, rest).await;
        std::mem::take(&mut self.last_lines).into()
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // An engine may not let a container go while its output waits to be read.
        self.output.discard();
        let _ = self.socket.shutdown(Shutdown::Write);
        let _ = self.keeper.wait();
        for line in io::BufRead::lines(io::BufReader::new(&self.socket)).map_while(Result::ok) {
            if let Some(Message::Failed(why)) = parse(Ok(Some(line))) {
                show::notice(format_args!("{why}"));
            }
        }
    }
}

fn parse(line: io::Result<Option<String>>) -> Option<Message> {
    serde_json::from_str(&line.ok()??).ok()
}
