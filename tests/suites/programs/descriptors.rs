//! A process with more descriptors than the kernel searches for sockets.

use signal_trace_tests::{Lab, Signal::SIGINT};

#[test]
fn a_helper_that_may_listen_on_a_late_descriptor_is_uncertain_and_passes_no_gate() {
    for (descriptor, is_uncertain) in [(1023, false), (1024, true)] {
        let lab = Lab::open();
        let helper = format!("(ulimit -n 2048; exec server {descriptor}</dev/null) &");
        lab.write("parent", &format!("{helper}\nread line; kill -HUP $!; wait"));
        let mut parent = lab.start("bash parent");
        let mut trace =
            lab.watch(&format!("--fail-on warning --record capture --pid {}", parent.pid()));
        let pid = lab.pid_of("server");
        parent.type_in("\n");
        let stop = trace.stop(pid);
        assert!(stop.verdict().ends_with("note died-on-reload"), "{}", stop.verdict());
        assert_eq!(stop.uncertain, is_uncertain);

        let status = if is_uncertain { 2 } else { 0 };
        trace.tool.signal(SIGINT);
        trace.ends_with(status);
        for (options, status) in [("", status), ("--deny died-on-reload", 1)] {
            let line = format!("signal-trace report capture --fail-on warning {options}");
            assert_eq!(lab.command(&line).finish().status.code(), Some(status), "{line}");
        }
    }
}

#[test]
fn nor_does_check_pass_such_a_stop() {
    let lab = Lab::open();
    let helper = "(ulimit -n 2048; exec sleep 600 1024</dev/null) &";
    let on_request = "trap 'kill -HUP $!; wait; exit 0' TERM INT";
    lab.write("service", &format!("{on_request}\n{helper}\nsleep 0.3; echo up; wait"));
    let run = lab.command("signal-trace check --ready-log up -- bash service").finish();
    assert!(run.status.code() == Some(2) && run.stderr.contains("is uncertain"), "{run:#?}");
}
