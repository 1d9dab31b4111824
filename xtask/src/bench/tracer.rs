//! The contenders.

use std::{
    io::{self, Write as _},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use clap::ValueEnum;
use nix::{sys::signal::Signal, unistd::Pid};
use xshell::{Shell, cmd};

use super::{
    process::{self, Place, Running},
    value_name,
};

pub const GENERATE: &str = "signal:signal_generate";
pub const DELIVER: &str = "signal:signal_deliver";

/// The signal that the tool leaves out as routine, and so do the peers that can.
pub const ROUTINE: Signal = Signal::SIGURG;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Peer {
    Perf,
    Sigsnoop,
    Killsnoop,
    Bpftrace,
}

#[derive(PartialEq)]
pub enum Tracer {
    Tool { name: String, path: PathBuf },
    Peer(Peer),
}

/// What a tracer is to record. A peer can select only by these pids.
#[derive(Clone, Copy)]
pub struct Subject {
    pub sender: Pid,
    pub receiver: Pid,
    pub scope: Scope,
}

/// How the tool is told.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Pid,
    /// It runs in the receiver's pid namespace, with no target.
    Namespace,
    /// It runs there, and waits for a name that nothing has.
    Name,
}

impl Tracer {
    pub fn name(&self) -> String {
        match self {
            Self::Tool { name, .. } => name.clone(),
            Self::Peer(peer) => value_name(peer),
        }
    }

    pub fn is_tool(&self) -> bool {
        matches!(self, Self::Tool { .. })
    }

    /// Returns once no signal can be missed. The tool and perf write to `output`.
    pub fn start(&self, subject: Subject, output: &Path) -> Result<Running> {
        let (mut command, place, word) = match self {
            Self::Tool { path, .. } => {
                let (command, place) = record(path, subject, output);
                (command, place, "ready")
            }
            Self::Peer(Peer::Perf) => (perf(subject.receiver, output), Place::Here, "ack"),
            Self::Peer(Peer::Bpftrace) => (bpftrace(subject.receiver), Place::Here, "ready"),
            Self::Peer(snoop) => {
                let mut command = Command::new("stdbuf");
                command.args(["-oL", &value_name(snoop), "--pid", &subject.sender.to_string()]);
                (command, Place::Here, "TPID")
            }
        };
        let (said, says) = io::pipe()?;
        command.stdin(Stdio::piped()).stdout(says.try_clone()?).stderr(says);
        let running = Running::spawn(&mut command, place)?;
        drop(command);
        if *self == Self::Peer(Peer::Perf) {
            // It answers from its main loop, when the events are enabled.
            writeln!(running.0.stdin.as_ref().context("no input")?, "ping")?;
        }
        process::wait_for(word, said)?;
        Ok(running)
    }

    /// How many signals a finished `output` shows as both sent and delivered, if it is kept.
    pub fn count_signals(&self, output: &Path) -> Result<Option<u32>> {
        let sh = Shell::new()?;
        let count = |text: &str, file: &Path| -> Result<u32> {
            Ok(cmd!(sh, "grep -cF {text} {file}").ignore_status().read()?.parse()?)
        };
        Ok(match self {
            Self::Tool { .. } => {
                let handled = count(r#""disposition":"handled""#, output)?;
                Some(count(r#""type":"signal""#, output)?.min(handled))
            }
            Self::Peer(Peer::Perf) => {
                let events = output.with_extension("events");
                let script = cmd!(sh, "perf script --fields event --input {output}");
                sh.write_file(&events, script.output()?.stdout)?;
                Some(count(GENERATE, &events)?.min(count(DELIVER, &events)?))
            }
            Self::Peer(_) => None,
        })
    }
}

fn record(tool: &Path, subject: Subject, output: &Path) -> (Command, Place) {
    let (mut command, mut place) = (Command::new(tool), Place::Here);
    if subject.scope != Scope::Pid {
        (command, place) = (Command::new("unshare"), Place::Beside(subject.receiver));
        command.arg("--mount-proc").arg(tool);
    }
    command.args(["record", "--output"]).arg(output);
    match subject.scope {
        Scope::Pid => command.args(["--pid", &subject.receiver.to_string()]),
        Scope::Name => command.args(["--name", "api-*"]),
        Scope::Namespace => &mut command,
    };
    (command, place)
}

fn perf(pid: Pid, output: &Path) -> Command {
    let filter = |field| format!("{field} == {pid} && sig != {}", ROUTINE as i32);
    let mut perf = Command::new("perf");
    perf.args(["record", "--quiet", "--no-buildid", "--no-bpf-event"])
        // With filters, since `--pid` would miss the signals that others send.
        .arg("--all-cpus")
        .args(["-e", GENERATE, "--filter", &filter("pid")])
        .args(["-e", DELIVER, "--filter", &filter("common_pid")])
        // The default buffer is too small for a turn.
        .arg("--mmap-pages=2M")
        .args(["--control=fd:0,1", "--output"])
        .arg(output);
    perf
}

fn bpftrace(pid: Pid) -> Command {
    let routine = ROUTINE as i32;
    let mut bpftrace = Command::new("bpftrace");
    // It prints nothing until all its probes are attached.
    bpftrace.args(["-q", "-B", "line", "-e"]).arg(format!(
        r#"BEGIN {{ printf("ready\n") }}
        tracepoint:{GENERATE} /args->pid == {pid} && args->sig != {routine}/ {{
            printf("%llu %d %s %d %d\n", nsecs, pid, comm, args->sig, args->result)
        }}
        tracepoint:{DELIVER} /pid == {pid} && args->sig != {routine}/ {{
            printf("%llu %d %lx\n", nsecs, args->sig, args->sa_handler)
        }}"#
    ));
    bpftrace
}
