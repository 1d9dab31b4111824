//! Whom a sender is said to be run by. That follows from what the processes are, not from their ages.

use signal_trace_tests::{Lab, Signal::SIGTERM, pause, programs};

/// Outlasts the second in which a process counts as having only just started.
const OLD: &str = "1200ms";
const YOUNG: &str = "0s";

/// Starts a chain of wrappers with these names, and stops it once it is `age` old. Returns the
/// `run_by` of the last, which signals the server.
fn run_by(chain: &[&str], age: &str) -> Option<String> {
    let lab = Lab::open();
    for name in chain {
        lab.link(programs::fixture(), name);
    }
    let mut trace = lab.watch(&format!("--cgroup {}", lab.cgroup().path().display()));
    let mut first = lab.start(&format!("{} -- server", chain.join(" -- ")));
    for _ in chain {
        first.expect("ready");
    }
    let server = lab.pid_of("server");
    pause(age);
    first.signal(SIGTERM);
    let from = trace.stop(server).signals[0].from.clone().expect("a sender");
    assert_eq!(Some(&from.name.as_str()), chain.last());
    from.run_by
}

#[test]
fn a_runtime_is_run_by_its_parent_however_old_that_is() {
    for age in [YOUNG, OLD] {
        assert_eq!(run_by(&["podman", "runc"], age).as_deref(), Some("podman"), "at {age}");
    }
}

#[test]
fn every_go_between_is_passed_over() {
    for age in [YOUNG, OLD] {
        for chain in [["deploy", "sudo", "pkill", "kill"], ["deploy", "doas", "crun", "killall"]] {
            assert_eq!(run_by(&chain, age).as_deref(), Some("deploy"), "{chain:?} at {age}");
        }
    }
}

#[test]
fn a_name_that_only_begins_like_a_go_betweens_is_none() {
    assert_eq!(run_by(&["deploy", "killer", "runc"], OLD).as_deref(), Some("killer"));
}

#[test]
fn an_ordinary_sender_that_has_run_for_a_while_is_named_alone() {
    assert_eq!(run_by(&["deploy", "master"], OLD), None);
}
