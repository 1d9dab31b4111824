//! Pid namespaces. With no target the tool watches its whole namespace, so here it has its own.

use signal_trace_tests::{Lab, Process, Signal::SIGTERM};

/// A process's pid in its innermost namespace.
fn ns_pid(process: &Process) -> i32 {
    let pids = process.status("NSpid");
    pids.split_whitespace().last().and_then(|pid| pid.parse().ok()).expect("a pid")
}

#[test]
fn the_whole_host_is_the_tools_own_namespace() {
    let lab = Lab::open();
    let [home, sibling] = ["wrapper"; 2].map(|init| lab.command(init).pid1().start());
    // The first process of each namespace has the same number there.
    let mut inside = vec![lab.command("server").inside(&home).start()];
    let mut outside = vec![lab.command("server").inside(&sibling).start(), lab.start("server")];
    let trace = lab.tool("").inside(&home).trace();
    inside.push(lab.command("server").inside(&home).start());
    outside.push(lab.command("server").inside(&sibling).start());

    let pids: Vec<_> = inside.iter().map(ns_pid).collect();
    for process in outside.iter_mut().chain(&mut inside) {
        process.terminate();
    }
    let report = trace.end();
    report.assert_only(pids.clone());
    for pid in pids {
        assert_eq!(report.stop(pid).verdict(), "drained");
        assert_eq!(report.received(pid), ["SIGTERM handled"]);
    }
}

#[test]
fn pids_are_those_of_the_tools_namespace() {
    let lab = Lab::open();
    let init = lab.command("wrapper").pid1().start();
    let mut server = lab.command("server").inside(&init).start();
    let pid = ns_pid(&server);
    let trace = lab.tool(&format!("--pid {pid}")).inside(&init).trace();
    let mut killer = lab.command("sh").inside(&init).spawn();
    killer.type_in(&format!("kill {pid}\n"));
    server.wait();
    let report = trace.end();
    let sender = report.stop(pid).signals[0].from.as_ref().expect("a sender");
    assert_eq!(sender.pid, ns_pid(&killer));
}

#[test]
fn a_name_matches_nothing_outside_the_namespace() {
    let lab = Lab::open();
    let name = lab.alias("twin");
    let init = lab.command("wrapper").pid1().start();
    let trace = lab.tool(&format!("--name {name}")).inside(&init).trace();
    let mut inside = lab.command(&name).inside(&init).start();
    let pid = ns_pid(&inside);
    lab.start(&name).terminate();
    inside.terminate();
    trace.end().assert_only([pid]);
}

#[test]
fn a_process_in_a_container_has_both_its_pids() {
    let lab = Lab::open();
    let init = lab.command("server").pid1().start();
    let mut trace = lab.watch(&format!("--pid {}", init.pid()));
    init.signal(SIGTERM);
    assert_eq!(trace.stop(init.pid()).process.ns_pid, Some(1));
}

#[test]
fn the_tool_runs_as_pid_1() {
    let lab = Lab::open();
    let mut trace = lab.tool("-- server").pid1().trace();
    trace.tool.expect("ready");
    trace.tool.signal(SIGTERM);
    assert_eq!(trace.ends_with(0).stops[0].verdict(), "drained");
}

#[test]
fn a_pid_that_is_reused_at_once_is_another_process() {
    let lab = Lab::open();
    let mut shell = lab.command("sh").pid1().spawn();
    let mut trace = lab.tool("").inside(&shell).trace();
    for status in [0, 143] {
        shell.type_in(&format!(
            "echo 499 > /proc/sys/kernel/ns_last_pid; server --exit {status} &\n"
        ));
        shell.expect("ready");
        shell.type_in("kill 500; wait\n");
    }
    trace.wait_for("both stops", |report| (report.stops.len() == 2).then_some(()));
    let stops = trace.end().stops;
    for (stop, status) in stops.iter().zip([0, 143]) {
        assert_eq!((stop.process.pid, stop.verdict().as_str()), (500, "drained"));
        assert_eq!(stop.exit.as_ref().and_then(|exit| exit.code), Some(status));
        assert_eq!(stop.signals.len(), 1);
    }
}
