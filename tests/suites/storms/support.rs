//! A storm in a pid namespace of its own, and a reader that can keep up with the tool.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, PipeReader, Read},
    sync::{Mutex, MutexGuard, PoisonError},
    thread::{self, JoinHandle},
};

use signal_trace_tests::{Lab, Process, Report, Signal, eventually, programs, send, until};

/// The `storm` fixture as PID 1. There is one at a time, since each takes every core.
pub struct Storm {
    pub init: Process,
    pub lab: Lab,
    orders: usize,
    by_fixture: usize,
    by_test: usize,
    _alone: MutexGuard<'static, ()>,
}

impl Storm {
    pub fn open() -> Self {
        static ALONE: Mutex<()> = Mutex::new(());
        let alone = ALONE.lock().unwrap_or_else(PoisonError::into_inner);
        let lab = Lab::open();
        let init = lab.program(programs::fixture().with_file_name("storm")).pid1().start();
        Self { init, lab, orders: 0, by_fixture: 0, by_test: 0, _alone: alone }
    }

    /// Has the fixture carry out an order.
    pub fn order(&mut self, order: &str) {
        self.init.type_in(&format!("{order}\n"));
        self.orders += 1;
        self.by_fixture = eventually(order, || {
            let said = self.init.output.text();
            let answer = said.split_inclusive('\n').nth(self.orders)?.strip_suffix('\n')?;
            Some(answer.strip_prefix("sent ").expect(answer).parse().expect("a count"))
        });
    }

    /// Sends `count` signals to the crowd of sinks from every core, half SIGUSR1 and half SIGTERM.
    pub fn flood(&mut self, count: usize) {
        self.order(&format!("flood SIGUSR1 SIGTERM --to sink --count {count}"));
        self.order("calm");
    }

    /// Signals from outside the namespace, as a container's runtime does.
    pub fn send(&mut self, signal: Signal, pids: &[i32]) {
        for &pid in pids {
            send(signal, pid);
        }
        self.by_test += pids.len();
    }

    /// Every signal that the fixture and the test have sent into the namespace.
    pub fn sent(&self) -> usize {
        self.by_fixture + self.by_test
    }

    /// Waits until every process with this name has exited.
    pub fn await_none(&self, name: &str) {
        until(format_args!("the end of all {name}"), || self.lab.all_called(name).is_empty());
    }

    /// Starts a command line in the namespace, and waits until it is ready.
    pub fn start(&self, line: &str) -> Process {
        self.lab.command(line).inside(&self.init).start()
    }

    /// Starts a command line in the namespace. Its output is in a pipe.
    pub fn spawn(&self, line: &str) -> (Process, BufReader<PipeReader>) {
        let (reader, writer) = io::pipe().expect("a pipe");
        let process = self.lab.command(line).inside(&self.init).stdout(writer).spawn();
        (process, BufReader::new(reader))
    }

    /// Starts `signal-trace --json` on the whole namespace. Nobody reads it beyond `ready`.
    pub fn watch(&self, options: &str) -> (Process, impl BufRead + Send + use<>) {
        let (tool, mut json) = self.spawn(&format!("signal-trace --json {options}"));
        let mut ready = String::new();
        json.read_line(&mut ready).expect("a line");
        assert!(ready.contains("ready"), "the tool did not start");
        (tool, io::Cursor::new(ready).chain(json))
    }
}

/// The JSON lines of a run. Those of signals are too many to keep, and are only counted.
pub struct Tally {
    pub signals: usize,
    pub report: Report,
}

impl Tally {
    /// Reads `json` to its end, on another thread.
    pub fn begin(json: impl BufRead + Send + 'static) -> JoinHandle<Self> {
        thread::spawn(move || {
            let (mut signals, mut rest) = (0, String::new());
            for line in json.lines().map(|line| line.expect("a line")) {
                if line.starts_with(r#"{"type":"signal""#) {
                    signals += 1;
                } else {
                    rest.extend([&line, "\n"]);
                }
            }
            Self { signals, report: Report::parse(&rest) }
        })
    }

    /// Ends the tool's run.
    pub fn end(mut tool: Process, tally: JoinHandle<Self>) -> Self {
        assert!(tool.terminate().success());
        tally.join().expect("the output is whole")
    }

    /// How many stops had each verdict, as `NAME: VERDICT`. The sinks are left out.
    pub fn verdicts(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for stop in self.report.stops.iter().filter(|stop| stop.process.name != "sink") {
            *counts.entry(format!("{}: {}", stop.process.name, stop.verdict())).or_default() += 1;
        }
        counts
    }

    #[track_caller]
    pub fn assert_verdicts(&self, expected: &[(&str, &str, usize)]) {
        let expected = expected.iter().map(|(name, verdict, n)| (format!("{name}: {verdict}"), *n));
        assert_eq!(self.verdicts(), expected.collect());
        let mut stops = self.report.verdicts().into_iter();
        let unsure = stops.find(|line| line.contains("uncertain") && !line.contains("\"sink\""));
        assert_eq!(unsure, None);
    }

    #[track_caller]
    pub fn assert_counts(&self, sent: usize) {
        let (signals, lost) = (self.signals, self.report.lost);
        assert_eq!(signals + lost, sent, "{signals} signals were recorded, and {lost} events lost");
    }
}

pub fn resident_kib(process: &Process) -> usize {
    process.status("VmRSS").trim_end_matches(" kB").parse().expect("a size")
}
