//! A running child of the test.

use std::{
    fs::{self, File},
    io::Write as _,
    process::{Child, ExitStatus},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::{Output, eventually, until, wait::patiently};

/// A process that a test started. Dropping it kills and reaps it.
pub struct Process {
    child: Child,
    input: Option<File>,
    /// Its standard output and error, or its terminal.
    pub output: Output,
}

/// Sends a signal from the test's own process. A negative `pid` names a group.
#[track_caller]
pub fn send(signal: Signal, pid: i32) {
    assert!(pid.abs() > 1, "{pid} is not a process of the test's");
    kill(Pid::from_raw(pid), signal).expect("the receiver exists");
}

/// Sends SIGSTOP, and waits until the process has stopped.
#[track_caller]
pub(crate) fn suspend(pid: i32) {
    send(Signal::SIGSTOP, pid);
    await_state(pid, 'T');
}

#[track_caller]
fn await_state(pid: i32, state: char) {
    until(format_args!("state {state}"), || status(pid, "State").starts_with(state));
}

fn status(pid: i32, field: &str) -> String {
    let status = fs::read(format!("/proc/{pid}/status")).expect("the process exists");
    let status = String::from_utf8_lossy(&status);
    let mut values = status.lines().filter_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    values.next().expect("a field of that name").trim().into()
}

impl Process {
    pub(crate) fn new(child: Child, input: File, output: Output) -> Self {
        Self { child, input: Some(input), output }
    }

    pub fn pid(&self) -> i32 {
        self.child.id().cast_signed()
    }

    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        send(signal, self.pid());
    }

    #[track_caller]
    pub fn signal_group(&self, signal: Signal) {
        send(signal, -self.pid());
    }

    /// Sends SIGTERM, and waits for its end.
    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::SIGTERM);
        self.wait()
    }

    /// Sends SIGSTOP, and waits until it has stopped.
    #[track_caller]
    pub fn suspend(&self) {
        suspend(self.pid());
    }

    /// Waits for a state as `ps` shows it, such as `Z`.
    #[track_caller]
    pub fn await_state(&self, state: char) {
        await_state(self.pid(), state);
    }

    /// A field of its `/proc/PID/status`.
    pub fn status(&self, field: &str) -> String {
        status(self.pid(), field)
    }

    /// Waits for `text` in its output, after whatever was last waited for.
    #[track_caller]
    pub fn expect(&mut self, text: &str) {
        self.output.expect(text);
    }

    /// Writes to its standard input, or types at its terminal.
    pub fn type_in(&mut self, keys: &str) {
        let input = self.input.as_mut().expect("the terminal is open");
        input.write_all(keys.as_bytes()).expect("it reads its input");
    }

    /// Closes its terminal, as closing the window would.
    pub fn hang_up(&mut self) {
        self.input = None;
        self.output.close();
    }

    /// How it ended, if it has.
    pub fn ended(&mut self) -> Option<ExitStatus> {
        // A process that writes to a terminal blocks unless someone reads.
        self.output.bytes();
        self.child.try_wait().expect("it is a child")
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        let pid = self.pid();
        eventually(format_args!("process {pid} to end"), || self.ended())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        patiently(|| self.ended());
    }
}
