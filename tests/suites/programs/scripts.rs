//! `--name` and the scripts of real interpreters.

use signal_trace_tests::{Lab, Process};

/// Runs a script before and after the tool starts, and asserts that both match by its name.
#[track_caller]
fn assert_matches(interpreter: &str, extension: &str, source: &str) {
    let lab = Lab::open();
    let name = format!("{}.{extension}", Lab::unique("app"));
    lab.write(&name, source);
    let start = || lab.start(&format!("{interpreter} {name} --port 0"));
    let before = start();
    let trace = lab.watch(&format!("--name {name}"));
    let mut scripts = [before, start()];
    for script in &mut scripts {
        script.terminate();
    }
    let report = trace.end();
    report.assert_only(scripts.iter().map(Process::pid));
    assert!(report.lines.concat().contains(&name));
}

#[test]
fn python() {
    assert_matches("/usr/bin/python3 -u", "py", "print('ready'); input()");
}

#[test]
fn node() {
    assert_matches("node", "js", "console.log('ready'); process.stdin.resume()");
}

#[test]
fn bash() {
    assert_matches("bash", "sh", "echo ready; read line");
}

#[test]
fn options_of_any_kind_may_come_first() {
    assert_matches("bash -euo pipefail", "sh", "echo ready; read line");
    assert_matches("node --stack-size=2000", "js", "console.log('ready'); process.stdin.resume()");
}

#[test]
fn no_argument_reaches_a_capture_or_an_output() {
    let lab = Lab::open();
    let name = Lab::unique("app") + ".js";
    let source = "process.on('SIGTERM', () => setTimeout(process.exit, 500));
        console.log('ready'); process.stdin.resume()";
    lab.write(&name, source);
    let mut recorder = lab.start(&format!("signal-trace record -o c.jsonl --name {name}"));
    let trace = lab.watch(&format!("--name {name}"));
    let mut node = lab.start(&format!("node --trace-event-categories hunter2.x {name} hunter2.js"));
    node.terminate();
    assert!(recorder.terminate().success());
    let report = trace.end();
    report.assert_only([node.pid()]);

    let formats = ["replay", "replay --json", "report", "report --format html"];
    let replayed = formats.map(|command| lab.run(&format!("signal-trace {command} c.jsonl")));
    for text in replayed.into_iter().chain([lab.read("c.jsonl"), report.lines.concat()]) {
        assert!(text.contains("node") && !text.contains("hunter2"), "{text}");
    }
}
