//! A process with more descriptors than the kernel searches for sockets.

use signal_trace_tests::Lab;

#[test]
fn a_helper_that_may_listen_on_a_late_descriptor_is_uncertain() {
    for (descriptor, is_uncertain) in [(1023, false), (1024, true)] {
        let lab = Lab::open();
        let helper = format!("(ulimit -n 2048; exec server {descriptor}</dev/null) &");
        lab.write("parent", &format!("{helper}\nread line; kill -HUP $!; wait"));
        let mut parent = lab.start("bash parent");
        let mut trace = lab.watch(&format!("--pid {}", parent.pid()));
        let pid = lab.pid_of("server");
        parent.type_in("\n");
        let stop = trace.stop(pid);
        assert!(stop.verdict().ends_with("note died-on-reload"), "{}", stop.verdict());
        assert_eq!(stop.uncertain, is_uncertain);
    }
}
