//! `cargo xtask bench`: what the tool costs beside other tracers, and how fast its commands are.

mod cost;
mod estimate;
mod footprint;
mod interfaces;
mod process;
mod storm;
mod table;
mod tracer;
pub mod workload;

use std::{env, path::PathBuf};

use anyhow::Result;
use clap::ValueEnum;
use xshell::cmd;

use self::tracer::{Peer, Tracer};
use crate::{
    host::{
        self,
        apt::{self, Need},
    },
    workspace::{TESTS, Workspace},
};

const NEEDS: &[Need] = &[
    Need::script("perf version", "linux-perf"),
    Need::program("bpftrace", "bpftrace"),
    Need::program("sigsnoop", "libbpf-tools"),
    Need::program("chrt", "util-linux"),
    Need::program("zstdcat", "zstd"),
    Need::script("test -x /usr/bin/time", "time"),
];

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    part: Option<Part>,
    /// What to measure [default: all]
    #[arg(long, value_name = "ROW", value_delimiter = ',')]
    rows: Vec<Row>,
    /// The other tracers; with no value, none
    #[arg(long, value_name = "PEER", value_delimiter = ',', num_args = 0..)]
    #[arg(default_value = "perf,sigsnoop,killsnoop,bpftrace")]
    peers: Vec<Peer>,
    /// Measure this build of the tool, and build nothing; repeat it to compare builds
    #[arg(long, value_name = "FILE", global = true)]
    tool: Vec<PathBuf>,
    /// How many turns each contender gets
    #[arg(long, value_name = "N", default_value = "9")]
    #[arg(value_parser = clap::value_parser!(u32).range(3..))]
    rounds: u32,
}

#[derive(clap::Subcommand)]
enum Part {
    /// Time each command and output, on a usual input and on one ten times as large
    Interfaces {
        /// What to measure [default: all]
        #[arg(long, value_name = "ROW", value_delimiter = ',')]
        rows: Vec<interfaces::Row>,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Row {
    /// A watched process sends itself SIGUSR1
    Watched,
    /// The same with SIGTERM
    Term,
    /// A process that is not watched sends itself SIGUSR1
    Unwatched,
    /// The same with SIGTERM
    UnwatchedTerm,
    /// A watched process sends itself SIGURG, which is routine
    Routine,
    /// A watched process calls getppid
    Syscall,
    /// A process that is not watched opens and closes a TCP connection on loopback
    Connection,
    /// Another process sends SIGUSR1 to a watched one
    Between,
    /// The same, and the receiver has 1,000 threads
    Threads,
    /// As `watched`, with a whole pid namespace watched
    Namespace,
    /// Fork, exec and exit of `true`, with a whole pid namespace watched
    Fork,
    /// The same under --name
    ForkName,
    /// From the tracer's start until it can miss nothing
    Ready,
    /// Wake-ups and resident memory over ten idle seconds
    Idle,
}

/// Builds as the caller, then measures as root: ahead of other work, and with mounts that the host
/// does not see.
pub fn main(workspace: &Workspace, args: &Args) -> Result<()> {
    apt::require(&workspace.sh, NEEDS)?;
    let mut measure = host::as_root("chrt", &["PATH"]);
    measure.args(["--rr", "1", "unshare", "--mount"]).arg(env::current_exe()?);
    measure.arg("bench-measure").args(env::args_os().skip(2));
    if args.tool.is_empty() {
        measure.arg("--tool").arg(workspace.build_tool()?);
    }
    if let Some(Part::Interfaces { rows }) = &args.part {
        if or_all(rows).contains(&interfaces::Row::Stacks) {
            interfaces::prepare_stacks(workspace)?;
        }
        // They land beside this program.
        cmd!(workspace.sh, "cargo build --quiet --package {TESTS} --bin storm --bin fixture")
            .quiet()
            .run()?;
    }
    host::exec(&mut measure)
}

pub fn measure(args: &Args) -> Result<()> {
    let sh = xshell::Shell::new()?;
    if !sh.path_exists("/sys/kernel/tracing/events") {
        cmd!(sh, "mount -t tracefs tracefs /sys/kernel/tracing").quiet().run()?;
    }
    if let Some(Part::Interfaces { rows }) = &args.part {
        return args.tool.iter().try_for_each(|tool| interfaces::measure(or_all(rows), tool));
    }
    let rows = or_all(&args.rows);
    let tools = args.tool.iter().zip('A'..).map(|(path, letter)| {
        let name = if args.tool.len() == 1 { "signal-trace".into() } else { letter.to_string() };
        println!("{name} is {}", path.display());
        Tracer::Tool { name, path: path.clone() }
    });
    let tracers: Vec<_> = tools.chain(args.peers.iter().copied().map(Tracer::Peer)).collect();
    cost::measure(rows, &tracers, args.rounds)?;
    footprint::measure(rows, &tracers, args.rounds)
}

impl Row {
    fn name(self) -> String {
        value_name(&self)
    }
}

fn or_all<T: ValueEnum>(chosen: &[T]) -> &[T] {
    if chosen.is_empty() { T::value_variants() } else { chosen }
}

/// A value as it is typed on the command line.
fn value_name(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
