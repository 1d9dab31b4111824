//! Families, cgroups and histories that are larger than the first that the tool would look at.

use signal_trace_tests::{
    Cgroup, Lab, Process,
    Signal::{SIGHUP, SIGKILL, SIGTERM},
    pause, programs, send,
};

/// A shell with no trap, whose youngest child of many listens.
fn large_family(lab: &Lab) -> Process {
    lab.write("launch", "for n in $(seq 150); do sleep 300 & done\nserver --listen 0 &\nwait\n");
    lab.start("sh launch")
}

#[test]
fn the_youngest_of_many_children_is_not_forgotten() {
    let lab = Lab::open();
    let launcher = large_family(&lab);
    let mut trace = lab.watch(&format!("--react 3s --pid {}", launcher.pid()));
    launcher.signal(SIGTERM);
    let verdict = trace.stop(launcher.pid()).verdict();
    assert!(verdict.contains("error not-forwarded"), "{verdict}");
    let told = trace.end().verdicts().concat();
    assert!(told.contains(&format!("server ({})", lab.pid_of("server"))), "{told}");
    assert!(!told.contains("uncertain"), "{told}");
}

#[test]
fn nor_does_an_audit_miss_it() {
    let lab = Lab::open();
    let launcher = large_family(&lab);
    let audit = lab.run(&format!("signal-trace audit --json --pid {}", launcher.pid()));
    assert!(audit.contains("not-forwarded"), "{audit}");
}

#[test]
fn a_member_far_below_a_cgroup_is_watched() {
    let lab = Lab::open();
    let mut levels = vec![Cgroup::unified()];
    let trace = lab.watch(&format!("--cgroup {}", levels[0].path().display()));
    for _ in 0..20 {
        // The deepest comes first, so that it is removed first.
        levels.insert(0, Cgroup::at(levels[0].path().join("level".repeat(10))));
    }
    let mut server = lab.start("server");
    levels[0].admit(server.pid());
    server.terminate();
    trace.end().assert_only([server.pid()]);
}

#[test]
fn a_process_that_was_forgotten_after_a_reload_is_described_again() {
    let lab = Lab::open();
    lab.link(programs::fixture(), "runsv");
    let _manager = lab.start("runsv -- server --on-hup reload");
    let pid = lab.pid_of("server");
    let mut trace = lab.watch(&format!("--grace 200ms --cgroup {}", lab.cgroup().path().display()));
    send(SIGHUP, pid);
    pause("1200ms");
    send(SIGKILL, pid);
    assert_eq!(trace.stop(pid).verdict(), "killed, warning killed-without-warning");
}
