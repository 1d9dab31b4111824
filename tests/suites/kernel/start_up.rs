//! When the tool cannot do its job, it says why and exits 2.

use nix::{
    mount::{MsFlags, mount},
    sched::{CloneFlags, unshare},
};
use signal_trace_tests::{Lab, Launch, NOBODY};

#[track_caller]
fn assert_refuses(launch: Launch, mentions: &[&str]) {
    let run = launch.finish();
    assert_eq!(run.status.code(), Some(2), "{run:#?}");
    assert!(!run.stderr.contains("panicked"), "{run:#?}");
    for text in mentions {
        assert!(run.stderr.contains(text), "no {text:?} in {run:#?}");
    }
}

#[test]
fn no_privileges() {
    let lab = Lab::open();
    lab.share("signal-trace");
    assert_refuses(lab.tool("-- true").user(NOBODY), &["sudo", "setcap"]);
}

/// RHEL 9 calls itself 5.14, and has all that is needed.
#[test]
fn no_privileges_on_a_kernel_that_seems_old() {
    const RELEASE: &str = "/proc/sys/kernel/osrelease";
    let lab = Lab::open();
    lab.write("release", "5.14.0-503.el9.x86_64\n");
    lab.share("signal-trace");
    // Only this thread and its children see the change.
    let none = None::<&str>;
    unshare(CloneFlags::CLONE_NEWNS).expect("a mount namespace");
    mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none).expect("private mounts");
    mount(Some(&lab.directory().join("release")), RELEASE, none, MsFlags::MS_BIND, none)
        .expect("a mount");
    assert!(lab.run(&format!("cat {RELEASE}")).contains("el9"));
    assert_refuses(lab.tool("-- true").user(NOBODY), &["sudo", "setcap"]);
}

#[test]
fn a_missing_pid() {
    // The kernel's pids end below this.
    assert_refuses(Lab::open().tool("--pid 4194304"), &["4194304"]);
}

#[test]
fn a_missing_command() {
    assert_refuses(Lab::open().tool("-- no-such-program"), &["no-such-program"]);
}

#[test]
fn a_path_that_is_no_cgroup() {
    assert_refuses(Lab::open().tool("--cgroup /proc/sys"), &["/proc/sys"]);
}

#[test]
fn bad_options() {
    let lab = Lab::open();
    for (option, value) in [
        ("--no-such-option", ""),
        ("--pid", "seven"),
        ("--name", "api-["),
        ("--grace", "soon"),
        ("--react", "1parsec"),
        ("--duration", "99999999999999999999"),
        ("--signal", "NOPE"),
        ("--signal", "65"),
        ("--allow", "no-such-finding"),
        ("--deny", "no-such-finding"),
        ("--fail-on", "sometimes"),
        ("--user", "no-such-user"),
    ] {
        let culprit = if value.is_empty() { option } else { value };
        assert_refuses(lab.tool(&format!("{option} {value} -- touch started")), &[culprit]);
        assert!(!lab.directory().join("started").exists(), "{option} {value} ran the command");
    }
}

#[test]
fn an_unknown_finding_to_explain() {
    assert_refuses(
        Lab::open().command("signal-trace explain no-such-finding"),
        &["no-such-finding"],
    );
}

/// The verifier skips what a run's targets do not need, so each of these is another program to it.
#[test]
fn the_verifier_accepts_every_kind_of_target() {
    let lab = Lab::open();
    for targets in ["--container a", "--name a --cgroup /a --unit a --pod a --all-signals"] {
        lab.watch(&format!("{targets} -- true")).ends_with(0);
    }
}
