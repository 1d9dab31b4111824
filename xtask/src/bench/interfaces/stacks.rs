//! A look into a hung drain, beside each runtime's own way to a dump, and a crowd of such drains.

use std::{
    io::Read as _,
    os::unix::fs::symlink,
    path::Path,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use serde_json::Value;
use xshell::cmd;

use super::{Figure, Target, least, milliseconds};
use crate::{
    bench::{
        process::{self, Place, Running},
        storm::{Storm, fixture},
    },
    host::apt::{self, Need},
    workspace::{HANGS, Workspace},
};

const NEEDS: &[Need] = &[
    apt::GO,
    apt::JAVAC,
    Need::program("gdb", "gdb"),
    Need::script("test -x /usr/bin/python3", "python3"),
];

/// Holds the programs that hang, and py-spy.
const FOLDER: &str = "hangs";

struct Hang {
    runtime: &'static str,
    /// Takes the number of its threads as a last argument.
    command: &'static str,
    /// Its usual number of them.
    threads: usize,
    peer: Option<Peer>,
}

struct Peer {
    name: &'static str,
    /// Takes the pid as a last argument.
    command: &'static str,
    /// The most of its time that a look may take.
    target: f64,
}

const EACH: [Hang; 4] = [
    Hang { runtime: "Go", command: "./orders many", threads: 10_000, peer: None },
    Hang {
        runtime: "Python",
        command: "/usr/bin/python3 service.py many",
        threads: 200,
        peer: Some(Peer { name: "py-spy", command: "./py-spy dump --pid", target: 2.0 }),
    },
    Hang {
        runtime: "JVM",
        command: "java -cp . com.acme.Orders many",
        threads: 200,
        peer: Some(Peer { name: "jstack", command: "jstack", target: 0.5 }),
    },
    Hang {
        runtime: "C",
        command: "./hangs many",
        threads: 200,
        peer: Some(Peer {
            name: "gdb",
            command: "gdb -batch -nx -ex 'thread apply all bt' -p",
            target: 0.5,
        }),
    },
];

pub fn prepare(workspace: &Workspace) -> Result<()> {
    let sh = &workspace.sh;
    apt::require(sh, NEEDS)?;
    let folder = fixture(FOLDER)?;
    sh.remove_path(&folder)?;
    sh.create_dir(&folder)?;
    workspace.build_go_fixture(&folder)?;
    cmd!(sh, "javac -XDignore.symbol.file -d {folder} {HANGS}/Orders.java").run()?;
    cmd!(sh, "cc -O2 -g -pthread -o {folder}/hangs {HANGS}/native/hangs.c").run()?;
    sh.copy_file(format!("{HANGS}/service.py"), &folder)?;
    Ok(symlink(workspace.conda_prefix(&["py-spy"])?.join("bin/py-spy"), folder.join("py-spy"))?)
}

pub fn measure(tool: &Path, scale: usize) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for Hang { runtime, command, threads, peer } in EACH {
        for (size, threads) in [("few", 3 * scale), ("many", threads * scale)] {
            let (hung, said) =
                Running::spawn(shell(&format!("{command} {threads}"))?, Place::Here)?;
            process::wait_for("ready", said)?;
            kill(hung.pid(), Signal::SIGTERM)?;
            thread::sleep(Duration::from_secs(1));
            let look = format!("'{}' look {}", tool.display(), hung.pid());
            ensure!(with_frames(&output(&look)?)? >= threads, "{runtime} was not read whole");
            let time = |line: &str| least(|| milliseconds(|| output(line).map(drop)));
            let ms = time(&look)?;
            figures.push(Target::AtMost(1000.0).on(format!("{runtime}, {size} threads: ms"), ms));
            if let Some(Peer { name, command, target }) = &peer {
                let theirs = time(&format!("{command} {}", hung.pid()))?;
                figures
                    .push(Target::AtMost(*target).on(format!("  of {name}'s time"), ms / theirs));
            }
        }
    }
    Ok(figures)
}

/// The threads of a look whose stacks were read.
fn with_frames(look: &[u8]) -> Result<usize> {
    let look: Value = serde_json::from_slice(look)?;
    let stacks = look["stacks"].as_array().context("no stacks")?.iter();
    let counts = stacks.filter(|it| it["frames"].is_array()).filter_map(|it| it["count"].as_u64());
    Ok(counts.sum::<u64>().try_into()?)
}

/// Without the benchmark's priority, under which a thread that spins would shut the others out.
fn shell(line: &str) -> Result<Command> {
    let words = shlex::split(line).context("a command line")?;
    let mut command = Command::new("chrt");
    command.args(["--other", "0"]).args(words).current_dir(fixture(FOLDER)?);
    Ok(command)
}

fn output(line: &str) -> Result<Vec<u8>> {
    let output = shell(line)?.output()?;
    ensure!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}

/// Drains that all hang for the whole of the default grace.
pub fn crowd(tool: &Path, scale: usize) -> Result<Vec<Figure>> {
    const GRACE: Duration = Duration::from_secs(30);
    let mut storm = Storm::start()?;
    storm.order(&format!("crowd swallows {}", 50 * scale))?;
    let (running, mut said) = storm.spawn(tool, &["--json"])?;
    process::read_until(r#""ready""#, &mut said)?;
    let lines = thread::spawn(move || {
        let mut lines = String::new();
        said.read_to_string(&mut lines).map(|_| lines)
    });
    let (crowd, before, started) = (storm.crowd()?, running.cpu_seconds()?, Instant::now());
    crowd.iter().try_for_each(|&pid| kill(pid, Signal::SIGTERM))?;
    thread::sleep(GRACE);
    let share = (running.cpu_seconds()? - before) / started.elapsed().as_secs_f64();
    running.stop()?;
    let lines = lines.join().ok().context("a thread failed")??;
    let stops = lines.lines().filter(|it| it.contains(r#""type":"stop""#));
    let looked = stops.filter(|it| it.contains(r#""frames""#)).count();
    let percent = f64::from(u32::try_from(100 * looked / crowd.len())?);
    Ok(vec![
        Target::AtMost(0.1).on("cores, over the grace", share),
        Target::None.on("% of them with stacks", percent),
    ])
}
