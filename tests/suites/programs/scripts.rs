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
