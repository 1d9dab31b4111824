//! `--name`. Every name is unique, since the match is across the whole host.

use signal_trace_tests::{Lab, Process, Signal::SIGKILL, programs, send};

/// Asserts which of these command lines a pattern selects, whether they start before or after the tool.
#[track_caller]
fn assert_selects(lab: &Lab, pattern: &str, selected: &[&str], passed_over: &[&str]) {
    let start = |lines: &[&str]| lines.iter().map(|line| lab.start(line)).collect::<Vec<_>>();
    let (mut wanted, mut others) = (start(selected), start(passed_over));
    let trace = lab.watch(&format!("--name '{pattern}'"));
    wanted.extend(start(selected));
    others.extend(start(passed_over));
    for process in wanted.iter_mut().chain(&mut others) {
        process.terminate();
    }
    trace.end().assert_only(wanted.iter().map(Process::pid));
}

fn alias(lab: &Lab, name: String) -> String {
    lab.link(programs::fixture(), &name);
    name
}

#[test]
fn a_name_matches_whole() {
    let lab = Lab::open();
    let name = lab.alias("api");
    let (longer, prefixed) = (alias(&lab, format!("{name}d")), alias(&lab, format!("x{name}")));
    assert_selects(&lab, &name, &[&name, &format!("./{name}")], &[&longer, &prefixed]);
}

#[test]
fn globs() {
    let lab = Lab::open();
    let stem = Lab::unique("g");
    let [one, two, other] = ["-a1", "-b22", "-c3"].map(|end| alias(&lab, format!("{stem}{end}")));
    assert_selects(&lab, &format!("{stem}-[ab]?*"), &[&one, &two], &[&other]);
}

#[test]
fn names_longer_than_the_kernel_keeps() {
    let lab = Lab::open();
    let stem = Lab::unique("payment");
    let [worker, gateway] = ["-worker", "-gateway"].map(|end| alias(&lab, format!("{stem}{end}")));
    assert_selects(&lab, &worker, &[&worker], &[&gateway]);
}

#[test]
fn a_script_matches_by_its_own_name() {
    let lab = Lab::open();
    let name = Lab::unique("nightly-") + ".sh";
    lab.write(&name, "#!/bin/sh\necho ready\nread line\n");
    lab.write("other.sh", "echo ready\nread line\n");
    lab.run(&format!("chmod +x {name}"));
    let by_path = format!("sh -e {}/{name}", lab.directory().display());
    let as_an_argument = format!("sh other.sh {name}");
    assert_selects(&lab, &name, &[&format!("sh {name}"), &by_path, &name], &[&as_an_argument]);
}

#[test]
fn a_file_that_a_program_merely_opens_does_not_match() {
    let lab = Lab::open();
    let name = Lab::unique("app") + ".py";
    lab.write(&name, "ready\n");
    assert_selects(&lab, &name, &[], &[&format!("tail -f {name}"), &format!("cat {name} -")]);
}

#[test]
fn a_name_with_no_match_says_so_waits_and_follows_restarts() {
    let lab = Lab::open();
    let name = lab.alias("late");
    let mut trace = lab.watch(&format!("--name {name}"));
    trace.tool.expect(&name);
    let lives = [(); 3].map(|()| {
        let mut server = lab.start(&name);
        server.terminate();
        server.pid()
    });
    trace.end().assert_only(lives);
}

#[test]
fn a_process_that_renames_itself_matches() {
    let lab = Lab::open();
    let name = Lab::unique("work");
    let trace = lab.watch(&format!("--name {name}"));
    let mut master = lab.start(&format!("server --workers 1 --worker-name {name}"));
    master.expect("ready");
    let worker = lab.pid_of(&name);
    master.terminate();
    trace.end().assert_only([worker]);
}

#[test]
fn descendants_are_included_and_the_topmost_match_is_main() {
    let lab = Lab::open();
    let name = lab.alias("top");
    let mut trace = lab.watch(&format!("--name {name}"));
    let mut top = lab.start(&format!("{name} -- {name} -- server"));
    (0..2).for_each(|_| top.expect("ready"));
    let inner = lab.all_called(&name).into_iter().find(|&pid| pid != top.pid());
    let family = [lab.pid_of("server"), inner.expect("two of that name"), top.pid()];
    for (pid, severity) in family.into_iter().zip(["note", "note", "warning"]) {
        send(SIGKILL, pid);
        assert_eq!(trace.stop(pid).verdict(), format!("killed, {severity} killed-without-warning"));
    }
}

#[test]
fn a_script_matches_behind_a_long_line_of_options() {
    let lab = Lab::open();
    let name = Lab::unique("long") + ".sh";
    lab.write(&name, "echo ready\nread line\n");
    lab.write("other.sh", "echo ready\nread line\n");
    let shell = format!("sh {}", "-o nounset ".repeat(5_000));
    let as_an_argument = format!("{shell} other.sh {name}");
    assert_selects(&lab, &name, &[&format!("{shell} {name}")], &[&as_an_argument]);
}

#[test]
fn a_program_matches_at_the_end_of_a_long_path() {
    let lab = Lab::open();
    let name = lab.alias("longer-than-a-comm");
    assert_selects(&lab, &name, &[&format!("{}{name}", "./".repeat(1_000))], &[]);
}

#[test]
fn a_script_that_dies_at_once_is_named_behind_a_long_line_of_options() {
    let lab = Lab::open();
    lab.write("nightly.sh", "echo ready\nread line\n");
    let mut script = lab.start(&format!("sh {} nightly.sh", "-o nounset ".repeat(200)));
    let trace = lab.watch(&format!("--pid {}", script.pid()));
    script.terminate();
    assert!(trace.end().verdicts().concat().contains("nightly.sh"));
}
