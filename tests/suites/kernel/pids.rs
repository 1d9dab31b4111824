//! `--pid`, the descendants of a target, and several targets at once.

use signal_trace_tests::{
    Cgroup, Lab, Process,
    Signal::{SIGCONT, SIGTERM},
    send,
};

#[test]
fn only_the_receiver_is_selected() {
    let lab = Lab::open();
    let mut bystander = lab.start("server");
    let mut shell = lab.command("sh").spawn();
    let trace = lab.watch(&format!("--pid {}", shell.pid()));
    shell.type_in(&format!("kill {}\n", bystander.pid()));
    bystander.wait();
    shell.terminate();
    trace.end().assert_only([shell.pid()]);
}

#[test]
fn present_descendants_are_included_and_ancestors_are_not() {
    let lab = Lab::open();
    let (child, grandchild) = (lab.alias("child"), lab.alias("grand"));
    let mut wrapper = lab.start(&format!("wrapper -- server -- {child} -- {grandchild}"));
    (0..3).for_each(|_| wrapper.expect("ready"));
    let family = ["server", &child, &grandchild].map(|name| lab.pid_of(name));
    let trace = lab.watch(&format!("--pid {}", family[0]));
    wrapper.terminate();
    trace.end().assert_only(family);
}

#[test]
fn future_descendants_are_included() {
    let lab = Lab::open();
    let mut shell = lab.command("sh").spawn();
    let mut trace = lab.watch(&format!("--pid {}", shell.pid()));
    shell.type_in("wrapper -- server &\n");
    (0..2).for_each(|_| shell.expect("ready"));
    let family = ["wrapper", "server"].map(|name| lab.pid_of(name));
    send(SIGTERM, family[0]);
    trace.stop(family[0]);
    trace.end().assert_only(family);
}

#[test]
fn orphans_stay_included() {
    let lab = Lab::open();
    let mut shell = lab.start("sh -c 'server & read line; setsid wrapper &'");
    let mut trace = lab.watch(&format!("--pid {}", shell.pid()));
    shell.type_in("\n");
    shell.expect("wrapper ready");
    shell.wait();
    let orphans = ["server", "wrapper"].map(|name| lab.pid_of(name));
    for orphan in orphans {
        send(SIGTERM, orphan);
        assert_eq!(trace.stop(orphan).verdict(), "drained");
    }
    trace.end().assert_only(orphans);
}

#[test]
fn targets_are_a_union() {
    let lab = Lab::open();
    let (name, cgroup) = (lab.alias("named"), Cgroup::unified());
    let mut all = ["server", "server", &name, "server", "server"].map(|program| lab.start(program));
    let [first, second, named, member, _bystander] = all.each_ref().map(Process::pid);
    // The first is a target twice over.
    cgroup.admit(first);
    cgroup.admit(member);
    let path = cgroup.path().display();
    let trace = lab.watch(&format!("--pid {first} --pid {second} --name {name} --cgroup {path}"));
    for server in &mut all {
        server.terminate();
    }
    let report = trace.end();
    report.assert_only([first, second, named, member]);
    assert_eq!(report.received(first), ["SIGTERM handled"]);
}

#[test]
fn a_command_joins_the_union() {
    let lab = Lab::open();
    let server = lab.start("server");
    let script = format!("kill {}; sleep 300 & kill $!; wait", server.pid());
    let trace = lab.watch(&format!("--pid {} -- sh -c '{script}'", server.pid()));
    let report = trace.ends_with(0);
    assert_eq!(report.stop(server.pid()).verdict(), "drained");
    assert_eq!(report.stops.len(), 2);
}

#[test]
fn copies_of_the_tool_run_side_by_side() {
    let lab = Lab::open();
    let mut servers = ["server"; 3].map(|program| lab.start(program));
    let [left, shared, right] = servers.each_ref().map(Process::pid);
    let first = lab.watch(&format!("--pid {left} --pid {shared}"));
    let second = lab.watch(&format!("--pid {shared} --pid {right}"));
    servers[0].terminate();
    servers[1].terminate();
    first.end().assert_only([left, shared]);
    servers[2].terminate();
    second.end().assert_only([shared, right]);
}

#[test]
fn the_tool_never_reports_itself() {
    let lab = Lab::open();
    let trace = lab.watch(&format!("--all-signals --cgroup {}", lab.cgroup().path().display()));
    trace.tool.suspend();
    trace.tool.signal(SIGCONT);
    trace.end().assert_only([]);
}
