//! A target whose own executable is on a mount that has stopped answering.

use signal_trace_tests::{Lab, Signal::SIGTERM};

#[test]
fn its_stop_and_others_are_sampled_and_the_tool_exits() {
    let lab = Lab::open();
    let server = "server --drain forever --listen 0 --keep-listening";
    let servers = [format!("wrapper --dead-mount mount -- mount/{server}"), server.into()];
    let servers = servers.map(|line| lab.start(&line));
    let [stranded, other] = [servers[0].pid(), servers[1].pid()];
    let mut trace = lab.watch(&format!("--grace 2s --pid {stranded} --pid {other}"));
    for server in &servers {
        server.signal(SIGTERM);
    }
    trace.finding("grace-overrun");
    let report = trace.end();
    for pid in [stranded, other] {
        assert_eq!(report.stop(pid).sample.as_ref().expect("a sample").listening.len(), 1);
    }
}

#[test]
fn a_look_keeps_its_waits_and_says_why_it_has_no_stacks() {
    let lab = Lab::open();
    let server = lab.start("wrapper --dead-mount mount -- mount/server --drain forever");
    let look = lab.run(&format!("signal-trace look {}", server.pid()));
    assert!(look.contains("its code is on a FUSE mount") && look.contains(r#""wait""#), "{look}");
}
