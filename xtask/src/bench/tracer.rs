//! The contenders.

use std::{
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::Result;
use clap::ValueEnum;
use nix::{sys::signal::Signal, unistd::Pid};
use xshell::{Shell, cmd};

use super::{
    process::{self, Place, Running},
    value_name,
};

pub const GENERATE: &str = "signal:signal_generate";
pub const DELIVER: &str = "signal:signal_deliver";

/// A tracer that attaches sooner than this after another has ended waits for the kernel.
pub const DETACHED: Duration = Duration::from_millis(150);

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
        let receiver = subject.receiver;
        let (command, place, word) = match self {
            Self::Tool { path, .. } => {
                let (command, place) = record(path, subject, output);
                (command, place, "ready")
            }
            Self::Peer(Peer::Perf) => {
                let filter = |field| format!("{field} == {receiver} && sig != {}", ROUTINE as i32);
                // With filters, since `--pid` would miss the signals that others send.
                let events = ["-e", GENERATE, "--filter", &filter("pid")];
                let more = ["-e", DELIVER, "--filter", &filter("common_pid"), "--all-cpus"];
                return perf_record(events.into_iter().chain(more), output);
            }
            Self::Peer(Peer::Bpftrace) => (bpftrace(receiver), Place::Here, "ready"),
            Self::Peer(snoop) => {
                let mut command = Command::new("stdbuf");
                command.args(["-oL", &value_name(snoop), "--pid", &subject.sender.to_string()]);
                (command, Place::Here, "TPID")
            }
        };
        let (running, said) = Running::spawn(command, place)?;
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
    let (mut command, place) = match subject.scope {
        Scope::Pid => (Command::new(tool), Place::Here),
        _ => (process::with_own_proc(tool), Place::Beside(subject.receiver)),
    };
    command.args(["record", "--output"]).arg(output);
    match subject.scope {
        Scope::Pid => command.args(["--pid", &subject.receiver.to_string()]),
        Scope::Name => command.args(["--name", "api-*"]),
        Scope::Namespace => &mut command,
    };
    (command, place)
}

/// Returns once `events` are being recorded.
pub fn perf_record<'a>(
    events: impl IntoIterator<Item = &'a str>,
    output: &Path,
) -> Result<Running> {
    let mut perf = Command::new("perf");
    perf.args(["record", "--quiet", "--no-buildid", "--no-bpf-event"]).args(events);
    // The default buffer is too small for a turn.
    perf.args(["--mmap-pages=2M", "--control=fd:0,1", "--output"]).arg(output);
    let (perf, said) = Running::spawn(perf, Place::Here)?;
    // It answers from its main loop, when the events are enabled.
    perf.tell("ping")?;
    process::wait_for("ack", said)?;
    Ok(perf)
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
