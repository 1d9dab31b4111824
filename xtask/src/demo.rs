//! `cargo xtask demo`: services that stop well and badly, under the tool.

use std::{
    ffi::OsStr,
    io::{self, IsTerminal as _, Write as _},
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::Duration,
};

use anyhow::Result;
use nix::{
    sys::signal::{
        Signal::{self, SIGHUP, SIGKILL, SIGTERM},
        kill,
    },
    unistd::Pid,
};
use xshell::cmd;

use crate::{
    host,
    passthrough::Passthrough,
    workspace::{Executables, TESTS, Workspace},
};

const GRACE: &str = "8s";
const FIXTURE: &str = "fixture";
/// Stands for the port of a database that never answers.
const DATABASE: &str = "DATABASE";
/// Stands for the port to which a load balancer sends requests.
const FRONT: &str = "FRONT";

struct Service {
    name: &'static str,
    /// One of the tests' programs.
    program: &'static str,
    arguments: &'static str,
    /// Each signal follows a pause of so many milliseconds.
    signals: &'static [(u64, Signal)],
}

const SERVICES: [Service; 8] = [
    Service {
        name: "edge-proxy",
        program: FIXTURE,
        arguments: "--drain 400ms --workers 2 --listen 0",
        signals: &[(1000, SIGTERM)],
    },
    Service {
        name: "web",
        program: FIXTURE,
        arguments: "--drain 6700ms --workers 4 --worker-drain 200ms",
        signals: &[(1600, SIGTERM)],
    },
    Service {
        name: "billing",
        program: "billing",
        arguments: DATABASE,
        signals: &[(2200, SIGTERM), (8000, SIGKILL)],
    },
    Service {
        name: "checkout",
        program: FIXTURE,
        arguments: "--drain 30ms --listen FRONT --accept 12",
        signals: &[(2800, SIGTERM)],
    },
    Service {
        name: "scheduler",
        program: FIXTURE,
        arguments: "--on-hup fail --listen 0",
        signals: &[(3500, SIGHUP)],
    },
    Service {
        name: "search",
        program: FIXTURE,
        arguments: "--drain 6s --abort-with 3",
        signals: &[(5000, SIGTERM), (1500, SIGTERM)],
    },
    Service {
        name: "cache",
        program: FIXTURE,
        arguments: "--handler ignore",
        signals: &[(6000, SIGTERM), (8000, SIGKILL)],
    },
    Service {
        name: "queued",
        program: FIXTURE,
        arguments: "--drain 6s --threads 6 --listen 0 --keep-listening --connections 2",
        signals: &[(9000, SIGTERM), (1400, SIGTERM)],
    },
];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    tool: Passthrough,
}

#[derive(clap::Args)]
pub struct SupervisorArgs {
    /// Holds a link to each service's program, under its name
    directory: PathBuf,
    /// Keep the run open when the services have stopped
    #[arg(long)]
    stay: bool,
}

pub fn main(workspace: &Workspace, args: &Args) -> Result<()> {
    let sh = &workspace.sh;
    let tool = workspace.build_tool()?;
    let programs = SERVICES.map(|service| format!("--bin={}", service.program));
    let programs = Executables::build(cmd!(sh, "cargo build --package {TESTS} {programs...}"))?;
    let directory = workspace.target.join("demo");
    sh.remove_path(&directory)?;
    sh.create_dir(&directory)?;
    for service in SERVICES {
        sh.hard_link(programs.get(service.program)?, directory.join(service.name))?;
    }
    let supervisor = directory.join("supervisor");
    sh.copy_file(std::env::current_exe()?, &supervisor)?;

    let options = args.tool.as_typed();
    let in_tui = io::stdout().is_terminal()
        && !options.iter().any(|option| option == "--json" || option == "--plain");
    let mut command = host::as_root(tool, &["NO_COLOR"]);
    command.args(["--grace", GRACE]).args(options).arg("--");
    command.args([supervisor.as_os_str(), OsStr::new("demo-supervisor"), directory.as_os_str()]);
    host::exec(command.args(in_tui.then_some("--stay")))
}

pub fn supervise(args: &SupervisorArgs) -> Result<()> {
    let listen = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let (database, front) = (listen()?, listen()?.local_addr()?);
    let ports = [(DATABASE, database.local_addr()?.port()), (FRONT, front.port())];
    thread::scope(|scope| {
        scope.spawn(|| balance(front));
        let runs = SERVICES.each_ref().map(|it| scope.spawn(|| it.run(&args.directory, &ports)));
        runs.into_iter().try_for_each(|run| run.join().expect("a service's thread does not panic"))
    })?;
    println!("Every service has stopped.");
    if args.stay {
        loop {
            thread::park();
        }
    }
    Ok(())
}

/// Sends twenty requests a second, from shortly before `checkout` is stopped until well after.
fn balance(backend: SocketAddr) {
    const REQUEST: &[u8] =
        b"POST /orders HTTP/1.1\r\nHost: checkout.example\r\nContent-Length: 0\r\n\r\n";
    thread::sleep(Duration::from_millis(2130));
    let send = |_| {
        thread::sleep(Duration::from_millis(50));
        let mut connection = TcpStream::connect(backend).ok()?;
        connection.write_all(REQUEST).ok().map(|()| connection)
    };
    let _waiting: Vec<_> = (0..50).map(send).collect();
}

impl Service {
    fn run(&self, directory: &Path, ports: &[(&str, u16)]) -> Result<()> {
        let with_port =
            |line: String, (name, port): &(&str, u16)| line.replace(name, &port.to_string());
        let arguments = ports.iter().fold(self.arguments.into(), with_port);
        let mut child =
            Command::new(directory.join(self.name)).args(arguments.split(' ')).spawn()?;
        for &(pause, signal) in self.signals {
            thread::sleep(Duration::from_millis(pause));
            kill(Pid::from_raw(child.id().cast_signed()), signal)?;
        }
        child.wait()?;
        Ok(())
    }
}
