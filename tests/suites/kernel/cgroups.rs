//! `--cgroup`.

use signal_trace_tests::{Cgroup, Lab, Process, Signal::SIGTERM, Trace, send};

fn watch(lab: &Lab, cgroup: &Cgroup) -> Trace {
    lab.watch(&format!("--cgroup {}", cgroup.path().display()))
}

fn start_in(lab: &Lab, cgroup: &Cgroup) -> Process {
    let server = lab.start("server");
    cgroup.admit(server.pid());
    server
}

/// Has members arrive before and after the tool, in the cgroup, below it and beside it.
fn assert_selects_its_subtree(parent: &Cgroup) {
    let lab = Lab::open();
    let [cgroup, sibling] = ["api", "api2"].map(|name| Cgroup::at(parent.path().join(name)));
    let old = Cgroup::under(cgroup.path());
    let mut members = vec![start_in(&lab, &cgroup), start_in(&lab, &old)];
    let mut others = vec![start_in(&lab, &sibling), start_in(&lab, parent)];

    let trace = watch(&lab, &cgroup);
    let new = Cgroup::under(cgroup.path());
    let deep = Cgroup::under(new.path());
    members.extend([&cgroup, &old, &new, &deep].map(|cgroup| start_in(&lab, cgroup)));
    others.extend([start_in(&lab, &sibling), start_in(&lab, parent), lab.start("server")]);

    for process in members.iter_mut().chain(&mut others) {
        process.terminate();
    }
    trace.end().assert_only(members.iter().map(Process::pid));
}

#[test]
fn members_present_and_future_at_any_depth() {
    assert_selects_its_subtree(&Cgroup::unified());
}

#[test]
fn the_same_in_a_controllers_hierarchy_which_may_be_v1() {
    assert_selects_its_subtree(&Cgroup::controlling("pids"));
}

#[test]
fn a_cgroup_that_is_removed_and_made_again() {
    let lab = Lab::open();
    let cgroup = Cgroup::unified();
    let trace = watch(&lab, &cgroup);
    let path = cgroup.path().to_owned();
    let live_in = |cgroup: Cgroup| {
        let mut server = start_in(&lab, &cgroup);
        server.terminate();
        server.pid()
    };
    let lives = [live_in(cgroup), live_in(Cgroup::at(path))];
    trace.end().assert_only(lives);
}

#[test]
fn a_process_born_into_the_cgroup_by_clone3() {
    let lab = Lab::open();
    let cgroup = Cgroup::unified();
    let trace = watch(&lab, &cgroup);
    let path = cgroup.path().display();
    let mut master = lab.start(&format!("server --workers 1 --worker-cgroup {path}"));
    master.expect("ready");
    let worker = cgroup.members()[0];
    master.terminate();
    trace.end().assert_only([worker]);
}

#[test]
fn the_children_of_a_member() {
    let lab = Lab::open();
    let cgroup = Cgroup::unified();
    let mut shell = lab.command("sh").spawn();
    cgroup.admit(shell.pid());
    let mut trace = watch(&lab, &cgroup);
    shell.type_in("server &\n");
    shell.expect("ready");
    let child = cgroup.members().into_iter().find(|&pid| pid != shell.pid()).expect("a child");
    send(SIGTERM, child);
    trace.stop(child);
    trace.end().assert_only([child]);
}
