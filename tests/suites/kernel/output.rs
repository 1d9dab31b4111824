//! The shape of what the tool writes: JSON lines, plain lines and `explain`.

use std::fs;

use serde_json::{Value, json};
use signal_trace_tests::{Lab, NOBODY, Signal::SIGTERM};

#[test]
fn the_json_lines_have_their_documented_fields() {
    let lab = Lab::open();
    let server = lab.start("server --drain 500ms --exit 3");
    let mut trace = lab
        .command(&format!("signal-trace watch --json --grace 30 --pid {}", server.pid()))
        .trace();
    server.signal(SIGTERM);
    let drain = trace.stop(server.pid()).drain_s.expect("a drain");
    assert!((0.5..10.0).contains(&drain), "{drain}");
    let report = trace.end();

    let lines: Vec<Value> =
        report.lines.iter().flat_map(|line| serde_json::from_str(line)).collect();
    let [ready, signal, finding, stop, summary] = &lines[..] else {
        panic!("five lines in {lines:#?}");
    };
    let kernel = |name| fs::read_to_string(format!("/proc/sys/kernel/{name}")).expect("procfs");
    let process = json!({"pid": server.pid(), "name": "server"});
    let from = json!({"pid": std::process::id()});
    let dirty_exit = json!({"name": "dirty-exit", "severity": "warning"});

    let (host, release) = (kernel("hostname"), kernel("osrelease"));
    assert_has(
        ready,
        &json!({"type": "ready", "schema": 1, "host": host.trim(), "kernel": release.trim()}),
    );
    assert_has(
        signal,
        &json!({"type": "signal", "signal": "SIGTERM", "from": from, "to": process}),
    );
    assert_has(finding, &json!({"type": "finding", "stop": stop["id"], "process": process}));
    assert_has(finding, &dirty_exit);
    assert_has(stop, &json!({"type": "stop", "process": process, "ending": "failed"}));
    assert_eq!(stop["exit"], json!({"code": 3, "signal": null, "core": false}));
    assert_has(&stop["grace"], &json!({"seconds": 30.0, "source": "flag"}));
    assert_has(&stop["signals"][0], &json!({"time": signal["time"], "from": from}));
    assert_has(&stop["findings"][0], &dirty_exit);
    assert_has(
        summary,
        &json!({"type": "summary", "stops": 1, "errors": 0, "warnings": 1, "lost": 0}),
    );

    for line in [ready, signal, finding, stop] {
        let time = line["time"].as_str().expect("a time");
        assert_eq!(time.len(), "2027-01-02T08:00:00.000000Z".len(), "{time}");
        let age = humantime::parse_rfc3339(time).expect("RFC 3339").elapsed().expect("the past");
        assert!(age.as_secs() < 300, "{time} is not the wall clock");
    }
}

/// Asserts that `actual` has at least what `wanted` has.
#[track_caller]
fn assert_has(actual: &Value, wanted: &Value) {
    match wanted.as_object() {
        Some(fields) => fields.iter().for_each(|(key, value)| assert_has(&actual[key], value)),
        None => assert_eq!(actual, wanted),
    }
}

#[test]
fn without_a_terminal_it_writes_plain_lines() {
    let lab = Lab::open();
    let server = lab.start("server --exit 3");
    let pid = server.pid().to_string();
    let lines = lab.run(&format!("signal-trace --pid {pid} -- kill {pid}"));
    let has =
        |words: &[&str]| lines.lines().any(|line| words.iter().all(|word| line.contains(word)));
    assert!(has(&["SIGTERM", "kill", "server", &pid, "handled"]), "{lines}");
    assert!(has(&["dirty-exit", "server"]), "{lines}");
    assert!(has(&["failed", "server"]), "{lines}");
    assert!(!lines.contains('\x1b'), "{lines:?}");
}

#[test]
fn plain_forces_lines_on_a_terminal() {
    let lab = Lab::open();
    let mut tool = lab.command("signal-trace --plain -- server").on_terminal(80, 24).spawn();
    tool.expect("server ready");
    assert!(tool.terminate().success());
    tool.expect("drained");
    assert!(!tool.output.text().contains("\x1b[?1049h"), "it took the alternate screen");
}

#[test]
fn arguments_stay_out_unless_asked_for() {
    for options in ["--json", "--plain", "--json --args"] {
        let lab = Lab::open();
        lab.write("job.sh", "echo ready; read line");
        let secretive = [
            "sh job.sh hunter2",
            "sh -c 'echo ready; read hunter2'",
            "server --drain-until hunter2",
        ];
        let processes =
            secretive.map(|line| lab.command(line).with(|it| it.env("TOKEN", "swordfish")).start());
        let pids = processes.each_ref().map(|process| process.pid().to_string());
        let (targets, pids) = (pids.join(" --pid "), pids.join(" "));
        let run = lab
            .command(&format!(
                "signal-trace {options} --pid {targets} -- sh -c 'kill {pids}' hunter2"
            ))
            .finish();
        let written = run.stdout + &run.stderr;
        assert!(written.contains("job.sh"), "{written}");
        assert_eq!(written.contains("hunter2"), options.contains("--args"), "{written}");
        assert!(!written.contains("swordfish"), "{written}");
    }
}

#[test]
fn explain_lists_the_findings_and_gives_fixes_without_privileges() {
    let lab = Lab::open();
    lab.share("signal-trace");
    let explain = |finding| {
        lab.command(&format!("signal-trace explain {finding}")).user(NOBODY).finish().success()
    };
    let list = explain("");
    let findings = "swallowed-repeat grace-overrun drain-cut-short stop-ignored stop-blocked not-forwarded \
        aborted-by-duplicate died-on-reload oom-killed crashed-in-drain unkillable near-miss dirty-exit \
        no-drain abort-looks-clean killed-without-warning needs-third-signal still-accepting";
    for finding in findings.split(' ') {
        assert!(list.contains(finding), "no {finding} in {list}");
        assert!(explain(finding).contains(finding));
    }
    let text = explain("swallowed-repeat").to_lowercase();
    for runtime in ["go", "rust", "python", "node", "jvm", "shell", "c"] {
        let mut words = text.split(|letter: char| !letter.is_alphabetic());
        assert!(words.any(|word| word == runtime), "no fix for {runtime} in {text}");
    }
}
