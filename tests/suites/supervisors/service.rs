//! The fixture, run by a supervisor.

use std::{
    fs::{self, Permissions},
    os::{
        fd::OwnedFd,
        unix::{fs::PermissionsExt as _, net::UnixListener},
    },
    thread,
};

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use signal_trace_tests::{Lab, Output, Process, Signal, eventually, report::Stop};

use crate::{guest, supervisor::Supervisor};

/// A grace, in seconds, that no healthy stop comes near on the slowest machine.
pub const AMPLE: u32 = 120;
/// A grace, in seconds, for a test that waits for it to run out.
pub const SHORT: u32 = 8;

/// What a supervisor is asked to run.
pub struct Service {
    pub lab: Lab,
    pub supervisor: Supervisor,
    pub name: String,
    pub grace: u32,
    pub signal: Signal,
    /// More options for the supervisor's client; for a pod, its container's `lifecycle`.
    pub options: String,
    listener: UnixListener,
}

/// One run of a service's fixture. A failed test prints what the shared trace says of it.
pub struct Server {
    pub pid: i32,
    pub output: Output,
}

impl Service {
    /// A service for the shared trace to judge.
    pub fn under(supervisor: Supervisor) -> Self {
        guest::trace();
        Self::untraced(supervisor)
    }

    pub fn untraced(supervisor: Supervisor) -> Self {
        let lab = guest::lab();
        let socket = lab.directory().join("socket");
        let listener = UnixListener::bind(&socket).expect("a socket");
        listener.set_nonblocking(true).expect("a socket that does not block");
        fs::set_permissions(socket, Permissions::from_mode(0o777)).expect("a mode");
        let (name, options) = (Lab::unique("shop"), String::new());
        Self { lab, supervisor, name, grace: AMPLE, signal: Signal::SIGTERM, options, listener }
    }

    pub fn grace(self, grace: u32) -> Self {
        Self { grace, ..self }
    }

    pub fn with(self, options: &str) -> Self {
        Self { options: options.into(), ..self }
    }

    /// The fixture's command line. In `behaviour`, `DONE` stands for the file of [`Self::finish_drain`].
    pub fn fixture(&self, behaviour: &str) -> String {
        let (server, lab) = (self.supervisor.server(), self.lab.directory().display());
        let behaviour = behaviour.replace("DONE", &format!("{lab}/done"));
        format!("{server} --report-to {lab}/socket --signal {} {behaviour}", self.signal)
    }

    /// Starts the fixture, and waits until it is ready.
    #[track_caller]
    pub fn start(&self, behaviour: &str) -> Server {
        self.start_command(&self.fixture(behaviour))
    }

    /// Starts a command that runs [`Self::fixture`].
    #[track_caller]
    pub fn start_command(&self, command: &str) -> Server {
        guest::in_turn(|| {
            self.lab.run(&self.supervisor.start(self, command));
            let server = self.next_server();
            if self.supervisor == Supervisor::Podman {
                // Its API starts on demand, and here that can outlast a container's whole life.
                let api = "--unix-socket /run/podman/podman.sock localhost";
                self.lab.run(&format!("curl -sf -o /dev/null {api}/containers/{}/json", self.name));
            }
            server
        })
    }

    /// Waits for a fixture to start and be ready.
    #[track_caller]
    pub fn next_server(&self) -> Server {
        let what = format_args!("{} to start", self.label());
        let (stream, _) = eventually(what, || self.listener.accept().ok());
        stream.set_nonblocking(true).expect("a socket that does not block");
        let pid = getsockopt(&stream, PeerCredentials).expect("a peer").pid();
        let mut server = Server { pid, output: Output::new(OwnedFd::from(stream).into()) };
        server.output.expect("ready");
        server
    }

    /// Has the supervisor stop it. For a pod, this returns before the stop begins.
    #[track_caller]
    pub fn stop(&self) {
        self.lab.run(&self.supervisor.stop(&self.name));
    }

    /// Has the supervisor begin to stop it, and returns the client that waits for that.
    #[track_caller]
    pub fn begin_stop(&self, server: &mut Server) -> Process {
        let client = self.lab.command(&self.supervisor.stop(&self.name)).spawn();
        server.output.expect("draining");
        client
    }

    /// Ends a drain of `--drain-until DONE`.
    pub fn finish_drain(&self) {
        self.lab.write("done", "");
    }

    /// Runs a subcommand of the supervisor's client on it.
    #[track_caller]
    pub fn order(&self, verb: &str) -> String {
        self.lab.run(&self.supervisor.order(verb, &self.name))
    }

    /// The first process of its container.
    #[track_caller]
    pub fn pid(&self) -> i32 {
        self.order("inspect --format {{.State.Pid}}").trim().parse().expect("a pid")
    }

    pub fn label(&self) -> String {
        self.supervisor.label(&self.name)
    }

    /// Asserts the verdict of a stop that its supervisor began, with the right name and grace.
    #[track_caller]
    pub fn assert_judged(&self, stop: &Stop, verdict: &str) {
        let grace = format!("{} s by {}", self.grace, self.supervisor.source());
        assert_eq!(
            (stop.verdict(), stop.process.service.clone(), guest::grace(stop)),
            (verdict.into(), Some(self.label()), grace),
            "{stop:?}"
        );
    }
}

impl Server {
    /// Waits for the shared trace's verdict.
    #[track_caller]
    pub fn stop(&self) -> Stop {
        guest::stop_of(self.pid)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", guest::lines_about(self.pid).join("\n"));
        }
    }
}
