//! Captures made line by line, for what a test cannot have a recorder go through.

use std::fmt::Write as _;

use serde_json::{Value, json};
use signal_trace_tests::Lab;

/// One file of a run. Moments are in seconds since the boot.
pub struct Written(Vec<Value>);

impl Written {
    /// The first file of a run. Its boot's id is the first letter of `run`, repeated.
    pub fn new(run: &str, at: u64, time: &str) -> Self {
        Self(vec![json!({
            "format": "signal-trace-capture", "unobserved": null, "version": 1, "tool": "0.1.0", "kernel": "6.1",
            "host": "written", "boot": run[..1].repeat(32), "run": run,
            "at": micros(at), "time": time,
            "filter": {"watching": "all", "all_signals": false, "args": false},
            "judging": {"react_s": 1.0, "signals": [], "allow": [], "deny": []},
        })])
    }

    pub fn segment(mut self, stream: &str, segment: u64) -> Self {
        (self.0[0]["stream"], self.0[0]["segment"]) = (stream.into(), segment.into());
        self
    }

    pub fn signal(self, at: u64, signal: &str, pid: i32) -> Self {
        let line = json!({
            "type": "signal", "signal": signal, "disposition": "handled",
            "from": {"pid": 2, "start": 1, "name": "sh"},
            "to": {"pid": pid, "start": 1, "name": "server"},
        });
        self.with(at, line)
    }

    /// A request, and a clean exit a second later.
    pub fn stop(self, at: u64, pid: i32) -> Self {
        self.signal(at, "SIGTERM", pid).exit(at + 1, pid)
    }

    pub fn exit(self, at: u64, pid: i32) -> Self {
        self.with(at, json!({"type": "exit", "process": {"pid": pid, "start": 1}, "code": 0}))
    }

    /// One event that a verdict may depend on.
    pub fn lost(self, at: u64) -> Self {
        self.with(at, json!({"type": "lost", "events": 1, "critical": 1, "until": micros(at)}))
    }

    pub fn clock(self, at: u64, time: &str) -> Self {
        self.with(at, json!({"type": "clock", "time": time}))
    }

    pub fn slept(self, at: u64, seconds: u64) -> Self {
        self.with(at, json!({"type": "slept", "slept_us": micros(seconds)}))
    }

    pub fn end(self, at: u64) -> Self {
        self.with(at, json!({"type": "end", "reason": "asked"}))
    }

    fn with(mut self, at: u64, mut line: Value) -> Self {
        line["at"] = micros(at).into();
        self.0.push(line);
        self
    }

    /// Compresses it if `name` ends in `.zst`.
    pub fn save(self, lab: &Lab, name: &str) {
        let mut text = String::new();
        for line in self.0 {
            writeln!(text, "{line}").expect("a line");
        }
        let plain = name.trim_end_matches(".zst");
        lab.write(plain, &text);
        if plain != name {
            lab.run(&format!("zstd --rm {plain}"));
        }
    }
}

/// A name as a flight recorder gives it. The time in it means nothing to a reader.
pub fn segment_name(number: u64, stream: &str) -> String {
    format!("folder/{number:08}-20270102T140000Z.{stream}.jsonl.zst")
}

fn micros(seconds: u64) -> u64 {
    seconds * 1_000_000
}
