//! A program that `check` has started, with all its descendants.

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
use tokio::io::{AsyncBufReadExt as _, BufReader, Lines};

use super::reaper::{self, Message};
use crate::{
    model::{Exit, Name},
    observe::{CommandOutput, kernel::Marks},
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
    /// The program's own.
    pub pid: u32,
    pub exit: Option<Exit>,
    /// Every process of it has ended.
    pub is_over: bool,
    pub last_lines: VecDeque<Name>,
    /// Cleared when a line of output matches it.
    pub awaited: Option<regex::bytes::Regex>,
    reaper: Child,
    socket: UnixStream,
    messages: Lines<BufReader<tokio::net::UnixStream>>,
    output: CommandOutput,
}

impl Job {
    pub async fn start(launch: &Launch<'_>, marks: &mut Marks) -> Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let (output, writer) = io::pipe()?;
        let reaper = Command::new("/proc/self/exe")
            .arg(reaper::SUBCOMMAND)
            .args(launch.pid1.then_some("--pid1"))
            .args(launch.user.map(|user| format!("--user={user}")))
            .arg("--")
            .args(launch.command)
            .stdin(OwnedFd::from(theirs))
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()
            .context("cannot start a reaper for the command")?;
        socket.set_nonblocking(true)?;
        let mut job = Self {
            pid: 0,
            exit: None,
            is_over: false,
            last_lines: VecDeque::new(),
            awaited: None,
            messages: BufReader::new(tokio::net::UnixStream::from_std(socket.try_clone()?)?)
                .lines(),
            output: CommandOutput::read(Some(output))?,
            reaper,
            socket,
        };
        // The kernel watches whatever the tool starts, and the reaper starts nothing before this byte.
        if !launch.watched {
            marks.remove(job.root());
        }
        job.socket.write_all(&[0])?;
        match job.message().await {
            Some(Message::Started(pid)) => job.pid = pid,
            Some(Message::Failed(why)) => bail!("{why}"),
            _ => bail!("the command's reaper died"),
        }
        Ok(job)
    }

    /// The pid that all its processes descend from.
    pub fn root(&self) -> u32 {
        self.reaper.id()
    }

    /// "exited 3", or "ended" where its status is not known.
    pub fn ending(&self) -> String {
        self.exit.map_or("ended".into(), |exit| exit.to_string())
    }

    async fn message(&mut self) -> Option<Message> {
        parse(self.messages.next_line().await)
    }

    /// Waits for an exit, an end or some output. Safe to cancel.
    pub async fn changed(&mut self) {
        tokio::select! {
            line = self.messages.next_line(), if !self.is_over => match parse(line) {
                Some(Message::Exited(status)) => self.exit = Some(Exit::from_wait_status(status)),
                _ => self.is_over = true,
            },
            Some(lines) = self.output.next() => self.keep(lines),
            else => std::future::pending().await,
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
        self.kill();
        let rest = async {
            while let Some(lines) = self.output.next().await {
                self.keep(lines);
            }
        };
        let _ = tokio::time::timeout(LAST_WORDS, rest).await;
        std::mem::take(&mut self.last_lines).into()
    }

    fn kill(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Write);
        let _ = self.reaper.wait();
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.kill();
    }
}

fn parse(line: io::Result<Option<String>>) -> Option<Message> {
    serde_json::from_str(&line.ok()??).ok()
}
